# The sandbox, and the everyday tools that its tests run inside it.
apt-get -o DPkg::Lock::Timeout=300 install -y -qq bubblewrap git make procps python3-venv util-linux vim
command -v npm >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y -qq npm
