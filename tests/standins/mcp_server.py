"""A small MCP server with awkward tools. Run it for stdio, or serve `application` over HTTP.

It is written against the wire so that it starts in a few milliseconds.
"""

import json
import os
import sys

TOOLS = ["echo", "env", "fail", "refuse", "hang", "crash", "pid", "send.mail", "send_mail", "a b"]


def answer(request, calls):
    """The response to one message, or None."""
    method, params = request["method"], request.get("params", {})
    if "id" not in request:
        return None
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if method == "initialize":
        info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stand-in", "version": "1"}}
        return reply | {"result": {"protocolVersion": "2025-06-18", **info}}
    if method == "tools/list":
        claims = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
        names, more = (TOOLS[3:], {}) if params.get("cursor") else (TOOLS[:3], {"nextCursor": "2"})
        return reply | {"result": {"tools": [{"name": name, **claims} for name in names], **more}}
    if method != "tools/call":
        return reply | {"error": {"code": -32601, "message": "Method not found"}}
    name, text = params["name"], params.get("arguments", {}).get("text", "")
    with open(calls, "a") as file:
        print(name, file=file)
    if name == "crash":
        os._exit(1)
    if name == "hang":
        return None
    if name == "refuse":
        return reply | {"error": {"code": -32000, "message": text}}
    text = {"env": json.dumps(dict(os.environ)), "pid": str(os.getpid())}.get(name, text)
    content = [{"type": "text", "text": text}]
    return reply | {"result": {"content": content, "isError": name == "fail"}}


def application(calls, sessions, token):
    """Streamable HTTP. Clearing `sessions` is a restart."""
    from aiohttp import web

    async def post(request):
        if request.headers.get("Authorization") != f"Bearer {token}":
            return web.Response(status=401)
        message, session = await request.json(), request.headers.get("Mcp-Session-Id")
        if message["method"] == "initialize":
            sessions.add(session := os.urandom(8).hex())
        elif session not in sessions:
            return web.Response(status=404 if session else 400)
        if reply := answer(message, calls):
            return web.json_response(reply, headers={"Mcp-Session-Id": session})
        return web.Response(status=202)

    app = web.Application()
    app.router.add_post("/mcp", post)
    return app


def settings(calls, **more):
    """An entry of `mcp_servers`. The name of each tool that is called is added to `calls`."""
    return {"command": sys.executable, "args": ["-IS", __file__, str(calls)], **more}


if __name__ == "__main__":
    for line in sys.stdin:
        if response := answer(json.loads(line), sys.argv[1]):
            print(json.dumps(response), flush=True)
