"""Releases of Python packages that are known to have been poisoned.

Every command looks for them, so this module imports next to nothing until it finds one.
"""

import os
import sys
from collections.abc import Collection
from typing import NamedTuple

from core.errors import ConfigError
from core.home import Home


class Advisory(NamedTuple):
    id: str  # Acknowledgements name it, so it never changes.
    package: str  # In lower case, with underscores, as in the name of its metadata folder.
    versions: tuple[str, ...]
    harm: str
    url: str

    def steps(self, version: str) -> tuple[str, ...]:
        return (
            f"Remove {self.package} {version}: delete {sys.prefix} and install gatehouse afresh."
            if sys.prefix != sys.base_prefix
            else f"Remove it: {sys.executable} -m pip uninstall {self.package}",
            "Replace every token in .env, and this user's SSH keys and cloud credentials.",
            f"Look for its traces, as described at {self.url}",
            f"To dismiss this notice: gatehouse doctor --ack {self.id}",
        )


#: Entries stay for good: a private mirror may still serve a release that PyPI has removed.
CATALOGUE = (
    Advisory(
        "shai-hulud-2026-05",
        "mistralai",
        ("2.4.6",),
        "carries a worm that steals credentials",
        "https://socket.dev/blog/mini-shai-hulud-worm-pypi",
    ),
    Advisory(
        "litellm-2026-03",
        "litellm",
        ("1.82.7", "1.82.8"),
        "steals credentials, in 1.82.8 whenever Python starts",
        "https://github.com/BerriAI/litellm/issues/24518",
    ),
    Advisory(
        "ultralytics-2024-12",
        "ultralytics",
        ("8.3.41", "8.3.42", "8.3.45", "8.3.46"),
        "runs a cryptocurrency miner",
        "https://safetycli.com/research/supply-chain-attack-ultralytics-ai",
    ),
)


class Match(NamedTuple):
    advisory: Advisory
    version: str

    def __str__(self) -> str:
        return f"{self.advisory.package} {self.version} is installed, and {self.advisory.harm}"


def matches(acknowledged: Collection[str] = ()) -> list[Match]:
    folders = [name.lower() for entry in sys.path for name in _listing(entry)]
    return [
        Match(advisory, version)
        for advisory in CATALOGUE
        if advisory.id not in acknowledged and any(n.startswith(advisory.package) for n in folders)
        for version in _versions(advisory.package)
        if version in advisory.versions
    ]


def notice(found: list[Match]) -> str:
    """One line, or nothing."""
    names = ", ".join(f"{each.advisory.package} {each.version}" for each in found)
    return names and f"⚠ Compromised package installed: {names}. Run `gatehouse doctor`."


def banner(home: Home) -> str:
    """The notice for whatever this home has not acknowledged."""
    if not (found := matches()):
        return ""
    from core.config.source import load

    try:
        return notice(matches(load(home).security.acked_advisories))
    except ConfigError:
        return notice(found)


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder or ".")
    except OSError:
        return []


def _versions(package: str) -> list[str]:
    from importlib.metadata import distributions

    return sorted({each.version or "" for each in distributions(name=package)})
