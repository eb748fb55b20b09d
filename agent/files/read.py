"""The `read_file` and `search_files` tools, and the references in a message that call them."""

import asyncio
import json
import re
import secrets
from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal

import msgspec

from agent.files import pdf
from agent.files.errors import explained
from agent.models.base import ToolCall, ToolSpec
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action
from approvals.grant import Grant
from core.config.schema import Config
from core.redaction import MASK, mask, mask_known
from core.textfiles import blocks, decode
from sandbox.backends import Backends
from sandbox.files.finder import keeping_lines

MAX_FILE_BYTES = 10 * 2**20
MAX_SHOWN_CHARACTERS = 50_000
MAX_PATTERN_CHARACTERS = 1000
MAX_HITS = 500
MAX_REFERENCES = 10
SEARCH_SECONDS = 20
REFERENCE = "ref_"  # Begins the id of a call that a reference made.
_HIT_CHARACTERS = 300
_REFERENCE = re.compile(
    r"(?<![\w/@])@(file|folder):(?:[\"`“]([^\"`”\n]{1,4096})[\"`”]|(\S{1,4096}?))"
    r"(?::(\d{1,9})(?:-(\d{1,9}))?)?(?:[,;!?)]{0,3}|(?<![./])\)?\.)(?=\s|\Z)"
)
#: A pattern that asks only whether some plain text is in the line.
_PLAIN = re.compile(r"(?:\.\*)?((?:[^\\.^$*+?{}\[\]|()]|\\\W)+)(?:\.[*+])?")
_Pattern = Annotated[str, msgspec.Meta(max_length=MAX_PATTERN_CHARACTERS)]


class _Read(msgspec.Struct):
    path: str
    offset: Annotated[int, msgspec.Meta(ge=0)] | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class _Search(msgspec.Struct):
    pattern: _Pattern
    target: Literal["content", "files"] | None = None
    path: str | None = None
    file_glob: _Pattern | None = None
    limit: Annotated[int, msgspec.Meta(ge=1)] | None = None


class ReadFileTool:
    spec = ToolSpec(
        "read_file",
        "Read a text file, or the text of a PDF. Secrets in it appear as [REDACTED].",
        {
            "type": "object",
            "properties": {
                "path": {"type": "string"},
                "offset": {"type": "integer", "description": "The first line, from 1."},
                "limit": {"type": "integer", "description": "How many lines."},
            },
            "required": ["path"],
        },
    )

    def __init__(self, backends: Backends, pdfs: pdf.Pdfs) -> None:
        self._backends, self._pdfs = backends, pdfs

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Read, strict=False)
        target = await self._backends.target(context.workspace, call.path)
        return target.action(self.spec.name, "read", first=call.offset or 1, count=call.limit)

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        first, count = grant.action.arguments["first"], grant.action.arguments["count"]
        async with self._backends.files(grant, context.workspace) as files:
            limit = pdf.MAX_BYTES if files.path.lower().endswith(".pdf") else MAX_FILE_BYTES
            with explained(files.path, limit):
                data = await files.read(limit)
                is_pdf = pdf.is_pdf(data)
                text = await (self._pdfs.text(data) if is_pdf else asyncio.to_thread(decode, data))
        return ToolResult(await asyncio.to_thread(_page, text, first, count, context.config))


def _page(text: str, first: int, count: int | None, config: Config) -> str:
    if "PRIVATE KEY" in text:  # Its lines are known for what they are only when seen together.
        text = keeping_lines(mask_known(text, config), lambda piece: mask(piece, config))
    if not text:
        return "[The file is empty.]"
    lines = text.count("\n") + (not text.endswith("\n"))
    if first > lines:
        raise ToolError(f"The file has only {lines:,} lines.")
    start = _line_start(text, first - 1)
    window = text[start : start + 2 * MAX_SHOWN_CHARACTERS + 1].removesuffix("\n")
    wanted = "\n".join(window.split("\n")[:count])
    shown = mask(wanted[: 2 * MAX_SHOWN_CHARACTERS], config)
    note = ""
    if len(wanted) > MAX_SHOWN_CHARACTERS:
        shown, whole_lines, _ = (cut := shown[:MAX_SHOWN_CHARACTERS]).rpartition("\n")
        if not whole_lines:
            shown, note = cut, f" It is cut at {MAX_SHOWN_CHARACTERS:,} characters."
    last = first + shown.count("\n")
    if (first, last, note) == (1, lines, ""):
        return shown + "\n" * text.endswith("\n")
    more = f" Go on with offset {last + 1}." if last < lines else ""
    return f"{shown}\n[Lines {first} to {last} of {lines}.{note}{more}]"


def _line_start(text: str, skipped: int) -> int:
    start = 0
    for block in blocks(text):
        if (ends := block.count("\n")) >= skipped:
            return start + len(block) - len(block.split("\n", skipped)[-1])
        start, skipped = start + len(block), skipped - ends
    return start


class SearchFilesTool:
    spec = ToolSpec(
        "search_files",
        "Find lines that match a Python regular expression or, with target `files`, names that "
        "match a glob (`*` lists a folder).",
        {
            "type": "object",
            "properties": {
                "pattern": {"type": "string"},
                "target": {"enum": ["content", "files"], "type": "string"},
                "path": {"type": "string", "description": "The folder or file to search."},
                "file_glob": {"type": "string", "description": "Such as *.py"},
                "limit": {"type": "integer"},
            },
            "required": ["pattern"],
        },
    )

    def __init__(self, backends: Backends) -> None:
        self._backends = backends

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Search, strict=False)
        names = call.target == "files"
        pattern, glob = ("", call.pattern) if names else (call.pattern, call.file_glob)
        glob = (glob or "").removeprefix("./")
        if re.search(r"\{[^{},]*,[^{}]*\}", glob):  # It would match nothing, and say only that.
            raise ToolError("A glob here has no {a,b} choices. Search once for each.")
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise ToolError(f"The pattern is not a regular expression: {error}.") from error
        target = await self._backends.target(context.workspace, call.path or ".")
        query = {"pattern": pattern, "glob": glob or "*", "limit": min(call.limit or 100, MAX_HITS)}
        return target.action(self.spec.name, f"search for {call.pattern!r} in", query=query)

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        query, config = grant.action.arguments["query"], context.config
        masked = config.security.redact_secrets
        async with self._backends.files(grant, context.workspace) as files:
            with explained(files.path, MAX_FILE_BYTES):
                found = await files.search(
                    **query, masked=masked, seconds=SEARCH_SECONDS, file_bytes=MAX_FILE_BYTES
                )
        hits = found["hits"][: query["limit"]]
        text = await asyncio.to_thread(lambda: "\n".join(_lines(hits, query["pattern"], config)))
        notes = [text[:MAX_SHOWN_CHARACTERS] or "Nothing found."]
        if len(found["hits"]) > len(hits) or len(text) > MAX_SHOWN_CHARACTERS:
            notes.append("[There are more. Narrow the search.]")
        if not found["finished"]:
            notes.append(f"[Stopped after {SEARCH_SECONDS} s. Narrow the search.]")
        if found["skipped"]:
            notes.append(f"[Not searched: {found['skipped']} large, linked or unreadable file(s).]")
        return ToolResult("\n".join(notes))


def _lines(hits: list[Any], pattern: str, config: Config) -> Iterator[str]:
    plain = _PLAIN.fullmatch(pattern)
    for path, number, searched, real, at in hits:
        name = path.encode(errors="replace").decode()  # It may not be UTF-8.
        if not number:
            yield name
            continue
        line = mask(real if (known := mask_known(real, config) != real) else searched, config)
        if known and line != searched:
            # The finder is not told the configured secrets, so the pattern met this one. Were
            # more than plain text answered, it could be guessed a letter at a time.
            words = re.sub(r"\\(.)", r"\1", plain[1]) if plain else ""
            if not (words and any(words in piece for piece in line.split(MASK))):
                continue
            at = line.find(words)
        start = max(0, min(at - _HIT_CHARACTERS // 3, len(line) - _HIT_CHARACTERS))
        yield f"{name}:{number}: {line[start : start + _HIT_CHARACTERS]}"


def references(text: str) -> Iterator[ToolCall]:
    """`@file:a.py`, `@file:a.py:10-20`, `@file:"two words.txt"` and `@folder:src`."""
    found = dict.fromkeys(_REFERENCE.findall(text)) if "@f" in text else ()
    for kind, quoted, bare, first, last in islice(found, MAX_REFERENCES):
        tool, arguments = "read_file", {"path": quoted or bare}
        if kind == "folder":
            tool, arguments = "search_files", arguments | {"pattern": "*", "target": "files"}
        elif first:
            arguments |= {
                "offset": int(first),
                "limit": max(1, int(last or first) - int(first) + 1),
            }
        yield ToolCall(REFERENCE + secrets.token_hex(8), tool, json.dumps(arguments))
