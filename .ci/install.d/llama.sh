# A real llama-server, and a tiny model for it to run.
if [ ! -x .tools/bin/llama-server ]; then
    bash -euo pipefail .ci/install.d/uv.sh
    micromamba create -y -q -p "$PWD/.tools/llama" -c conda-forge 'llama.cpp=*=cpu*'
    .venv/bin/python -m venv --clear --without-pip .tools/gguf
    .tools/bin/uv pip install --quiet --python .tools/gguf gguf==0.19.0
    .tools/gguf/bin/python -I tests/standins/tiny_model.py .tools/llama/tiny.gguf
    ln -sf ../llama/bin/llama-server .tools/bin/llama-server
fi
