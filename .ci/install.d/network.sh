# What the network gate needs, and the real programs that are tested behind it.
apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
    nftables iproute2 util-linux curl git openssh-client openssh-server postgresql
# Go comes from developer-tools.sh.
cache=$(mktemp -d)
GOCACHE="$cache" CGO_ENABLED=0 .tools/bin/go build -o .tools/bin/go-fetch \
    tests/network/programs/fetch.go
rm -rf "$cache"
