"""Upgrading gatehouse from where it was installed. It is never fetched from an index by name."""

import json
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from core import extras, installer
from core.errors import GatehouseError

_NAME_IT = "Name a folder, wheel or git URL: gatehouse update --from SOURCE"


class Source(NamedTuple):
    url: str
    editable: bool = False

    @property
    def path(self) -> Path | None:
        parts = urlsplit(self.url)
        return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def find(given: str | None) -> Source:
    """The given place, else the one that the installer recorded (PEP 610)."""
    if given is None:
        source = _recorded()
    else:
        source = Source(given if "://" in given else Path(given).expanduser().resolve().as_uri())
    if source.path and not source.path.exists():
        raise GatehouseError(f"{source.path} does not exist. {_NAME_IT}")
    return source


def _recorded() -> Source:
    own = next(iter(metadata.distributions(name=installer.DISTRIBUTION)), None)
    if not (text := own and own.read_text("direct_url.json")):
        raise GatehouseError(f"There is no record of where gatehouse came from. {_NAME_IT}")
    record = json.loads(text)
    url = record["url"]
    if vcs := record.get("vcs_info"):
        revision = vcs.get("requested_revision")
        url = f"{vcs['vcs']}+{url}" + (f"@{revision}" if revision else "")
    if folder := record.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return Source(url, record.get("dir_info", {}).get("editable", False))


async def upgrade(source: Source) -> str:
    """Keeps the optional parts that are installed. Returns what the new program calls itself."""
    parts = ",".join(name for name in extras.EXTRAS if not extras.missing(name))
    parts = f"[{parts}]" if parts else ""
    pins = []
    if folder := source.path:
        await _pull(folder)
        if (tested := folder / "requirements/run.txt").is_file():
            pins = tested.read_text(encoding="utf-8").splitlines()
    if source.editable:
        target = ["--editable", f"{source.path}{parts}"]
    else:
        url = source.url.replace("+file:///", "+file://localhost/")  # An older pip needs a host.
        target = [f"{installer.DISTRIBUTION}{parts} @ {url}"]
    await installer.install(["--upgrade", *target], pins)
    # New code under an unchanged version number would be skipped otherwise.
    await installer.install(["--force-reinstall", "--no-deps", *target])
    return await installer.run([sys.executable, "-I", "-m", "gatehouse", "--version"])


async def _pull(folder: Path) -> None:
    """Bring a checkout up to date, if its branch follows another."""
    if (folder / ".git").exists():
        git = ["git", "-C", str(folder)]
        status = await installer.run([*git, "status", "--porcelain=2", "--branch", "-uno"])
        if "# branch.upstream " in status:
            await installer.run([*git, "pull", "--ff-only", "--no-rebase", "--quiet"])
