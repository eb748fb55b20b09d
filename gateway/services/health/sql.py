"""The daemon's runs, and the totals that health reports."""

from aiosqlite import Connection

from core.database import Db
from gateway.services.health.report import Counts

RECENT_SECONDS = 600
_KEPT_RUNS = 100


def note_start(db: Db, now: float) -> None:
    run = db.execute("INSERT INTO daemon_runs (started_at) VALUES (?)", (now,)).lastrowid or 0
    db.execute("DELETE FROM daemon_runs WHERE id <= ?", (run - _KEPT_RUNS,))


def note_stop(db: Db) -> None:
    db.execute("UPDATE daemon_runs SET stopped = 1 WHERE id = (SELECT max(id) FROM daemon_runs)")


async def counts(db: Connection, now: float) -> Counts:
    decisions: dict[str, dict[str, int]] = {}
    for event, outcome, total in await db.execute_fetchall(
        "SELECT event, outcome, sum(total) FROM audit_days GROUP BY 1, 2"
    ):
        decisions.setdefault(event, {})[outcome] = total
    [(crashes,)] = await db.execute_fetchall(
        "SELECT count(*) FROM daemon_runs"
        " WHERE started_at > ? AND id < (SELECT max(id) FROM daemon_runs)"
        " AND id > (SELECT ifnull(max(id), 0) FROM daemon_runs WHERE stopped)",
        (now - RECENT_SECONDS,),
    )
    [use] = await db.execute_fetchall(
        "SELECT total(calls), total(input_tokens), total(output_tokens) FROM usage"
    )
    [(received, unsent, pending)] = await db.execute_fetchall(
        "SELECT (SELECT count(*) FROM inbox WHERE event IS NOT NULL),"
        " (SELECT count(*) FROM outbox WHERE reply IS NOT NULL),"
        " (SELECT count(*) FROM requests WHERE state = 'pending')"
    )
    return Counts(received, unsent, pending, crashes, decisions, *map(int, use))
