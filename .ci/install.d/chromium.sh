# The browser that Playwright drives.
command -v chromium >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends chromium
