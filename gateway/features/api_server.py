"""The OpenAI-compatible API."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    if not gateway.daemon:
        return
    from gateway.runtime.side_server import SideServer
    from gateway.services.openai_api.server import Api, binding
    from gateway.services.openai_api.turns import PLATFORM, Turns

    turns = Turns(gateway)
    await turns.recover()
    gateway.builtin.instructions.append(turns.instructions)
    gateway.drains.append(turns.drain)
    await SideServer(gateway, PLATFORM, Api(gateway, turns).routes, binding).start()
