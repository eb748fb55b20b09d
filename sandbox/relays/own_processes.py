"""A sandbox numbers its processes by itself, so to the machine's `ps` its `$!` is a stranger."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_NUMBERS = re.compile(r" (?:-?[a-zA-Z]*[pq] ?|--p?pid[= ])(\d{1,7}(?:,\d{1,7})*)(?= |$)")


def are_meant(argv: Sequence[str], shim: int) -> bool:
    """Whether `ps` is asked only about processes of the sandbox that `shim` runs in."""
    lists = _NUMBERS.findall(" ".join(argv))
    if not lists:
        return False
    inside = re.search(r"^NSpid:.*\t(\d+)$", _about(shim, "status"), re.M)

    def is_own(number: int) -> bool:
        if not (inside and 1 < number <= int(inside[1])):
            return False
        # One that has ended counts too, unless the machine has a program of that number.
        return os.path.exists(f"/proc/{shim}/root/proc/{number}") or not _about(number, "cmdline")

    return all(is_own(int(number)) for each in lists for number in each.split(","))


def _about(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""
