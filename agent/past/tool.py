"""The `session_search` tool."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from agent.models.base import ToolSpec
from agent.past import index, words
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult
from agent.tools.toolset import Toolset
from approvals.actions import Action, Kind, Surface
from approvals.grant import Grant
from core import times
from core.store import Store

MAX_QUERY = 200
MAX_TERMS = 8
_EXCERPT, _READ = 400, 2500
_NEWEST = 2**63 - 1
_Entry = Annotated[int, msgspec.Meta(ge=0, le=_NEWEST)]


class _Arguments(msgspec.Struct):
    query: str | None = None
    before: _Entry | None = None
    around: _Entry | None = None


class SessionSearchTool:
    spec = ToolSpec(
        index.TOOL,
        "Search this person's past conversations, newest first. In a group, only what was said "
        "there is searched.",
        {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "A few plain words. All must occur."},
                "before": {"type": "integer", "description": "Only entries older than this one."},
                "around": {"type": "integer", "description": "In place of query: entry to read."},
            },
        },
    )

    def __init__(self, store: Store) -> None:
        self._store = store

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Arguments)
        query = call.query or ""
        if call.around:
            text = f"read past entry {call.around}"
        elif len(query) > MAX_QUERY or len(terms := words.terms(query)) > MAX_TERMS:
            raise ToolError(f"Search for at most {MAX_TERMS} words and {MAX_QUERY} characters.")
        elif not terms:
            raise ToolError("Give a query with at least one word, or an entry to read.")
        else:
            text = "search past conversations"  # The audit log outlives them, so not for what.
        return Action(Kind.READ, self.spec.name, text, arguments=msgspec.to_builtins(call))

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        call = msgspec.convert(grant.spend().arguments, _Arguments)
        store, caller, zone = self._store, context.caller, context.config.timezone
        complete = await index.catch_up(store)
        if call.around:
            found = await store.scan(index.around, caller.conversation, call.around)
            lines = [_shown(each, _excerpt(each.text, 0, _READ), zone) for each in found]
        else:
            terms, before = words.terms(call.query or ""), call.before or _NEWEST
            found = await store.scan(
                index.search, caller.conversation, terms, before=before, not_in_turn=caller.turn
            )
            lines = [_shown(each, _near(each.text, terms), zone) for each in found]
            if len(found) == index.MAX_HITS:
                lines.append(f"For older ones, search again with before={found[-1].id}.")
        lines = lines or ["Nothing was found that may be shown here."]
        if not complete:
            lines.append("Stored history is still being indexed, so there may be more later.")
        return ToolResult("\n\n".join([f"{index.HEADING}:", *lines]))


class PastTools(Toolset):
    def __init__(self, store: Store) -> None:
        super().__init__(SessionSearchTool(store))

    def tools(self, context: ToolContext) -> Iterable[Tool]:
        """Only in a chat is it known who will read the answer."""
        return self._tools if context.caller.surface is Surface.CHAT else ()


def _shown(found: index.Found, text: str, zone: str) -> str:
    when = times.shown(found.at, zone, "%Y-%m-%d %H:%M")
    return f"[entry {found.id}, conversation {found.number}, {when}] {found.role}: {text}"


def _near(text: str, terms: list[str]) -> str:
    """A match may have another ending, so a term's first letters are looked for too."""
    lower = text.lower()
    places = (lower.find(term[:length]) for length in (None, 4) for term in terms)
    at = next((place for place in places if place >= 0), 0)
    return _excerpt(text, max(at - _EXCERPT // 3, 0), _EXCERPT)


def _excerpt(text: str, start: int, length: int) -> str:
    return "…" * (start > 0) + text[start : start + length] + "…" * (start + length < len(text))
