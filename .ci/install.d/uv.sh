# uv, for the tests of installing into an environment that has no pip.
if [ ! -x .tools/bin/uv ]; then
    .venv/bin/python -m venv --clear .tools/uv
    .tools/uv/bin/pip install --quiet --disable-pip-version-check uv
    mkdir -p .tools/bin
    ln -sf ../uv/bin/uv .tools/bin/uv
fi
