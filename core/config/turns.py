"""The `agent` section: how far one turn may go."""

from typing import Annotated

from msgspec import Meta, Struct


class AgentSettings(Struct, frozen=True, kw_only=True):
    max_turns: Annotated[int, Meta(ge=1, le=10_000)] = 90  # Model calls in one turn.
    max_repeats: Annotated[int, Meta(ge=2)] = 4  # Identical or refused calls in a row.
    turn_tokens: Annotated[int, Meta(ge=0)] = 2_000_000  # 0 is no limit.
    daily_tokens: Annotated[int, Meta(ge=0)] = 10_000_000  # For each person; 0 is no limit.
