"""A relayed call as an action, which the gate then judges like any other command."""

import shlex
from collections.abc import Mapping, Sequence

from approvals.actions import Action, Kind, Place


def action_of(
    argv: Sequence[str],
    directory: str,
    known: Mapping[str, str] | None = None,
    tool: str = "terminal",
) -> Action:
    """`argv` begins with the program's bare name. `judge` says what `known` may hold."""
    arguments = {"relay": list(argv), "known": dict(known or {})}
    return Action(Kind.COMMAND, tool, shlex.join(argv), directory, Place.HOST, arguments=arguments)


def is_relayed(action: Action) -> bool:
    return action.kind is Kind.COMMAND and "relay" in action.arguments


def task_of(action: Action) -> str:
    """Of an assessed, relayed call: what Session covers. Empty if Session is not offered."""
    return str(action.arguments.get("task", ""))
