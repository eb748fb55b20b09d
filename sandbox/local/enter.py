"""Enter the sandbox and become a program, for children that another library starts."""

import os
import sys
from collections.abc import Sequence

import msgspec

from sandbox.base.folders import INSTALLATION
from sandbox.base.view import View
from sandbox.local.confinement import Mechanism

_START = "import sys; sys.path.insert(0, sys.argv[1]); from sandbox.local.enter import main; main()"


def command(mechanism: Mechanism, view: View, directory: str, argv: Sequence[str]) -> list[str]:
    plan = msgspec.json.encode((mechanism, view, directory)).decode()
    # -I keeps the workspace and the environment from choosing what is imported out here.
    return [sys.executable, "-I", "-c", _START, INSTALLATION, plan, *argv]


def main() -> None:
    mechanism, view, directory = msgspec.json.decode(sys.argv[2], type=tuple[Mechanism, View, str])
    entrance = mechanism.enter(view, sys.argv[3:], directory, lasting=True)
    if os.getpgrp() != os.getpid():
        os.setsid()
    os.chdir(entrance.directory)
    entrance.restrict()
    os.execvp(entrance.argv[0], list(entrance.argv))
