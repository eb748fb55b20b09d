"""Turning the sentences that other parts write into findings."""

from typing import Literal

from adapters.diagnosis import cause_and_fix
from core.checks import Check


def finding(name: str, state: Literal["warning", "failure"], text: str, otherwise: str) -> Check:
    """`text` is a cause and, usually, its fix. `otherwise` is the fix where it has none."""
    cause, fix = cause_and_fix(text)
    return Check(name, state, cause, fix or otherwise)
