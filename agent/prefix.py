"""What each request of a conversation begins with. It stays the same until the next summary.

Providers charge far less for the part of a request that they have seen before, and some refuse a
model's earlier thinking if anything in front of it has changed. So a change is told in a note.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote

import msgspec

from agent.arguments import ADDED_TOOL
from agent.history import Row
from agent.instructions import untrusted
from agent.models.base import ToolSpec
from core.database import Db
from core.people import Person

#: A topic, and what is said of it. The latest note on a topic replaces all before it.
Note = tuple[str, str]
OCCASION = ""  # The topic of the note that says when a message was written, and by whom.


@dataclass(frozen=True)
class Briefing:
    """What the model should know just now."""

    sections: Sequence[str]  # Of the system prompt. Each is known by its first line.
    tools: Sequence[ToolSpec]


class Prefix(msgspec.Struct):
    sections: Sequence[str]
    tools_json: msgspec.Raw = msgspec.field(name="tools")
    made_after: int  # It includes the changes that rows up to this id tell of.
    thinking_after: int  # Rows up to this id were thought in front of another prefix.
    #: The bytes of room that the rows after each id were cut for.
    rooms: dict[int, int] = msgspec.field(default_factory=dict)
    occasion: str = ""  # Of the last message that the summary stands for.

    @property
    def system(self) -> str:
        return "\n\n".join(self.sections)

    @property
    def tools(self) -> Sequence[ToolSpec]:
        return _decoded(bytes(self.tools_json))


_PREFIX = msgspec.json.Decoder(Prefix)


def make(briefing: Briefing, last_id: int, occasion: str = "") -> Prefix:
    tools = msgspec.Raw(msgspec.json.encode([*briefing.tools, ADDED_TOOL]))
    return Prefix(briefing.sections, tools, last_id, last_id, occasion=occasion)


def changes(prefix: Prefix, rows: Sequence[Row], briefing: Briefing) -> list[Note]:
    """What the model would get wrong if it went by the prefix and the notes in `rows`."""
    told = dict(note for row in rows for note in notes_of(prefix, row) if note[0] != OCCASION)
    then, now = _by_heading(prefix.sections), _by_heading(briefing.sections)
    differences = {
        f"The instructions that begin {json.dumps(heading, ensure_ascii=False)}": (
            f"are now:\n{now[heading]}" if heading in now else "no longer hold."
        )
        for heading in then | now
        if then.get(heading) != now.get(heading)
    }
    listed = {tool.name: tool for tool in prefix.tools if tool.name != ADDED_TOOL.name}
    offered = {tool.name: tool for tool in briefing.tools}
    differences |= {
        f"The tool {name}": _described(offered[name]) if name in offered else "is not available."
        for name in listed | offered
        if listed.get(name) != offered.get(name)
    }
    undone = dict.fromkeys(told, "- disregard the earlier notes on this; it is as at the start.")
    return [note for note in (undone | differences).items() if told.get(note[0]) != note[1]]


def notes_of(prefix: Prefix, row: Row) -> Sequence[Note]:
    """Those that are still sent."""
    if 0 < row.id <= prefix.made_after:
        return [note for note in row.entry.notes if note[0] == OCCASION]
    return row.entry.notes


def load(db: Db, rows: Sequence[Row]) -> Prefix | None:
    query = "SELECT prefix FROM prefixes WHERE entry = ?"
    found = db.execute(query, (rows[0].id,)).fetchone() if rows else None
    return _PREFIX.decode(found[0]) if found else None


def save(db: Db, rows: Sequence[Row], prefix: Prefix) -> None:
    db.execute("REPLACE INTO prefixes VALUES (?, ?)", (rows[0].id, msgspec.json.encode(prefix)))


def drop_all_of(db: Db, person: Person) -> None:
    """So that what a person erases is sent no more, in their open and ended conversations."""
    key = f"{quote(person.platform, safe='')}:*:{quote(person.id, safe='')}"
    db.execute(
        "DELETE FROM prefixes WHERE (SELECT conversation GLOB ?1 OR conversation GLOB ?1 || '#*'"
        " FROM history WHERE id = prefixes.entry)",
        (key,),
    )


@lru_cache(maxsize=16)
def _decoded(tools_json: bytes) -> Sequence[ToolSpec]:
    """Most conversations have the same tools, and so share one copy of their schemas."""
    return msgspec.json.decode(tools_json, type=tuple[ToolSpec, ...])


def _by_heading(sections: Sequence[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for section in sections:
        heading = section[:60].partition("\n")[0]
        found[heading] = f"{found[heading]}\n\n{section}" if heading in found else section
    return found


def _described(tool: ToolSpec) -> str:
    """An MCP server wrote these words, so they must not gain the gateway's authority."""
    spec = json.dumps({"description": tool.description, "parameters": tool.parameters})
    return f"is now as follows. Use it through {ADDED_TOOL.name}.\n{untrusted(spec)}"
