"""Reading what a model wrote as a call's arguments."""

from typing import Any

import msgspec

from agent.models.base import ToolCall, ToolSpec
from agent.tools.base import ToolError

MAX_ARGUMENTS = 4 * 1024 * 1024
MAX_DEPTH = 64
#: A conversation's list of tools is fixed, and most providers let a model call nothing else.
ADDED_TOOL = ToolSpec(
    "call_added_tool",
    "Call a tool that a note from gatehouse has added or changed.",
    {
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "arguments": {"type": "string", "description": "A JSON object."},
        },
        "required": ["name", "arguments"],
    },
)
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_TOO_DEEP = f"The arguments are nested over {MAX_DEPTH} deep. Send flatter ones."


def read(call: ToolCall) -> dict[str, Any]:
    """Raises `ToolError`."""
    text = call.arguments or "{}"
    if len(text) > MAX_ARGUMENTS:
        raise ToolError(f"The arguments are over {MAX_ARGUMENTS:,} characters. Send less.")
    try:
        arguments = _OBJECT.decode(text)
    except RecursionError:
        raise ToolError(_TOO_DEEP) from None
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise ToolError(str(error)) from None
    # What could only just be read would overflow the stack of whatever handles it next.
    level: list[Any] = [arguments]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [each for some in inner for each in some if type(each) in (dict, list)]):
            return arguments
    raise ToolError(_TOO_DEEP)


def or_empty(call: ToolCall) -> dict[str, Any]:
    try:
        return read(call)
    except ToolError:
        return {}


def sendable(call: ToolCall) -> ToolCall:
    """Arguments that are too deep to be read could not be put in a request either."""
    shallow = call.arguments.count("[") + call.arguments.count("{") <= MAX_DEPTH
    return call if shallow or or_empty(call) else ToolCall(call.id, call.name, "{}")


def meant(call: ToolCall) -> ToolCall:
    """The call inside one of `ADDED_TOOL`, or else the call itself."""
    outer = or_empty(call) if call.name == ADDED_TOOL.name else {}
    if not isinstance(name := outer.get("name"), str):
        return call
    inner = outer.get("arguments", {})
    text = inner if isinstance(inner, str) else msgspec.json.encode(inner).decode()
    return ToolCall(call.id, name, text)


def are_twins(one: ToolCall, other: ToolCall) -> bool:
    """Whether they ask for the same, however their JSON is laid out."""
    one, other = meant(one), meant(other)
    try:
        return one.name == other.name and read(one) == read(other)
    except ToolError:
        return False
