# Toolchains that keep things under the home folder, which the sandbox is tested with.
apt() { apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "$@"; }
command -v javac >/dev/null || apt default-jdk-headless
command -v mvn >/dev/null || apt maven
command -v cargo >/dev/null || apt cargo
command -v npm >/dev/null || apt npm
mkdir -p .tools/bin
if [ ! -x .tools/bin/go ]; then
    micromamba create -y -q -p "$PWD/.tools/go" -c conda-forge go-nocgo
    ln -sf ../go/bin/go .tools/bin/go
fi
if [ ! -x .tools/bin/pnpm ]; then
    npm install --prefix .tools/pnpm --no-audit --no-fund --ignore-scripts pnpm@10
    ln -sf ../pnpm/node_modules/.bin/pnpm .tools/bin/pnpm
fi
