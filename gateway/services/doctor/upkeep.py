"""How the gateway is run: as whom, within what limits, and on which code."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from core import advisories as catalogue
from core.checks import Check
from core.config.schema import Config
from core.database import Db
from core.errors import GatehouseError
from core.home import Home
from gateway.access import authorization
from gateway.services.cron.schedule import JobError, time_zone
from gateway.services.cron.status import statuses
from gateway.services.doctor.wording import finding
from gateway.services.health import client
from gateway.services.health.report import Health
from sandbox.local.limits.amounts import USUAL_PROCESSES

#: This many crashes in ten minutes make a loop, even if it is up just now.
CRASH_LOOP = 3
STALE_DAYS = 90
_SEE_LOGS = "See `gatehouse logs`."
_CGROUPS = Path("/sys/fs/cgroup")


def gateway(home: Home) -> tuple[Health | None, list[Check]]:
    try:
        health = client.ask(home)
    except GatehouseError as error:
        fix = "Run `gatehouse gateway start` or `gateway run`. If it fails, see `gatehouse logs`."
        return None, [finding("gateway", "failure", str(error), fix)]
    found = [finding("gateway", "failure", fault, _SEE_LOGS) for fault in health.faults]
    if crashes := health.counts.recent_crashes:
        detail = f"it has crashed {crashes} time(s) in ten minutes"
        looping = crashes >= CRASH_LOOP
        found.append(Check("gateway", "failure" if looping else "warning", detail, _SEE_LOGS))
    found += [finding("gateway", "warning", text, _SEE_LOGS) for text in health.platform_warnings]
    return health, found or [Check("gateway", "ok", f"running as process {health.pid}")]


def account(health: Health | None) -> Check:
    if uid := health.uid if health else os.geteuid():
        return Check("user", "ok", f"uid {uid}, which is not root")
    fix = "Set it up as an ordinary user, or use `gateway install --system --run-as USER`."
    return Check("user", "warning", "root, so an approved host command can do anything", fix)


def limits(config: Config, health: Health | None) -> Check:
    name, settings = "resource limits", config.terminal
    if settings.backend == "ssh":
        return Check(name, "ok", f"left to {settings.ssh_host}")
    if settings.backend != "local":
        sizes = {key: getattr(settings, f"container_{key}") for key in ("cpu", "memory", "disk")}
        if unset := [f"terminal.container_{key}" for key, size in sizes.items() if not size]:
            return Check(name, "warning", f"no limit in {', '.join(unset)}", "Set it above 0.")
        return Check(name, "ok", "{cpu:g} CPU, {memory} MB memory, {disk} MB disk".format(**sizes))
    if sys.platform != "linux":
        fix = "Use terminal.backend: docker."
        return Check(name, "warning", "a command can use all of this machine's memory", fix)
    in_all = min(_memory_limits(health.pid if health else os.getpid()), default=0)
    each = {
        "max_memory_mb": ("MB of memory", "three quarters of the memory"),
        "max_processes": ("processes", f"at most {USUAL_PROCESSES:,} processes"),
        "max_temporary_mb": ("MB of temporary files", ""),
    }
    if lifted := [f"terminal.{key}" for key in each if getattr(settings, key) == 0]:
        return Check(name, "warning", f"no limit in {', '.join(lifted)}", "Set it above 0.")
    detail = "for each command, " + ", ".join(
        f"{size:,} {unit}" if (size := getattr(settings, key)) else unset
        for key, (unit, unset) in each.items()
    )
    shared = f"; {in_all // 2**20:,} MiB for the gateway and its commands" if in_all else ""
    return Check(name, "ok", detail + shared)


def _memory_limits(pid: int) -> Iterator[int]:
    group = Path(_read(Path(f"/proc/{pid}/cgroup")).rpartition("0::/")[2].strip())
    for each in (group, *group.parents):
        if (limit := _read(_CGROUPS / each / "memory.max").strip()).isdigit():
            yield int(limit)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def jobs(db: Db, config: Config) -> Iterator[Check]:
    try:
        time_zone(config.timezone)
    except JobError as error:
        yield finding("cron", "warning", f"timezone: {error}", "")
    for job in statuses(db, config):
        if job.failures:
            detail = f"job {job.id} has failed {job.failures} time(s) in a row, and is {job.state}"
            yield Check("cron", "warning", detail, f"See `gatehouse cron show {job.id}`.")


def logs(home: Home, db: Db, config: Config) -> Check:
    since = (datetime.now(UTC) - timedelta(days=1)).isoformat()
    refused: Counter[str] = Counter()
    for name in ("gateway.log.1", "gateway.log"):
        for line in _read(home.logs / name).split("\n"):
            if '"event": "unauthorized"' not in line:
                continue
            try:
                entry = json.loads(line)
                if entry["time"] > since:
                    refused[entry.get("person", "others")] += entry.get(
                        "more_in_the_last_minute", 1
                    )
            except (ValueError, KeyError, TypeError):
                continue  # A crash cut the line short.
    for each in authorization.everyone(db, config):
        del refused[each.person.key]  # Their first message came before they were paired.
    if not refused:
        return Check("logs", "ok", "no unauthorized attempt in the last day")
    most = ", ".join(f"{person} ({count})" for person, count in refused.most_common(3))
    detail = f"{refused.total()} unauthorized attempt(s) in the last day, most from {most}"
    fix = f"All were refused. {_SEE_LOGS}"
    return Check("logs", "warning", detail, fix)


def updates(health: Health | None) -> Check:
    """gatehouse is in no registry to ask, so this goes by when it was installed."""
    try:
        package = distribution("gatehouse-gateway")
        record = next(file for file in package.files or () if file.name == "RECORD")
        installed = os.stat(str(package.locate_file(record))).st_mtime
    except (PackageNotFoundError, StopIteration, OSError):
        return Check("updates", "warning", "not installed as a package", "Install it with pipx.")
    days = max(0, int((time.time() - installed) / 86_400))
    detail = f"version {package.version}, installed {days} day(s) ago"
    if health and health.started_at < installed:
        fix = "Run `gatehouse gateway restart`."
        return Check("updates", "warning", "the gateway started before the last update", fix)
    if days > STALE_DAYS:
        return Check("updates", "warning", detail, "Run `gatehouse update`, or rebuild the image.")
    return Check("updates", "ok", detail)


def advisories(config: Config) -> list[Check]:
    found, present = [], catalogue.matches()
    for match in present:
        if match.advisory.id not in config.security.acked_advisories:
            steps = enumerate(match.advisory.steps(match.version), 1)
            fix = "\n".join(f"{number}. {step}" for number, step in steps)
            found.append(Check("advisories", "failure", f"{match.advisory.id}: {match}", fix))
    acknowledged = ", ".join(each.advisory.id for each in present)
    detail = (
        f"acknowledged: {acknowledged}" if present else "no known poisoned release is installed"
    )
    return found or [Check("advisories", "ok", detail)]
