"""The `checkpoints` section: the copies that let a turn's changes be taken back."""

from typing import Annotated

from msgspec import Meta, Struct


class CheckpointSettings(Struct, frozen=True, kw_only=True):
    enabled: bool = True
    # Hermes writes 0 for no limit, in each of these.
    max_mb: Annotated[float, Meta(ge=0, le=10**9)] = 5000
    max_file_mb: Annotated[float, Meta(ge=0, le=10**9)] = 100
    keep_days: Annotated[float, Meta(ge=0, le=36500)] = 7
