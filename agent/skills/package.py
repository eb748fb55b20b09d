"""Fetching a skill into memory, so that what is scanned is what is installed."""

import os
import posixpath
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from agent.skills.manifest import MANIFEST, Manifest, SkillError, parse
from core.home import Home

MAX_FILES = 500
MAX_BYTES = 20 * 2**20
#: Of a whole archive or repository, which may hold many skills.
MAX_SOURCE_FILES, MAX_SOURCE_BYTES = 20_000, 500 * 2**20
CLONE_SECONDS = 120
_GIT_URL = re.compile(r"(?:https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_LITTER = {".git", "__MACOSX", ".DS_Store", "__pycache__"}


class _Member(NamedTuple):
    name: str
    mode: int
    size: int
    open: Callable[[], IO[bytes] | None]


@dataclass(frozen=True)
class Package:
    manifest: Manifest
    files: dict[str, bytes]
    executable: frozenset[str]

    def install(self, home: Home, folder: Path) -> None:
        """It appears whole or not at all, in place of any that is there."""
        home.create()
        home.skills.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=home.skills) as draft:
            for name, data in self.files.items():
                path = Path(draft, "new", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)
                path.chmod(0o755 if name in self.executable else 0o644)
            if os.path.lexists(folder):
                folder.rename(Path(draft, "old"))
            Path(draft, "new").rename(folder)


def fetch(source: str, inner: str = "") -> Package:
    """From a folder, a zip or tar archive, or a git URL. `inner` picks one of several skills."""
    path = Path(os.path.realpath(os.path.expanduser(source)))
    name = re.sub(r"(?:\.tar)?\.(?:git|zip|tar|t?gz|bz2|xz|skill)$", "", path.name)
    try:
        if _GIT_URL.match(source):
            with tempfile.TemporaryDirectory() as clone:
                _clone(source, clone)
                return _gather(_in_folder(Path(clone)), inner, name)
        if path.name == MANIFEST:
            path, name = path.parent, path.parent.name
        if path.is_dir():
            return _gather(_in_folder(path), inner, name)
        if not path.is_file():
            raise SkillError(f"{source} is not a folder, an archive or a git URL.")
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                return _gather(_in_tar(tar), inner, name)
        with zipfile.ZipFile(path) as archive:
            return _gather(_in_zip(archive), inner, name)
    except (OSError, EOFError, RuntimeError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as e:
        raise SkillError(f"{source} cannot be read as a folder, zip or tar archive: {e}") from e


def _clone(url: str, folder: str) -> None:
    if not (git := shutil.which("git")):
        raise SkillError("Install git, or give a folder or an archive.")
    words = [git, "-c", "core.hooksPath=/dev/null", "clone", "-q", "--depth=1", "--", url, folder]
    try:
        done = subprocess.run(words, capture_output=True, timeout=CLONE_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise SkillError(f"git took more than {CLONE_SECONDS} s. Clone it yourself.") from None
    if done.returncode:
        raise SkillError(f"git could not clone it: {done.stderr.decode(errors='replace')[-300:]}")


def _in_folder(root: Path) -> Iterator[_Member]:
    for folder, folders, files in os.walk(root):
        folders[:] = set(folders) - _LITTER
        for path in (Path(folder, name) for name in (*folders, *files)):
            about = path.lstat()
            name = str(path.relative_to(root))
            yield _Member(name, about.st_mode, about.st_size, partial(_open, path))


def _open(path: Path) -> IO[bytes]:
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


def _in_tar(tar: tarfile.TarFile) -> Iterator[_Member]:
    for each in tar:
        kind = stat.S_IFREG if each.isreg() else stat.S_IFDIR if each.isdir() else stat.S_IFLNK
        yield _Member(
            each.name, kind | each.mode & 0o777, each.size, partial(tar.extractfile, each)
        )


def _in_zip(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for each in archive.infolist():
        name, mode = each.filename.replace("\\", "/"), each.external_attr >> 16
        kind = stat.S_IFDIR if name.endswith("/") else stat.S_IFMT(mode) or stat.S_IFREG
        yield _Member(name, kind | mode & 0o777, each.file_size, partial(archive.open, each))


def _gather(members: Iterable[_Member], inner: str, source_name: str) -> Package:
    found, total = {}, 0
    for count, member in enumerate(members, 1):
        total += member.size
        if count > MAX_SOURCE_FILES or total > MAX_SOURCE_BYTES:
            raise SkillError("The source is too large. Give the skill's own folder.")
        parts = member.name.split("/")
        if member.name.startswith("/") or ".." in parts:
            raise SkillError(f"{member.name!r} would land outside the skill. Not installed.")
        if not (stat.S_ISDIR(member.mode) or _LITTER & set(parts) or parts[-1].startswith("._")):
            found[posixpath.normpath(member.name)] = member
    top = _choose([name.removesuffix(MANIFEST) for name in found if _is_manifest(name)], inner)
    chosen = {name[len(top) :]: each for name, each in found.items() if name.startswith(top)}
    if len(chosen) > MAX_FILES or sum(each.size for each in chosen.values()) > MAX_BYTES:
        raise SkillError(f"A skill may have {MAX_FILES} files and {MAX_BYTES >> 20} MiB in all.")
    files = {}
    for name, member in chosen.items():
        if not (stat.S_ISREG(member.mode) and (file := member.open())):
            raise SkillError(f"{name!r} is a link or a device. A skill holds only plain files.")
        with file:
            files[name] = file.read(member.size)
    manifest = parse(files[MANIFEST], posixpath.basename(top.rstrip("/")) or source_name)
    return Package(manifest, files, frozenset(n for n in files if chosen[n].mode & 0o100))


def _is_manifest(name: str) -> bool:
    return posixpath.basename(name) == MANIFEST


def _choose(folders: list[str], inner: str) -> str:
    wanted = f"/{posixpath.normpath(inner).strip('/')}/" if inner else "/"
    fitting = sorted(folder for folder in folders if f"/{folder}".endswith(wanted))
    if not fitting:
        raise SkillError(f"There is no {MANIFEST} in {inner or 'it'}.")
    if not all(folder.startswith(fitting[0]) for folder in fitting):
        listed = ", ".join(repr(folder.rstrip("/")) for folder in fitting[:30])
        raise SkillError(f"It holds {len(fitting)} skills. Choose one with --path: {listed}")
    return fitting[0]
