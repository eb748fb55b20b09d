"""Masking secrets in text: the configured ones by value, and others by their shape."""

from core.config import secrets
from core.config.schema import Config
from core.config.secrets import is_gateway_secret, mask_known, secret_values
from core.secret_shapes import MASK, mask_shapes

__all__ = ["MASK", "is_gateway_secret", "mask", "mask_known", "secret_values"]


def mask(text: str, config: Config | None = None, *, always: bool = False) -> str:
    """Replace secrets with `[REDACTED]`.

    `always` is for logs and diagnostics: shapes are masked whatever `security.redact_secrets`
    says, and even where that could hide a word of a command.
    """
    if config is None:
        return mask_shapes(text, always)
    return secrets.mask(text, config, always=always)
