"""The audit log. Its days and times are UTC, as the log counts them."""

import asyncio
import time
from collections import Counter
from datetime import UTC, date, datetime
from typing import Any

from aiohttp import web
from aiosqlite import Connection, Cursor

from core import audit, audit_export
from core.errors import GatehouseError
from core.store import Store
from gateway.services.console.chain import FRESH_SECONDS, Chain
from gateway.services.console.page_request import Handler, PageRequest

PAGE = 50
CHART_DAYS = 30
#: The rules that ask most are counted over at most this many of the latest requests.
COUNTED_REQUESTS = 5000
_DAY = 86_400
_NAMES = ("person", "rule", "outcome")
_SERIES = ("allowed", "approved", "denied", "blocked")
_EXPORTS = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
_EXPORT_BATCH = 200


class HistoryPage:
    name = "history"

    def __init__(self, store: Store, chain: Chain) -> None:
        self._store, self._chain = store, chain

    def routes(self) -> dict[str, Handler]:
        return {
            "GET history": self._page,
            "GET chain": self._chain_state,
            "POST verify": self._verify,
            "POST export": self._export,
        }

    async def _page(self, request: PageRequest) -> web.Response:
        filters, before = _filters(request), request.number("before") or None
        end = filters["until"] or (time.time() // _DAY + 1) * _DAY
        start = end - CHART_DAYS * _DAY
        async with self._store.reading() as db:
            rows = await db.execute_fetchall(
                *audit.newest(**filters, before_id=before, limit=PAGE + 1)
            )
            entries = [audit.entry(row) for row in rows]
            outcomes = await db.execute_fetchall("SELECT DISTINCT outcome FROM audit_days")
            facts = {
                "entries": entries[:PAGE],
                "older": entries[PAGE - 1].id if len(entries) > PAGE else 0,
                "result_summary": audit_export.result_summary,
                "days": await _days(db, start, end),
                "rules": await _asking_rules(db, start, end),
                "outcomes": [outcome for (outcome,) in outcomes],
            }
        typed = {name: request.text(name).strip() for name in (*_NAMES, "since", "until")}
        query = {name: value for name, value in typed.items() if value}
        return await request.show("history", typed=typed, query=query, paged=bool(before), **facts)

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
        query = audit.oldest_first(**_filters(request))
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


def _filters(request: PageRequest) -> dict[str, Any]:
    since, until = _midnight(request, "since"), _midnight(request, "until")
    if since is not None and until is not None and since > until:
        raise GatehouseError("The first day is after the last. Swap them.")
    names = {name: request.text(name).strip() or None for name in _NAMES}
    return {**names, "since": since, "until": None if until is None else until + _DAY}


def _midnight(request: PageRequest, name: str) -> float | None:
    if not (text := request.text(name).strip()):
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise GatehouseError("Write a date as 2026-03-01.") from None
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


async def _days(db: Connection, start: float, end: float) -> dict[int, Counter[str]]:
    days = {day: Counter[str]() for day in range(int(start), int(end), _DAY)}
    for count in map(
        audit.DayCount._make, await db.execute_fetchall(*audit.day_counts(start, end))
    ):
        if count.event == "decision":
            days[count.day][count.outcome if count.outcome in _SERIES else "other"] += count.total
    return days


async def _asking_rules(db: Connection, start: float, end: float) -> list[tuple[str, int]]:
    """Counts cards only, not what was blocked or allowed without asking."""
    [(first, last)] = await db.execute_fetchall(
        "SELECT min(first_id), max(last_id) FROM audit_days"
        " WHERE event = 'request' AND day >= ? AND day < ?",
        (start // _DAY, end // _DAY),
    )
    rows = await db.execute_fetchall(
        "SELECT value, count(*) FROM (SELECT rules FROM audit INDEXED BY audit_by_event"
        " WHERE event = 'request' AND id BETWEEN ? AND ? AND json_valid(rules)"
        " ORDER BY id DESC LIMIT ?), json_each(rules) GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 6",
        (first, last, COUNTED_REQUESTS),
    )
    return [(rule, total) for rule, total in rows]


async def _next_chunk(rows: Cursor, form: str, *, first: bool) -> bytes:
    entries = map(audit.entry, await rows.fetchmany(_EXPORT_BATCH))
    lines = (
        audit_export.csv_lines(entries, heading=first)
        if form == "csv"
        else audit_export.json_lines(entries)
    )
    return (await asyncio.to_thread("".join, lines)).encode()  # Long entries take a while.
