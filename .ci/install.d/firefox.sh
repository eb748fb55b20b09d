# The console's second browser, and the accessibility checker that runs in both.
command -v firefox-esr >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends firefox-esr
if [ ! -f .tools/axe/node_modules/axe-core/axe.min.js ]; then
    command -v npm >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y -qq npm
    mkdir -p .tools/axe
    npm install --prefix .tools/axe --no-audit --no-fund --ignore-scripts axe-core@4.14.1
fi
# From 1.65 on, Playwright's driver sends a command that Firefox ESR 153 does not know.
if [ ! -x .tools/bin/firefox-driver ]; then
    .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile --upgrade \
        --target .tools/firefox-driver playwright==1.64.1
    driver=$PWD/.tools/firefox-driver/playwright/driver
    printf '#!/bin/sh\nexec "%s/node" "%s/package/cli.js" run-driver\n' "$driver" "$driver" \
        >.tools/bin/firefox-driver
    chmod +x .tools/bin/firefox-driver
fi
