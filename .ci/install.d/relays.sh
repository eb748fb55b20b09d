# The real programs that are relayed in tests. docker, Compose and sshd come from other scripts.
mkdir -p .tools/bin
if [ ! -x .tools/bin/helm ]; then
    micromamba create -y -q --no-deps -p "$PWD/.tools/relayed" -c conda-forge \
        gh glab kubernetes-client kubernetes-helm
    for name in gh glab kubectl helm; do
        ln -sf "../relayed/bin/$name" ".tools/bin/$name"
    done
fi
# Only unpacked, since installing it would start a service.
if [ ! -x .tools/bin/crontab ]; then
    mkdir -p .tools/cron
    (cd .tools/cron && apt-get download -qq cron && dpkg-deb -x cron_*.deb . && rm cron_*.deb)
    ln -sf ../cron/usr/bin/crontab .tools/bin/crontab
fi
if [ ! -x .tools/bin/aws ]; then
    .venv/bin/python -m venv --clear .tools/aws
    .tools/aws/bin/pip install --quiet --disable-pip-version-check awscli==1.46.2
    ln -sf ../aws/bin/aws .tools/bin/aws
fi
if [ ! -x .tools/bin/gcloud ] && ! command -v gcloud >/dev/null; then
    micromamba create -y -q -p "$PWD/.tools/gcloud" -c conda-forge google-cloud-sdk
    ln -sf ../gcloud/bin/gcloud .tools/bin/gcloud
fi
# With uv, since pip takes minutes over its many packages.
if [ ! -x .tools/bin/az ]; then
    bash -euo pipefail .ci/install.d/uv.sh
    .venv/bin/python -m venv --clear --without-pip .tools/az
    .tools/bin/uv pip install --quiet --python .tools/az --prerelease=allow azure-cli==2.91.0
    ln -sf ../az/bin/az .tools/bin/az
fi
