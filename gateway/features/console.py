"""The web console."""

from typing import TYPE_CHECKING

from gateway.console.door import Door

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    if gateway.daemon:
        gateway.on_started.append(Door(gateway).offer_link)
