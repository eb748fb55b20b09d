"""A machine whose only sandbox is a bubblewrap that a test can break and mend."""

import os
import shlex

from sandbox.local import availability, confinement
from tests.sandbox.conftest import choose_mechanism
from tests.support import program


class Breakable:
    def __init__(self, folder, monkeypatch):
        choose_mechanism("bubblewrap", monkeypatch)
        self._program = folder / "bwrap"
        self._real = program("bwrap")
        self.mend()
        monkeypatch.setattr(confinement, "SYSTEM_PATH", str(folder))
        monkeypatch.setattr(confinement, "landlock_version", lambda: 0)
        monkeypatch.setattr(availability, "RECHECK_SECONDS", 0.05)

    def fail(self, error):
        self._become(f"echo {shlex.quote(error)} >&2; exit 1")

    def mend(self):
        self._become(f'exec {self._real} "$@"')

    def _become(self, script):
        new = self._program.with_suffix(".new")
        new.write_text(f"#!/bin/sh\n{script}\n")
        new.chmod(0o755)
        os.replace(new, self._program)
