"""Copies of credential files and skills, kept level with the originals."""

import io
import os
import shutil
import stat
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sandbox.base.backend import BackendError

MAX_FILES = 5000
MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class Original:
    path: Path
    size: int
    changed: int
    mode: int


#: By their paths under the home.
Listing = dict[str, Original]


def list_files(mounts: Mapping[Path, str]) -> Listing:
    """Links are left out, since one in a skill could point at any secret."""
    found, total = {}, 0
    for path, name in _walk(mounts):
        try:
            about = path.lstat()
        except FileNotFoundError:
            continue
        if stat.S_ISREG(about.st_mode):
            mode = 0o555 if about.st_mode & 0o100 else 0o444
            found[name] = Original(path, about.st_size, about.st_ctime_ns, mode)
            total += about.st_size
        if len(found) > MAX_FILES or total > MAX_BYTES:
            raise BackendError(
                f"The loaded skills and credential files are over {MAX_FILES} files or "
                f"{MAX_BYTES >> 20} MiB. Start a new conversation and load fewer."
            )
    return found


def stage(folder: Path, old: Listing, new: Listing) -> None:
    """Update a folder that a container has mounted read-only."""
    for name in old.keys() - new.keys():
        (folder / name).unlink(missing_ok=True)
    for name, original in new.items():
        if old.get(name) != original:
            copy, draft = folder / name, folder.with_suffix(".draft")
            copy.parent.mkdir(parents=True, exist_ok=True)
            for parent in Path(name).parents:
                (folder / parent).chmod(0o755)  # The image's user may be anyone.
            shutil.copyfile(original.path, draft)
            draft.chmod(original.mode)
            draft.replace(copy)


def archive(listing: Listing) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, original in listing.items():
            data, entry = original.path.read_bytes(), tarfile.TarInfo(name)
            entry.size, entry.mode = len(data), original.mode
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


def _walk(mounts: Mapping[Path, str]) -> Iterator[tuple[Path, str]]:
    for top, name in mounts.items():
        yield top, name
        for folder, folders, files in os.walk(top):
            folders[:] = [inner for inner in folders if inner != ".git"]
            for path in (Path(folder, file) for file in files):
                yield path, f"{name}/{path.relative_to(top)}"
