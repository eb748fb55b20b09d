# The guest's /srv: gatehouse's dependencies, compiled here because the guest is slow, and a
# stand-in for the Dockerfile's base image.
# Runs in the folder that is kept. $1 is a scratch folder with sources.list, and $2 is requirements/.
mkdir srv
at_srv() { bwrap --dev-bind / / --bind srv /srv "$@"; }
pip() { at_srv /srv/gatehouse/bin/pip --quiet --disable-pip-version-check "$@"; }
at_srv /usr/bin/python3 -m venv /srv/gatehouse
pip install --no-deps -r "$2/run.txt"

# It has the Dockerfile's Debian packages already, since the guest has no network. Every megabyte is
# slow to import there, so it has only the pinned Python packages' records. The test mounts their code.
base=$1/base
mmdebstrap --variant=apt --include='python3-pip python3-venv python-is-python3' \
    --include='bubblewrap curl git iproute2 nftables tini' --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/'{doc,locale,man}'/*' bookworm "$base" "$1/sources.list"
: >"$base/etc/apt/sources.list"
rm -f "$base"/etc/apt/sources.list.d/*
rm -rf "$base"/usr/{lib/git-core,lib/*/{gconv,perl},share/perl,bin/{git-*,scalar}}
mkdir "$base/pinned"
cp -a srv/gatehouse/lib/python3.11/site-packages/*.dist-info "$base/pinned"
rm -r "$base"/pinned/{pip,setuptools}-*
echo 'import sys; sys.path.append("/pinned")' >"$base/etc/python3.11/sitecustomize.py"
pip download --dest "$base/wheels" 'hatchling>=1.27,<2'
printf '[global]\nno-index = true\nfind-links = /wheels\ncompile = false\n' >"$base/etc/pip.conf"
tar -C "$base" -cf srv/base-image.tar .

pip install -c "$2/dev.txt" hatchling hypothesis pytest pytest-asyncio pytest-timeout
mke2fs -q -t ext4 -E lazy_itable_init=0 -L python -d srv disk.img 2G
rm srv/base-image.tar
