# The real Claude Code, Codex and Gemini programs, which the hooks are tested in.
if [ ! -x .tools/bin/claude ] || [ ! -x .tools/bin/codex ] || [ ! -x .tools/bin/gemini ]; then
    command -v npm >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y -qq npm
    mkdir -p .tools/coding .tools/bin
    npm install --prefix .tools/coding --no-audit --no-fund --ignore-scripts \
        @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
    # Puts this platform's binary in place.
    node .tools/coding/node_modules/@anthropic-ai/claude-code/install.cjs
    for name in claude codex gemini; do
        ln -sf "../coding/node_modules/.bin/$name" ".tools/bin/$name"
    done
fi
