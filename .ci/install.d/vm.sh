# What builds and runs the guest of `make test-vm`.
apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
    bubblewrap e2fsprogs mmdebstrap openssh-client python3-venv qemu-system-x86 qemu-utils
# Debian 12's Compose is version 1, which cannot read deploy/compose.yaml. This one is static.
if [ ! -x .tools/bin/docker-compose ]; then
    micromamba create -y -q --no-deps -p "$PWD/.tools/compose" -c conda-forge docker-compose=2.40.1
    mkdir -p .tools/bin
    ln -sf ../compose/bin/docker-compose .tools/bin/docker-compose
fi
