"""The `agent` section: which agent answers, and how far one turn may go."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class AcpSettings(Struct, frozen=True, kw_only=True):
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[_Variable, ...] = ()  # Handed on from `.env` or the environment.
    state: str = ""  # A folder that is copied into each person's own state folder.
    state_env: tuple[_Variable, ...] = ()  # Set to that person's folder, as HOME is.
    readable: tuple[str, ...] = ()
    idle_seconds: Annotated[float, Meta(gt=0)] = 900
    turn_seconds: Annotated[float, Meta(gt=0)] = 3600  # Waiting on a person does not count.
    max_processes: Annotated[int, Meta(ge=1, le=1000)] = 8


class AgentSettings(Struct, frozen=True, kw_only=True):
    kind: Literal["builtin", "acp"] = "builtin"
    acp: AcpSettings = AcpSettings()
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 90  # Model calls in one turn.
    max_repeats: Annotated[int, Meta(ge=2)] = 4  # Identical or refused calls in a row.
    #: Turns that ended background commands may begin before their requester writes again.
    max_wakes: Annotated[int, Meta(ge=0, le=1000)] = 10
    max_subagents: Annotated[int, Meta(ge=0, le=16)] = 4  # Side by side; 0 turns delegation off.
    turn_tokens: Annotated[int, Meta(ge=0)] = 2_000_000  # 0 is no limit.
    daily_tokens: Annotated[int, Meta(ge=0)] = 10_000_000  # For each person; 0 is no limit.

    def __post_init__(self) -> None:
        if self.kind == "acp" and not self.acp.command:
            raise ValueError("`kind: acp` needs `acp.command`, the agent's program. Add it.")
