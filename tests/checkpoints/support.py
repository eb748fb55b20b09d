"""A workspace with a store beside it, and a view of a tree that shares no code with the engine."""

import os
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from sandbox.base.folders import INSTALLATION
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import Limits, Scope
from sandbox.checkpoints.spans import About, Hold, Work

MB = 2**20
LIMITS = Limits(200 * MB, 4 * MB, 86400)


def tree(root, *, times=False):
    """Path -> kind, mode, content, and the first name of the same inode."""
    found, first_names = {}, {}
    paths = [os.path.join(at, name) for at, dirs, files in os.walk(root) for name in dirs + files]
    for path in sorted(paths):
        status, name = os.lstat(path), os.path.relpath(path, root)
        content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        if stat.S_ISREG(status.st_mode):
            content = Path(path).read_bytes()
        found[name] = (oct(status.st_mode), content, first_names.setdefault(status.st_ino, name))
        if times:
            found[name] += (status.st_mtime_ns, status.st_ctime_ns)
    return found


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


class Place:
    def __init__(self, folder, limits=LIMITS, store=None):
        self.folder, self.root = Path(folder), Path(folder) / "work"
        self.store = Path(store or self.folder / "store")
        self.root.mkdir(parents=True, exist_ok=True)
        self.scope = Scope(str(self.root), (str(self.root),))
        self.engine = Engine(str(self.store), limits)

    @contextmanager
    def turn(self, key=None, work=Work.COMMAND, paths=()):
        about = About(key or os.urandom(4).hex(), "tester", "a request")
        hold = Hold(str(self.store), about, work, (str(self.root / path) for path in paths))
        try:
            self.engine.checkpoint(self.scope, begin=[hold.span])
            yield about.key
            self.engine.checkpoint(self.scope, end=[hold.span.id])
        finally:
            hold.release()

    def preview(self, which=None, path=""):
        return self.engine.preview(self.scope, which, path and str(self.root / path))

    def undo(self, which=None, path=""):
        return self.engine.roll_back(self.scope, self.preview(which, path).order, "tester")

    def details(self, which=None, mask=str):
        return self.engine.details(self.scope.workspace, which, "", mask)

    def numbers(self):
        return [each.turn.number for each in self.engine.history(self.scope.workspace, 100)]

    def size(self):
        return sum(path.stat().st_size for path in self.store.rglob("*") if path.is_file())

    def in_child(self, code, before=()):
        """Run code in another process, which has this place as `place`."""
        start = f"from tests.checkpoints.support import *\nplace = Place({str(self.folder)!r})\n"
        argv = [*before, sys.executable, "-c", start + code]
        return subprocess.run(argv, cwd=INSTALLATION, capture_output=True, text=True)


def die_at(count, events):
    """`kill -9` this process just before the `count`th of these audit events."""
    left = [count]

    def hook(event, _):
        if event in events:
            left[0] -= 1
            if not left[0]:
                os.kill(os.getpid(), 9)

    sys.addaudithook(hook)
