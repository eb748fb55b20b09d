"""The rules that commands are judged by. Operators' rules are not read yet."""

from collections.abc import Sequence
from typing import Any

from core.errors import ConfigError


class Rule:
    """A pattern of commands that needs approval."""


RULE_KEYS = frozenset({"recursive delete", "malformed executable payload"})
SAME_RULE: dict[str, str] = {}


def operator_rules(entries: Sequence[dict[str, Any]]) -> tuple[Rule, ...]:
    if entries:
        raise ConfigError("approvals.rules is not supported yet; remove it")
    return ()
