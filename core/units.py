"""Turning `30m` or `2GB` into the bare number that a setting or an option wants."""

import re

SECONDS = {
    name: seconds
    for seconds, names in {
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_TIMES = SECONDS | {"ms": 0.001, "mo": 30 * 86400, "y": 365 * 86400}
_TIMES |= {"month": _TIMES["mo"], "months": _TIMES["mo"], "year": _TIMES["y"], "years": _TIMES["y"]}
_SIZES = {"b": 1.0, "bytes": 1.0} | {
    letter + ending: 1024.0**power
    for power, letter in enumerate("kmgt", 1)
    for ending in ("", "b", "i", "ib")
}
#: A unit -> what people write after such a number, and the unit's own size on that scale.
_SCALES: dict[str, tuple[dict[str, float], float]] = {
    "seconds": (_TIMES, 1),
    "days": (_TIMES, 86400),
    "bytes": (_SIZES, 1),
    "megabytes": (_SIZES, 2**20),
    "tokens": ({"k": 1e3, "m": 1e6, "b": 1e9, "tokens": 1}, 1),
    "cores": ({"m": 0.001, "core": 1, "cores": 1, "cpu": 1, "cpus": 1}, 1),
}
_PART = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([a-z]+) ?")
#: By how a key's name ends.
_OF_KEYS = {
    "seconds": ("timeout", "_seconds", "_idle", "stale_after", "poll_interval"),
    "days": ("_days",),
    "bytes": ("_bytes",),
    "megabytes": ("_mb", "container_memory", "container_disk"),
    "tokens": ("_tokens", "context_length"),
    "cores": ("container_cpu",),
}


def of_key(name: str) -> str:
    """Empty for a number that only counts things."""
    return next((unit for unit, endings in _OF_KEYS.items() if name.endswith(endings)), "")


def bare(text: str, unit: str) -> str:
    """`1h30m` in seconds is `5400`. Empty if the text is no amount of that kind."""
    scale, own = _SCALES.get(unit, ({}, 1))
    text = text.strip().lower()
    parts = _PART.findall(text[:100])
    if not parts or len(text) > 100 or _PART.sub("", text) or any(w not in scale for _, w in parts):
        return ""
    amount = sum(float(number) * scale[word] for number, word in parts) / own
    return f"{amount:.6f}".rstrip("0").rstrip(".")


def advice(text: str, unit: str) -> str:
    """A sentence to follow a refusal, with a space before it; or nothing."""
    number = bare(text, unit)
    return number and f" For {text.strip()}, write {number}."
