# The MCP project's own test server.
if [ ! -x .tools/bin/mcp-server-everything ]; then
    command -v npm >/dev/null || apt-get -o DPkg::Lock::Timeout=300 install -y -qq npm
    mkdir -p .tools/mcp .tools/bin
    npm install --prefix .tools/mcp --no-audit --no-fund --ignore-scripts \
        @modelcontextprotocol/server-everything@2026.8.31
    ln -sf ../mcp/node_modules/.bin/mcp-server-everything .tools/bin/mcp-server-everything
fi
