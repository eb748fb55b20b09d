# The real Hermes Agent, which writes the home that the import is tested on. Its top-level packages
# share names with ours, so it gets an environment of its own.
if [ ! -x .tools/bin/hermes-python ]; then
    .venv/bin/python -m venv --clear .tools/hermes
    .tools/hermes/bin/pip install --quiet --disable-pip-version-check --no-compile 'hermes-agent[acp]==0.19.0'
    mkdir -p .tools/bin
    # A link would lose the environment, which Python finds from the path that it was started by.
    printf '#!/bin/sh\nexec "$(dirname "$0")/../hermes/bin/python" "$@"\n' > .tools/bin/hermes-python
    chmod +x .tools/bin/hermes-python
fi
