"""The approval API."""

from typing import TYPE_CHECKING

from gateway.services.approval_api.client_requests import ClientRequests
from gateway.services.approval_api.routes import Routes

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    if gateway.daemon:
        judging = ClientRequests(gateway)
        await (
            judging.follow_tokens()
        )  # Before the server starts, so that every wait finds its task.
        gateway.http.app.add_routes(Routes(gateway, judging).table())
        gateway.changes.followers.append(judging.follow_tokens)
