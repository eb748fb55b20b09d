"""Bringing a Hermes Agent home over. The source is only read."""

import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from core import audit, database
from core.errors import GatehouseError, StoreError
from core.home import DEFAULT_PROFILE, Home
from gatehouse import backups, homes
from gatehouse.hermes import files, jobs, people
from gatehouse.hermes.move import Move, Report
from gatehouse.hermes.settings import Settings

_SIGNS = ("config.yaml", ".env", "SOUL.md", "cron", "pairing", "platforms", "skills", "profiles")


def import_all(
    source: Path, home: Home, *, owners: Collection[str], dry_run: bool, replace: bool
) -> Iterator[Report]:
    """The source goes into `home` and, if that is the default profile, its profiles into ours."""
    if not any((source / name).exists() for name in _SIGNS):
        raise GatehouseError(
            f"{source} is not a Hermes home. Name the folder that holds its config.yaml or .env."
        )
    if source.is_relative_to(home.root) or home.root.is_relative_to(source):
        raise GatehouseError(
            f"{source} and the gatehouse home {home.root} overlap. "
            "Set GATEHOUSE_HOME to a folder of its own."
        )
    profiles = sorted(path for path in source.glob("profiles/[!.]*") if path.is_dir())
    is_root = home.profile == DEFAULT_PROFILE
    for folder in (source, *(profiles if is_root else ())):
        report = Report(home.profile if folder == source else folder.name, str(folder), "")
        try:
            if folder != source and folder.name == DEFAULT_PROFILE:
                raise GatehouseError("That name is the main profile's. Import it by its path.")
            target = home.named(report.profile)
            report.home = str(target.path)
            with homes.explained("The import stopped"):
                _import(folder, target, report, owners, dry_run, replace)
        except GatehouseError as error:
            report.errors.append(str(error))
        if not is_root:
            report.left += [f"Profile {path.name}: import it by its path." for path in profiles]
        yield report


def _import(
    source: Path, home: Home, report: Report, owners: Collection[str], dry_run: bool, replace: bool
) -> None:
    with ExitStack() as stack:
        holder = home
        if not dry_run:
            homes.make(home)
            stack.enter_context(homes.unused(home))
            stack.callback(home.hand_over, home.path)
            if replace and backups.is_used(home):
                report.carried.append(f"(First backed up to {backups.create(home).path})")
        elif not home.database.exists():
            holder = Home(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        with database.transaction(holder) as db:
            _carry(Move(source, home, db, report, time.time(), dry_run, replace), owners)
            if dry_run:
                db.rollback()


def _carry(move: Move, owners: Collection[str]) -> None:
    """Errors are reported, not raised: the record of the files written so far must be kept."""

    @contextmanager
    def reported() -> Iterator[None]:
        try:
            with homes.explained("The import is incomplete"):
                yield
        except StoreError:
            raise
        except GatehouseError as error:
            move.report.errors.append(str(error))

    with reported():
        paired = people.read(move)  # Without it, the allowlists cannot be told apart from it.
        config = Settings(move).carry(paired.keys(), owners)
        people.carry(move, config, list(paired.values()))
        for part in (jobs, files):
            with reported():
                part.carry(move, config)
    if move.report.carried:
        audit.record(move.db, "import", now=move.now, subject=ascii(str(move.source))[1:-1])
