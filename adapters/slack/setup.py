"""What the Slack app needs, and checks that it has it."""

import re

from adapters.base import Fatal, SendError
from adapters.diagnosis import failure, misplaced_names
from adapters.slack.api import Api, missing_scopes
from core.checks import Check

REQUIRED_SCOPES = (
    "app_mentions:read",
    "channels:history",
    "chat:write",
    "files:read",
    "files:write",
    "groups:history",
    "im:history",
    "im:write",
)
OPTIONAL_SCOPES = {
    "channels:read": "reading back chats that the bot has not written in",
    "groups:read": "reading back chats that the bot has not written in",
    "im:read": "reading back chats that the bot has not written in",
    "commands": "the slash command",
    "users:read": "showing people's names",
}
_ID = re.compile(r"[BCDGUW][A-Z0-9]+")


async def check_token(api: Api) -> list[str]:
    """Raises `Fatal` if the bot cannot work. Returns the optional scopes that it lacks."""
    scopes = await api.identify()
    if scopes is None:
        return []
    if missing := [scope for scope in REQUIRED_SCOPES if scope not in scopes]:
        raise Fatal(missing_scopes(", ".join(missing)))
    return [scope for scope in OPTIONAL_SCOPES if scope not in scopes]


async def diagnose(api: Api) -> list[Check]:
    fix = "Use Copy member ID in a person's profile, or the Channel ID in a channel's details."
    checks = misplaced_names("slack", api.settings, _ID, fix)
    try:
        lacking = await check_token(api)
        checks.append(Check("slack token", "ok", f"logged in as {api.bot}"))
        for scope in lacking:
            detail = f"{scope} is needed for {OPTIONAL_SCOPES[scope]}"
            checks.append(Check("slack scopes", "warning", detail, missing_scopes(scope)))
    except SendError as error:
        checks.append(failure("slack token", error))
    try:
        await api.socket_url()  # No event is taken unless the address is connected to.
        checks.append(Check("slack app token", "ok", "Socket Mode is on"))
    except SendError as error:
        checks.append(failure("slack app token", error))
    return checks
