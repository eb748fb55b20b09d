"""The web console."""

from typing import TYPE_CHECKING

from gateway.services.console.request_filter import RequestFilter

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    if gateway.daemon:
        gateway.on_started.append(RequestFilter(gateway).offer_link)
