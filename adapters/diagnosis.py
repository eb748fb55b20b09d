"""Checks that read the same on any platform."""

import re

from adapters.base import Fatal, SendError
from core.checks import Check
from core.config.platforms import PlatformSettings

_ID_KEYS = (
    "allow_from",
    "allow_admin_from",
    "group_allow_from",
    "group_allowed_chats",
    "allowed_roles",
    "allowed_channels",
    "ignored_channels",
    "free_response_channels",
)


def misplaced_names(
    platform: str, settings: PlatformSettings, an_id: re.Pattern[str], fix: str
) -> list[Check]:
    return [
        Check(f"{platform} {key}", "failure", f"{value!r} is not an id, so matches nothing", fix)
        for key in _ID_KEYS
        for value in getattr(settings, key)
        if value != "*" and not an_id.fullmatch(value)
    ]


def cause_and_fix(problem: str) -> tuple[str, str]:
    """A problem is written as one sentence of cause, then its fix."""
    cause, _, fix = problem.partition(". ")
    return cause, fix


def failure(name: str, error: SendError) -> Check:
    if isinstance(error, Fatal):
        return Check(name, "failure", *cause_and_fix(str(error)))
    return Check(name, "failure", str(error), "Check the network, and try again.")
