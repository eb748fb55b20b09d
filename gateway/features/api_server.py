"""The OpenAI-compatible API."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    if not gateway.daemon:
        return
    from gateway.completions.server import Api, binding
    from gateway.completions.turns import PLATFORM, Turns
    from gateway.side_server import SideServer

    turns = Turns(gateway)
    await turns.recover()
    gateway.builtin.instructions.append(turns.instructions)
    gateway.drains.append(turns.drain)
    await SideServer(gateway, PLATFORM, Api(gateway, turns).routes, binding).start()
