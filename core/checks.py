"""The result of examining one part of an installation."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    name: str
    state: Literal["ok", "warning", "failure"]
    detail: str
    fix: str = ""
