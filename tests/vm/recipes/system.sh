# The guest's first disk: a Debian server with Docker, and its kernel.
# Runs in the folder that is kept. $1 is a scratch folder with sources.list, and $2 is Compose.
root=$1/root
packages=(
    systemd systemd-sysv dbus dbus-user-session libpam-systemd udev kmod openssh-server sudo
    linux-image-cloud-amd64 apparmor
    docker.io busybox-static bubblewrap python3-venv ca-certificates curl git make procps
    iproute2 nftables npm
)
# This kernel has NVMe and ext4 built in, so it boots with no initial RAM disk.
INITRD=No mmdebstrap --variant=apt --include="${packages[*]}" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/'{doc,locale,man}'/*' bookworm "$root" "$1/sources.list"
cp "$root"/boot/vmlinuz-* vmlinuz
ssh-keygen -q -t ed25519 -N '' -C guest -f key
install -D key.pub "$root/etc/ssh/keys"
install -D "$2" "$root/usr/libexec/docker/cli-plugins/docker-compose"

chroot "$root" /usr/bin/env -i PATH=/usr/sbin:/usr/bin bash -euo pipefail <<'INSIDE'
echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
: >/etc/resolv.conf
echo 'LABEL=python /srv ext4 defaults' >/etc/fstab
ln -s /srv/gatehouse/bin/gatehouse /usr/local/bin/gatehouse

useradd -m -s /bin/bash -p '*' plain
useradd -m -s /bin/bash -p '*' -G docker admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin

printf '[Match]\nName=e*\n[Network]\nAddress=10.0.2.15/24\nLinkLocalAddressing=no\n' \
    >/etc/systemd/network/wired.network
printf 'AuthorizedKeysFile /etc/ssh/keys\nKexAlgorithms curve25519-sha256\nLoginGraceTime 0\n' \
    >/etc/ssh/sshd_config.d/guest.conf
mkdir /etc/systemd/system/ssh.service.d
printf '[Service]\nExecStartPost=sh -c "echo ssh is up >/dev/console"\n' \
    >/etc/systemd/system/ssh.service.d/announce.conf
systemctl enable systemd-networkd
# Docker loads its own AppArmor profile, and no other is needed.
systemctl mask apparmor.service getty.target timers.target e2scrub_reap.service

# The image for the tests of the docker backend.
mkdir -p /tmp/busybox/{bin,etc,root,tmp,var/tmp}
chmod 1777 /tmp/busybox/{tmp,var/tmp}  # A tmpfs takes the mode of the folder that it covers.
cp /bin/busybox /tmp/busybox/bin/
for name in $(busybox --list | grep -vx busybox); do ln -s busybox "/tmp/busybox/bin/$name"; done
echo 'root:x:0:0::/root:/bin/sh' >/tmp/busybox/etc/passwd
tar -C /tmp/busybox -cf /opt/busybox.tar .
INSIDE
mke2fs -q -t ext4 -E lazy_itable_init=0 -d "$root" disk.img 6G
