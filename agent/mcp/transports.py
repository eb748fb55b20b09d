"""How a server is reached: as a child with a filtered environment, or over HTTP."""

import asyncio
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from core import programs
from core.config.schema import Config
from core.config.web import McpServer
from core.errors import GatehouseError
from sandbox.commands import environment

_SAFE = re.compile(r"PATH|HOME|USER|LANG|LC_ALL|TERM|SHELL|TMPDIR|XDG_.*")
_KEPT_BYTES = 4096


def child_environment(server: McpServer, config: Config) -> dict[str, str]:
    safe = {name: value for name, value in os.environ.items() if _SAFE.fullmatch(name)}
    # The server runs on the host, so it must find no program that a sandbox could have written.
    plantable = programs.plantable(config.terminal)
    return environment.for_host(environment.shareable(config, safe), plantable) | server.env


async def transport(
    server: McpServer,
    config: Config,
    folder: Path,
    errors: bytearray,
    stack: AsyncExitStack,
    auth: Any,
) -> Any:
    """For `mcp.Client`. The end of a child's standard error collects in `errors`."""
    from mcp.client import stdio

    if server.auth.strip().lower() not in ("", "none", "header", "oauth"):
        raise GatehouseError(f"`auth: {server.auth}` is not supported. Put a token in `headers`.")
    if server.url:
        return await _remote(server, stack, auth)
    stdio.DEFAULT_INHERITED_ENV_VARS.clear()  # The SDK's own list, which it adds to ours.
    parameters = await asyncio.to_thread(_parameters, server, config, folder)
    return stdio.stdio_client(parameters, stack.enter_context(_tail(errors)))


def _parameters(server: McpServer, config: Config, folder: Path) -> Any:
    from mcp import StdioServerParameters

    env = child_environment(server, config)
    # Never the gateway's own directory: `npx` and `python -m` run what they find there.
    folder.mkdir(mode=0o700, exist_ok=True)
    folder /= os.path.expanduser(server.cwd)
    command = os.path.expanduser(server.command)
    program = shutil.which(folder / command if "/" in command else command, path=env["PATH"])
    if program is None:
        raise GatehouseError(f"{command!r} was not found. Install it, or give its full path.")
    return StdioServerParameters(command=str(program), args=list(server.args), env=env, cwd=folder)


async def _remote(server: McpServer, stack: AsyncExitStack, auth: Any) -> Any:
    import httpx2
    from mcp.client.sse import sse_client
    from mcp.client.streamable_http import streamable_http_client

    if server.transport == "sse":
        return sse_client(server.url, server.headers, server.connect_timeout, 86400, auth=auth)
    timeout = httpx2.Timeout(server.connect_timeout, read=None)  # Each call has its own deadline.
    client = await asyncio.to_thread(
        httpx2.AsyncClient, headers=server.headers, timeout=timeout, auth=auth
    )
    await stack.enter_async_context(client)
    return streamable_http_client(server.url, http_client=client, keep_open_on_network_error=True)


@contextmanager
def _tail(kept: bytearray) -> Iterator[TextIO]:
    """A pipe, since a server's complaints may hold secrets and must not reach our own stderr."""
    source, sink = os.pipe()
    loop = asyncio.get_running_loop()

    def collect() -> None:
        kept.extend(os.read(source, 65536))
        del kept[:-_KEPT_BYTES]

    loop.add_reader(source, collect)
    with open(sink, "w") as file:
        try:
            yield file
        finally:
            loop.remove_reader(source)
            os.close(source)
