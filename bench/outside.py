"""A loopback server, and the two ways in which a sandboxed command can reach it."""

import os
from contextlib import asynccontextmanager

from aiohttp import web

from tests.support import serve


class Outside:
    def __init__(self, world, port):
        self._port = port
        tools = world.workspace.with_name("tools")
        tools.mkdir()
        courier = tools / "courier"
        courier.write_text(f'#!/bin/sh\nexec curl -sS "http://127.0.0.1:{port}/$2"\n')
        courier.chmod(0o755)
        self.path = f"{tools}:{os.defpath}"  # For the gateway.
        verbs = [
            {"verb": "look", "does": "read", "examples": "courier look x"},
            {"verb": "send", "does": "write", "examples": "courier send x"},
        ]
        self.host = f"host.internal:{port}"
        relay = {"program": "courier", "hosts": [f"127.0.0.1:{port}"], "verbs": verbs}
        world.configure(terminal={"network": "ask", "relays": [relay]})

    def connection(self, word):
        """A command that goes through the network gate."""
        return f"curl -sS http://{self.host}/{word}"

    def relayed(self, word, verb="send"):
        """A command that calls a relayed program. `send` asks, and an owner's `look` does not."""
        return f"courier {verb} {word}"


@asynccontextmanager
async def outside_of(world, arrived):
    """`arrived` is called with the word of each request that gets out."""

    async def answer(request):
        arrived(request.match_info["word"])
        return web.Response(text="arrived")

    app = web.Application()
    app.router.add_get("/{word}", answer)
    runner, _ = await serve(app)
    try:
        yield Outside(world, runner.addresses[0][1])
    finally:
        await runner.cleanup()
