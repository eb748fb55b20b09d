"""The audit log: turn by turn, as one turn's whole story, or entry by entry."""

import asyncio
import os
import time
from contextlib import suppress
from datetime import date, datetime
from urllib.parse import quote

from aiohttp import web
from aiosqlite import Cursor

from agent.past import index as past
from core import audit, audit_export
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.store import Store
from gateway.services.console import names
from gateway.services.console.chain import FRESH_SECONDS, Chain
from gateway.services.console.page_request import Handler, PageRequest
from gateway.services.console.story import index, search, turns
from gateway.services.console.story.search import Search
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError
from sandbox.checkpoints.reports import headline
from sandbox.checkpoints.service import Checkpoints

PAGE = 50  # Entries of the plain log.
TURNS = 20
#: How many of a turn's entries are read to either side of the one that it was found by.
REACH_IN_A_LIST, REACH = 100, 1000
_FIELDS = ("q", *audit.NAMES, "since", "until")
_EXPORTS = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
_EXPORT_BATCH = 200


class HistoryPage:
    name = "history"

    def __init__(self, store: Store, chain: Chain, checkpoints: Checkpoints) -> None:
        self._store, self._chain, self._checkpoints = store, chain, checkpoints

    def routes(self) -> dict[str, Handler]:
        return {
            "GET history": self._page,
            "GET turn-files": self._files,
            "GET chain": self._chain_state,
            "POST verify": self._verify,
            "POST export": self._export,
        }

    async def _page(self, request: PageRequest) -> web.Response:
        typed = {name: request.text(name).strip() for name in _FIELDS}
        query = {name: value for name, value in typed.items() if value}
        if request.number("entry"):
            story, has_gate = await self._story(request), request.config.terminal.network == "ask"
            chat = names.of_conversation(story.opening.conversation)
            return await request.show(
                "turn", story=story, chat=chat, query=query, has_gate=has_gate
            )
        wanted, before = await self._search(request), request.number("before") or None
        is_log = request.text("view") == "log"
        return await request.show(
            "history",
            typed=typed,
            query=query,
            is_log=is_log,
            paged=bool(before),
            max_query=search.MAX_QUERY,
            result_summary=audit_export.result_summary,
            **await self._store.scan(_log if is_log else _turns, wanted, before),
            **await self._store.scan(_choices),
        )

    async def _files(self, request: PageRequest) -> web.Response:
        """Apart from the rest of a turn, since a worker that is busy can take a while."""
        story, checkpoints = await self._story(request), self._checkpoints
        found, fault = None, ""
        if os.path.isdir(checkpoints.folder):  # noqa: ASYNC240
            first = story.opening
            # A turn's changes are recorded after its first entry.
            since = 0 if story.has_earlier else first.at
            try:
                found = await checkpoints.ask(
                    Engine.files_of, first.conversation, story.turn, since
                )
            except CheckpointError as error:
                fault = str(error)
        return await request.show(
            "turn_files",
            found=found,
            fault=fault,
            workspace=quote(os.fsencode(found[0])) if found else "",
            enabled=checkpoints.enabled,
            headline=headline,
        )

    async def _story(self, request: PageRequest) -> turns.Story:
        await self._catch_up(request)
        if story := await self._store.scan(turns.read, request.number("entry"), REACH):
            return story
        raise GatehouseError("The log has no such entry, or it has not been indexed yet.")

    async def _search(self, request: PageRequest) -> Search:
        since, until = _day(request, "since"), _day(request, "until")
        if since and until and since > until:
            raise GatehouseError("The first day is after the last. Swap them.")
        filters: dict[str, object] = {n: request.text(n).strip() or None for n in audit.NAMES}
        for name, day, edge in (("since", since, datetime.min), ("until", until, datetime.max)):
            moment = datetime.combine(day, edge.time(), request.zone) if day else None
            filters[name] = round(moment.timestamp()) if moment else None
        text = request.text("q", search.MAX_QUERY).strip()
        await self._catch_up(request)
        return await self._store.scan(search.prepare, text, filters)

    async def _catch_up(self, request: PageRequest) -> None:
        with suppress(StoreError):  # On a full disk, the page says what is not indexed yet.
            await index.catch_up(self._store)
            if request.text("q"):
                await past.catch_up(self._store)

    async def _chain_state(self, request: PageRequest) -> web.Response:
        chain = self._chain
        chain.check(unless_newer_than=time.time() - FRESH_SECONDS)
        return await request.show(
            "chain", running=chain.running, result=chain.result, head=chain.head
        )

    async def _verify(self, request: PageRequest) -> web.Response:
        self._chain.check()
        return request.tell()

    async def _export(self, request: PageRequest) -> web.StreamResponse:
        if (form := request.text("format")) not in _EXPORTS:
            raise GatehouseError("The format is jsonl or csv.")
        wanted = await self._search(request)
        if wanted.match and self._store.peek(index.is_far_behind):
            raise GatehouseError(
                "The log is still being indexed, so this export would lack entries. "
                "Try again in a minute, or export without search words."
            )
        query = audit.oldest_first_of(wanted.ids())
        disposition = f'attachment; filename="gatehouse-audit.{form}"'
        response = web.StreamResponse(
            headers={"Content-Type": _EXPORTS[form], "Content-Disposition": disposition}
        )
        try:
            async with self._store.reading() as db, db.execute(*query) as rows:
                chunk = await _next_chunk(rows, form, first=True)
                await response.prepare(request.http)
                while chunk:
                    await response.write(chunk)
                    chunk = await _next_chunk(rows, form, first=False)
        except GatehouseError:  # A lost connection arrives as a StoreError too.
            if not response.prepared:
                raise
            if request.http.transport:
                request.http.transport.abort()  # Half an export must not pass for a whole one.
        return response


def _day(request: PageRequest, name: str) -> date | None:
    text = request.text(name).strip()
    try:
        return date.fromisoformat(text) if text else None
    except ValueError:
        raise GatehouseError("Write a date as 2026-03-01.") from None


def _log(db: Db, wanted: Search, before: int | None) -> dict[str, object]:
    entries = search.entries(db, wanted, before, PAGE + 1)
    return {"entries": entries[:PAGE], "older": entries[PAGE - 1].id if entries[PAGE:] else 0}


def _turns(db: Db, wanted: Search, before: int | None) -> dict[str, object]:
    found, older = search.turns(db, wanted, before, TURNS)
    return {"entries": [turns.read(db, each, REACH_IN_A_LIST) for each in found], "older": older}


def _choices(db: Db) -> dict[str, object]:
    kinds = db.execute("SELECT DISTINCT event, outcome FROM audit_days").fetchall()
    return {
        "events": [event for event, _ in kinds],
        "outcomes": [outcome for _, outcome in kinds],
        "unindexed": index.is_far_behind(db) and sum(index.missing(db)),
    }


async def _next_chunk(rows: Cursor, form: str, *, first: bool) -> bytes:
    entries = map(audit.entry, await rows.fetchmany(_EXPORT_BATCH))
    lines = (
        audit_export.csv_lines(entries, heading=first)
        if form == "csv"
        else audit_export.json_lines(entries)
    )
    return (await asyncio.to_thread("".join, lines)).encode()  # Long entries take a while.
