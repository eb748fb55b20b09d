"""When a job runs: once, at an interval, or by a cron expression in a time zone."""

import math
import re
from datetime import datetime, tzinfo
from typing import Literal

from msgspec import Struct, structs

from core import times
from core.errors import GatehouseError
from core.units import SECONDS

MAX_TEXT = 200
SHORTEST_INTERVAL = 60
FURTHEST = 50 * 365 * 86400
FORMS = "Write `in 30m`, `every 2h`, `0 9 * * 1-5` or `2030-01-31 09:00`."
_SPAN = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([a-z]+) ?")
_NAMED = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class JobError(GatehouseError):
    """A job cannot be made, found or changed as asked."""


class Schedule(Struct, frozen=True, omit_defaults=True):
    kind: Literal["once", "interval", "cron"]
    zone: str = ""  # Empty is the machine's.
    at: float = 0  # The one run; for an interval, the moment that it counts from.
    seconds: int = 0
    expression: str = ""

    def after(self, moment: float) -> float | None:
        """The first time later than `moment`, if there is one."""
        if self.kind == "once":
            return self.at if self.at > moment else None
        if self.kind == "interval":
            return self.at + (math.floor((moment - self.at) / self.seconds) + 1) * self.seconds
        from cronsim import CronSim, CronSimError

        start = datetime.fromtimestamp(moment, time_zone(self.zone))
        try:
            matches = CronSim(self.expression, start)
        except (CronSimError, ValueError) as error:
            raise _not_cron(self.expression, str(error)) from None
        # In an hour that the clocks repeat, the first match may lie in its earlier passing.
        return next((at for each in matches if (at := each.timestamp()) > moment), None)

    def in_zone(self, zone: str) -> "Schedule":
        """The same times on another zone's clock. Raises `JobError`."""
        at, tz = self.at, time_zone(zone)
        if self.kind == "once":
            at = datetime.fromtimestamp(at, time_zone(self.zone)).replace(tzinfo=tz).timestamp()
        return structs.replace(self, zone=zone, at=at)

    def clock(self, moment: float) -> str:
        return times.shown(moment, self.zone, "%Y-%m-%d %H:%M:%S %Z")

    @property
    def text(self) -> str:
        """A form that `parse` reads."""
        if self.kind == "once":
            return datetime.fromtimestamp(self.at, time_zone(self.zone)).isoformat(" ", "seconds")
        if self.kind == "cron":
            return self.expression
        unit = next(unit for unit in "dhms" if self.seconds % SECONDS[unit] == 0)
        return f"every {self.seconds // SECONDS[unit]}{unit}"


def parse(text: str, zone: str, now: float) -> Schedule:
    """Raises `JobError`. A time that has passed is read like any other."""
    tz = time_zone(zone)
    if len(text) > MAX_TEXT:
        raise JobError(f"A schedule has at most {MAX_TEXT} characters. {FORMS}")
    text = " ".join(text.lower().split())
    if text.startswith("every "):
        span = text.removeprefix("every ")
        seconds = SECONDS.get(span) or _span(span)
        if seconds is None:
            raise JobError(f"{span!r} is not a length of time. {FORMS}")
        if seconds < SHORTEST_INTERVAL:
            raise JobError("The shortest interval is one minute.")
        return Schedule("interval", zone, math.floor(now), seconds)
    if (seconds := _span(text.removeprefix("in "))) is not None:
        return Schedule("once", zone, now + seconds)
    if len(fields := _NAMED.get(text, text).split()) >= 5:
        return _cron(fields, zone, now)
    try:
        moment = datetime.fromisoformat(text.removeprefix("at ").upper())
        at = moment.replace(tzinfo=moment.tzinfo or tz).timestamp()
    except ValueError:
        raise JobError(f"{text!r} is not a schedule. {FORMS}") from None
    if abs(at - now) > FURTHEST:
        raise JobError(f"{text!r} is more than 50 years away.")
    return Schedule("once", zone, at)


def time_zone(name: str) -> tzinfo:
    if fault := times.fault(name):
        raise JobError(fault)
    return times.zone(name)


def _span(text: str) -> int | None:
    parts = _SPAN.findall(text)
    if not parts or _SPAN.sub("", text) or any(unit not in SECONDS for _, unit in parts):
        return None
    seconds = round(sum(float(number) * SECONDS[unit] for number, unit in parts))
    if seconds > FURTHEST:
        raise JobError(f"{text!r} is more than 50 years.")
    return seconds


def _cron(fields: list[str], zone: str, now: float) -> Schedule:
    schedule = Schedule("cron", zone, expression=" ".join(fields))
    if len(fields) > 5:
        raise _not_cron(schedule.expression, "Too many fields")
    if schedule.after(now) is None:
        raise _not_cron(schedule.expression, "No date matches it")
    return schedule


def _not_cron(expression: str, why: str) -> JobError:
    return JobError(
        f"{expression!r} is not a cron expression: {why}. "
        "Give five fields: minute, hour, day of month, month, day of week."
    )
