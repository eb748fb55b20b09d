"""The queue of runs. A source has one run in hand at a time, and its runs keep their order."""

from dataclasses import dataclass
from typing import Literal

from core.database import Db

KEPT_PER_SOURCE = 100  # Ended runs.
Outcome = Literal["ok", "silent", "blocked", "failed", "cancelled"]


@dataclass(frozen=True)
class Run:
    id: int
    kind: str
    source: str
    input: str
    crashes: int

    @property
    def turn(self) -> str:
        return f"run-{self.id}"


def add(db: Db, kind: str, source: str, input: str, now: float) -> None:
    db.execute(
        "DELETE FROM runs WHERE id IN (SELECT id FROM runs WHERE kind = ? AND source = ?"
        " AND outcome NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?)",
        (kind, source, KEPT_PER_SOURCE),
    )
    db.execute(
        "INSERT INTO runs (kind, source, input, queued_at) VALUES (?, ?, ?, ?)",
        (kind, source, input, now),
    )


def heads(db: Db) -> list[tuple[int, str, str]]:
    """The id, kind and source of each source's first open run, oldest first."""
    query = "SELECT min(id), kind, source FROM runs WHERE outcome IS NULL GROUP BY 2, 3 ORDER BY 1"
    return [(id, kind, source) for id, kind, source in db.execute(query)]


def open_run(db: Db, run_id: int) -> Run | None:
    query = "SELECT id, kind, source, input, crashes FROM runs WHERE id = ? AND outcome IS NULL"
    row = db.execute(query, (run_id,)).fetchone()
    return Run(*row) if row else None


def waiting(db: Db, kind: str, source: str) -> int:
    """How many of this source's runs are queued or in hand."""
    query = "SELECT count(*) FROM runs WHERE kind = ? AND source = ? AND outcome IS NULL"
    return int(db.execute(query, (kind, source)).fetchone()[0])


def open_with(db: Db, kind: str, source: str, input: str) -> list[Run]:
    query = "SELECT id, kind, source, input, crashes FROM runs"
    query += " WHERE kind = ? AND source = ? AND input = ? AND outcome IS NULL"
    return [Run(*row) for row in db.execute(query, (kind, source, input))]


def may_have_acted(db: Db, run: Run) -> bool:
    """Whether the gate has let one of its calls through, or an outside agent has been given it."""
    query = "SELECT 1 FROM claims WHERE call GLOB ?"
    return bool(db.execute(query, (f"{run.turn}/*",)).fetchone())


def outcomes(db: Db, kind: str, source: str) -> list[tuple[float, str]]:
    """When each ended run was queued and how it went, newest first."""
    rows = db.execute(
        "SELECT queued_at, outcome FROM runs WHERE kind = ? AND source = ? AND outcome NOT NULL"
        " ORDER BY id DESC",
        (kind, source),
    )
    return [(at, outcome) for at, outcome in rows]


def count_attempt(db: Db, run_id: int, crashes: int) -> None:
    """It stands as one more crash unless the run ends or is stopped in good order."""
    db.execute("UPDATE runs SET crashes = ? WHERE id = ?", (crashes + 1, run_id))


def forgive_crashes(db: Db, run_id: int) -> None:
    db.execute("UPDATE runs SET crashes = 0 WHERE id = ?", (run_id,))


def end(db: Db, run_id: int, outcome: Outcome) -> bool:
    """False if it had ended already."""
    query = "UPDATE runs SET outcome = ?, input = '' WHERE id = ? AND outcome IS NULL"
    return bool(db.execute(query, (outcome, run_id)).rowcount)


def correct(db: Db, run_id: int, outcome: Outcome) -> None:
    db.execute("UPDATE runs SET outcome = ? WHERE id = ?", (outcome, run_id))


def cancel(db: Db, kind: str, source: str) -> None:
    db.execute(
        "UPDATE runs SET outcome = 'cancelled', input = ''"
        " WHERE kind = ? AND source = ? AND outcome IS NULL",
        (kind, source),
    )


def forget(db: Db, kind: str, source: str) -> None:
    db.execute("DELETE FROM runs WHERE kind = ? AND source = ?", (kind, source))


def orphaned_requests(db: Db) -> list[str]:
    """The ids of requests still open for a run that has ended."""
    rows = db.execute(
        "SELECT id FROM requests WHERE state IN ('pending', 'approved')"
        " AND turn GLOB 'run-*' AND turn NOT IN"
        " (SELECT 'run-' || id FROM runs WHERE outcome IS NULL)"
    )
    return [id for (id,) in rows]
