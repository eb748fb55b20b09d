"""Putting a backup in place of a home, with everything that was in progress ended first."""

import os
import re
import shutil
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from gzip import BadGzipFile
from pathlib import Path, PurePosixPath

from approvals.requests import sql as requests
from approvals.requests.request import State
from core import audit, database
from core.config.changes import compare
from core.config.source import load
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.home import Home
from gatehouse import backups, homes
from gateway.services.cron import jobs
from pairing import codes

_WHY = "The home was restored from a backup."
# Whatever was open at the backup may have been answered, run or sent since.
_END_OPEN_WORK = (
    "UPDATE inbox SET event = NULL WHERE event NOT NULL",
    "UPDATE outbox SET reply = NULL, failure = 'restored' WHERE reply NOT NULL",
    "UPDATE runs SET outcome = 'cancelled', input = '' WHERE outcome IS NULL",
    "UPDATE cards SET open = 0 WHERE open",
    "DELETE FROM asides",
    "DELETE FROM background",
    "DELETE FROM session_grants",
    "UPDATE client_requests SET state = 'cancelled', reason = :why, asked = NULL,"
    " decided_at = :now WHERE state IN ('pending', 'allowed', 'approved')",
    "UPDATE console_messages SET event = NULL",
    "DELETE FROM console_links",
    "DELETE FROM daemon_runs",
    "DELETE FROM restart_requests",
    # From an old position, an adapter would fetch every message sent since, and act on it again.
    "UPDATE adapter_state SET value = '0 0 ' || :now WHERE platform = 'email'"
    " AND key GLOB 'cursor/*'",
    "DELETE FROM adapter_state"
    " WHERE platform NOT IN ('email', 'telegram', 'whatsapp', '(gateway)')",
)


def restore(home: Home, archive: Path, confirm: Callable[[list[str]], object]) -> Path | None:
    """Returns the folder that holds what was replaced, if anything was.

    `confirm` is given what the backup would allow that the home does not now, and may raise.
    """
    with homes.explained("Nothing was restored"):
        homes.make(home)
        with homes.unused(home), tempfile.TemporaryDirectory(".tmp", dir=home.path) as scratch:
            staged = Home(Path(scratch))
            _unpack(archive, staged.path)
            try:
                with database.transaction(staged) as db:
                    database.check(db, staged.database)
                    end_open_work(db, _WHY, now := time.time())
                    audit.record(db, "restore", now=now, subject=archive.name, outcome="restored")
            except database.Unusable as error:
                cause = str(error).replace(str(staged.database), f"the database in {archive}")
                cause = re.sub(f"{re.escape(database.RESTORE)}.*", "Try an earlier backup.", cause)
                raise GatehouseError(f"Nothing was restored: {cause}") from None
            if backups.is_used(home):
                confirm([*_loosened(home, staged), *_regained(home, staged)])
            _keep_links(home, staged)
            home.hand_over(staged.path)
            return _swap(home, staged)


def _unpack(archive: Path, folder: Path) -> None:
    """Plain files only, and only inside the folder."""
    room = shutil.disk_usage(folder).free
    try:
        with tarfile.open(archive, "r:*") as packed:
            for count, member in enumerate(packed):
                parts = PurePosixPath(member.name).parts
                if member.isdir():
                    continue
                inside = parts and not {"/", "//", ".."} & set(parts) and backups.is_kept(parts[0])
                if not (member.isfile() and inside) or count >= backups.MAX_FILES:
                    raise tarfile.TarError(f"no backup holds {member.name[:80]!a}")
                if (room := room - member.size) < 0:
                    raise GatehouseError(f"Nothing was restored: {archive} needs more free space.")
                _extract(packed, member, folder.joinpath(*parts))
            while packed.fileobj.read(1 << 20):  # The checksum is tested only at the very end.
                continue
    except (tarfile.TarError, EOFError, zlib.error, BadGzipFile) as error:
        why = str(error).splitlines()[0].rstrip(":")
        raise GatehouseError(
            f"Nothing was restored: {archive} is damaged, or is not a gatehouse backup ({why})."
        ) from None
    if not backups.is_used(Home(folder)):
        raise GatehouseError(f"Nothing was restored: {archive} is not a gatehouse backup.")


def _extract(packed: tarfile.TarFile, member: tarfile.TarInfo, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = packed.extractfile(member)
    assert content is not None
    with content, path.open("xb") as file:
        os.fchmod(file.fileno(), member.mode & 0o755 | 0o600)
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())


def end_open_work(db: Db, why: str, now: float) -> None:
    query = "SELECT DISTINCT conversation FROM requests WHERE state IN ('pending', 'approved')"
    for (conversation,) in db.execute(query).fetchall():
        for request in requests.open_in(db, conversation):
            ended = replace(request, state=State.CANCELLED, decided_at=now, reason=why)
            requests.update(db, ended, request.state)
            audit.record(
                db,
                "decision",
                now=now,
                person=request.question.caller.person.key,
                conversation=conversation,
                outcome=ended.state,
                details={"request": request.id, "why": why},
            )
    for statement in _END_OPEN_WORK:
        db.execute(statement, {"now": now, "why": why})
    codes.clear_pending(db, by="restore", now=now)
    for job_id in jobs.due_ids(db, now):
        if (job := jobs.get(db, job_id)) is None or job.is_unreadable:
            continue  # The scheduler pauses it, and tells the owners.
        job.due = job.schedule.after(now)
        if job.due is None or job.runs_left is not None:
            job.state, job.paused_because = "paused", f"{why} It may have run since."
        jobs.save(db, job)


def _loosened(home: Home, staged: Home) -> list[str]:
    try:
        return list(compare(load(home), load(staged)).loosened)
    except GatehouseError as error:
        return [f"(The settings could not be compared. {error})"]


def _regained(home: Home, staged: Home) -> list[str]:
    try:
        if not home.database.exists():
            return []
        with database.reading(home) as db:
            present = _standing(db)
    except StoreError:
        return ["(The present database is unreadable: check `gatehouse pairing list` afterwards.)"]
    with database.reading(staged) as db:
        return sorted(_standing(db) - present)


def _standing(db: Db) -> set[str]:
    granted = db.execute("SELECT job, id FROM job_grants WHERE granted_by != ''")
    return {
        *(f"{each.person.label} is paired" for each in codes.paired(db)),
        *(f"{job.label} is scheduled" for job in jobs.every(db) if job.state == "scheduled"),
        *(f"token {name} ({id}) works" for id, name in db.execute("SELECT id, name FROM tokens")),
        *(f"job {job} has the grant {grant}" for job, grant in granted),
    }


def _keep_links(home: Home, staged: Home) -> None:
    """A backup leaves out links to folders, so their absence from it is no reason to lose them."""
    for link, target in backups.links(home).items():
        place = staged.path / link.relative_to(home.path)
        if not link.is_file() and not place.exists():
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(target)


def _swap(home: Home, staged: Home) -> Path | None:
    """A failure undoes the moves that were made."""
    # A journal of the old database must never be applied to the new one.
    old = [
        path
        for path in home.path.iterdir()
        if backups.is_kept(path.name) or path.name.startswith(home.database.name)
    ]
    moves = [(path, home.path / path.name) for path in staged.path.iterdir()]
    aside = None
    if old:
        name = f"before-restore-{backups.stamp()}-"
        aside = Path(tempfile.mkdtemp(prefix=name, dir=backups.make_folder(home)))
        home.hand_over(aside)
        moves[:0] = [(path, aside / path.name) for path in old]
    with ExitStack() as undo:
        for source, target in moves:
            shutil.move(source, target)
            undo.callback(shutil.move, target, source)
        undo.pop_all()
    return aside
