# The real tirith scanner, from its makers' npm package.
case "$(uname -m)" in
    aarch64) package=@sheeki03/tirith-linux-arm64 ;;
    *) package=@sheeki03/tirith-linux-x64 ;;
esac
if [ ! -x .tools/bin/tirith ]; then
    command -v npm >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y npm
    mkdir -p .tools/tirith .tools/bin
    npm install --prefix .tools/tirith --no-audit --no-fund --ignore-scripts "$package@0.4.2"
    chmod +x ".tools/tirith/node_modules/$package/bin/tirith"
    ln -sf "../tirith/node_modules/$package/bin/tirith" .tools/bin/tirith
fi
