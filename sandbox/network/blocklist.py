"""`security.website_blocklist`: the operator's domains, and those in shared files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from core.config import blocklist_files
from core.config.security import WebsiteBlocklist
from core.hosts import as_address, canonical, destination
from core.textfiles import TextError

_SITE = re.compile(
    r"(?:[a-z*]+://)?(?:\[(?P<address>[^]]+)\]|\.?(?P<name>[^/:]+))(?::[0-9]+)?(?:/.*)?", re.I
)


@dataclass
class Blocklist:
    domains: set[str] = field(default_factory=set)  # Each with its subdomains.
    parents: set[str] = field(default_factory=set)  # From `*.name`: the subdomains alone.
    globs: list[str] = field(default_factory=list)
    networks: list[IPv4Network | IPv6Network] = field(default_factory=list)

    def holds(self, host: str) -> bool:
        """`host` is canonical."""
        if address := as_address(host):
            address = destination(address)
            if str(address) in self.domains or any(address in each for each in self.networks):
                return True
        labels = host.split(".")
        above = [".".join(labels[start:]) for start in range(1, len(labels))]
        return (
            not self.domains.isdisjoint([host, *above])
            or not self.parents.isdisjoint(above)
            or any(fnmatchcase(host, glob) for glob in self.globs)
        )

    def add(self, entry: str) -> None:
        if as_address(entry.partition("/")[0]) and re.search(r"/[0-9]+$", entry):
            self.networks.append(ip_network(entry, strict=False))
            return
        site = _SITE.fullmatch(entry)
        name = (site["address"] or site["name"]) if site else entry
        if "*" not in name:
            host = canonical(name)
            self.domains.add(host.removeprefix("www.") if host.count(".") > 1 else host)
        elif name.startswith("*.") and "*" not in name[2:]:
            self.parents.add(canonical(name[2:]))
        elif re.fullmatch(r"[\w*.-]+", name, re.ASCII):
            self.globs.append(name.lower().removesuffix("."))
        else:
            raise ValueError(entry)


def load(settings: WebsiteBlocklist, home: Path) -> Blocklist:
    """Reads files, unless they are unchanged. Raises `OSError` or `TextError`."""
    files = []
    for path in blocklist_files.paths(settings, home):
        found = path.stat()
        files.append((path, (found.st_ino, found.st_size, found.st_ctime_ns)))
    return _load(settings.domains, tuple(files))


@lru_cache(maxsize=1)
def _load(domains: tuple[str, ...], files: tuple[tuple[Path, object], ...]) -> Blocklist:
    blocklist = Blocklist()
    sources = [("security.website_blocklist.domains", "\n".join(domains))]
    sources += [(str(path), blocklist_files.read(path)) for path, _ in files]
    for source, text in sources:
        for number, line in enumerate(text.split("\n"), 1):
            for entry in _entries(line):
                try:
                    blocklist.add(entry)
                except ValueError:
                    problem = f"{entry[:80]!r} is not a domain. Correct or remove it."
                    raise TextError(f"{source}:{number}: {problem}") from None
    return blocklist


def _entries(line: str) -> Iterator[str]:
    for part in line.partition("#")[0].split(","):
        words = [word.strip("\"'") for word in part.split()]
        in_hosts_form = len(words) > 1 and as_address(words[0]) and not as_address(words[1])
        yield from filter(None, words[1:] if in_hosts_form else words)
