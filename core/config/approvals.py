"""The `approvals` section."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(gt=0, le=30 * 86400)]
Quorum = Annotated[int, Meta(ge=1, le=10)]


class SavedEntry(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An entry of `command_allowlist` that covers one text, whole, and is never a pattern."""

    literal: Annotated[str, Meta(min_length=1)]
    place: Literal["sandbox", "host"]
    directory: str = ""  # Where a command on the host must start.
    kind: Literal["command", "write", "external"] = "command"
    rules: tuple[str, ...] = ()  # The findings that it covers.
    approvers: Quorum = 1  # How many people agreed to it.


class ApprovalSettings(Struct, frozen=True, kw_only=True):
    mode: Literal["smart", "manual", "off"] = "smart"
    timeout: Seconds = 300
    session_idle: Seconds = 3600  # A Session grant ends once it has gone unused for this long.
    facts_seconds: Annotated[float, Meta(ge=0, le=30)] = (
        3  # For a card's facts. 0 looks at nothing.
    )
    cron_mode: Literal["deny", "approve", "ask"] = "deny"
    single_query_mode: Literal["deny", "approve"] = "deny"
    unattended_mode: Literal["deny", "approve", "ask"] = "deny"
    yolo: bool = False  # GATEHOUSE_YOLO_MODE: whether owners' conversations start in YOLO.
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    rules: tuple[dict[str, Any], ...] = ()  # The operator's own; `approvals.rules` checks them.
    approvers: dict[str, tuple[str, ...]] = {}
    quorum: Quorum | dict[str, Quorum] = 1  # For every request, or by rule key.
    mcp_reload_confirm: bool = True
    destructive_slash_confirm: bool = True
