# The console's second browser, and the accessibility checker that runs in both.
command -v firefox-esr >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends firefox-esr
if [ ! -f .tools/axe/node_modules/axe-core/axe.min.js ]; then
    command -v npm >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y -qq npm
    mkdir -p .tools/axe
    npm install --prefix .tools/axe --no-audit --no-fund --ignore-scripts axe-core@4.14.1
fi
