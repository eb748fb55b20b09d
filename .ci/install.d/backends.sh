# Real OpenSSH, Apptainer and the docker CLI, for the tests of the remote backends.
apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends \
    openssh-client openssh-server busybox-static bubblewrap util-linux
mkdir -p /run/sshd .tools/bin
command -v docker >/dev/null ||
    apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends docker.io

# Not under .tools: an ordinary user runs it, and may be unable to enter the checkout.
apptainer=/opt/gatehouse-test-apptainer
if ! command -v apptainer >/dev/null; then
    [ -x "$apptainer/bin/apptainer" ] || micromamba create -y -q -p "$apptainer" -c conda-forge apptainer
    ln -sf "$apptainer/bin/apptainer" .tools/bin/apptainer
fi
