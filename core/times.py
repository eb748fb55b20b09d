"""Moments as people read them: on the clock that the `timezone` setting names."""

import os
import time
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

_NO_ZONE = (ZoneInfoNotFoundError, ValueError, OSError)


def shown(at: float, zone_name: str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return moment(at, zone_name).strftime(form)


def clock(at: float, zone_name: str) -> str:
    """With its date, unless that is today's."""
    then = moment(at, zone_name)
    today = then.date() == datetime.fromtimestamp(time.time(), then.tzinfo).date()
    return then.strftime("%H:%M:%S %Z" if today else "%d %b %H:%M %Z")


def moment(at: float, zone_name: str) -> datetime:
    return datetime.fromtimestamp(at, zone(zone_name))


def zone(name: str) -> tzinfo:
    """The machine's for a name that is empty or wrong. `fault` tells of a wrong one."""
    return named(name) or _machine_zone()


def named(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except _NO_ZONE:
        return None


def fault(name: str) -> str:
    if not name or named(name):
        return ""
    meant = nearest(name)
    fix = f"Did you mean `{meant}`?" if meant else "Use a name such as Europe/Berlin or UTC."
    return f"{name[:80]!r} is not a time zone. {fix}"


def nearest(name: str) -> str | None:
    """A city alone is enough."""
    from core.config.spelling import closest

    zones = sorted(available_timezones())
    cities = {each.rpartition("/")[2]: each for each in zones}
    return closest(name, zones) or cities.get(closest(name.rpartition("/")[2], cities) or "")


def _machine_zone() -> tzinfo:
    """With its rules, which `datetime.astimezone` would reduce to today's offset."""
    name = os.environ.get("TZ", "").removeprefix(":") or "/etc/localtime"
    try:
        if not name.startswith("/"):
            return ZoneInfo(name)
        with open(name, "rb") as file:
            return ZoneInfo.from_file(file)
    except _NO_ZONE:
        return datetime.now().astimezone().tzinfo or UTC
