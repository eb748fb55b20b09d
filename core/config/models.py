"""The `model`, `providers` and `auxiliary` sections."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Api = Literal["chat_completions", "anthropic_messages", "codex_responses"]


class ModelSettings(Struct, frozen=True, kw_only=True):
    default: str = ""  # The model's name.
    provider: str = "auto"
    base_url: str = ""
    api_key: str = ""
    api_mode: Api | None = None
    context_length: Annotated[int, Meta(ge=512)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None


class ProviderSettings(Struct, frozen=True, kw_only=True):
    base_url: str = ""
    api_key: str = ""
    key_env: str = ""


class AuxiliarySettings(Struct, frozen=True, kw_only=True):
    """Models for side jobs."""

    approval: ModelSettings | None = None  # Judges commands in smart mode; else the main model.
    vision: ModelSettings | None = None
    transcription: ModelSettings | None = None  # Without it, voice notes are only saved.
