"""Writes the folder of shims that a sandbox is shown."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from sandbox.base.folders import INSTALLATION
from sandbox.commands.helpers import PYTHON
from sandbox.relays.inside.shim import FORWARDED
from sandbox.relays.inside.wire import DOOR, SHIMS, VALUE

BIN = f"{SHIMS}/bin"  # First on a command's PATH.
BACK_GIT, BACK_SHELL = f"{SHIMS}/back-git", f"{SHIMS}/back-shell"  # On a relayed program's.
OBJECTS, HOOKS = f"{SHIMS}/objects", f"{SHIMS}/hooks"
OBJECTS_LINK = "/dev/gatehouse-objects"  # In git's second sandbox, it leads to the caller's.
PERL = "/usr/bin/perl"
_SENDMSG = {"x86_64": 46, "aarch64": 211}  # Perl has no name for this system call.
_INSIDE = Path(__file__).with_name("inside")
_HELPED = ("http", "https", "ssh")


def write(folder: Path, programs: Mapping[str, str]) -> None:
    """`programs` gives each name's real file. Blocks."""
    quick = _quick_start(folder)
    for name in programs.keys() - {"git"}:
        _script(
            folder / "bin" / name, f'{quick} {name} "$@"\n' if quick else _python("shim", "", name)
        )
    _script(folder / "back-git/git", _python("back", "git"))
    _script(folder / "back-shell/sh", _python("back", "sh"))
    if "git" in programs:
        _for_git(folder, programs["git"])


def _for_git(folder: Path, git: str) -> None:
    found = subprocess.run([git, "--exec-path"], env={}, capture_output=True, timeout=20)
    core = os.fsdecode(found.stdout).strip()
    values = {"git": git, "core": core, "helpers": f"{SHIMS}/git-core"}
    head = "".join(f"{name}={shlex.quote(value)}\n" for name, value in values.items())
    _script(folder / "bin/git", head + (_INSIDE / "git.sh").read_text())
    for scheme in _HELPED:
        _script(folder / f"git-core/git-remote-{scheme}", _python("git_helper", scheme))
    _script(folder / "hooks/pre-push", _python("ancestry"))
    for name in set(os.listdir(core)).difference(os.listdir(folder / "git-core")):
        (folder / "git-core" / name).symlink_to(f"{core}/{name}")
    # The caller's objects without their `info`. git would print each line of a file that
    # `info/alternates` is a link to, and would believe a forged commit graph.
    (folder / "objects").mkdir()
    for name in ("pack", *(f"{number:02x}" for number in range(256))):
        (folder / "objects" / name).symlink_to(f"{OBJECTS_LINK}/{name}")


def _quick_start(folder: Path) -> str:
    """The words that start quick.pl. None where it cannot run, and Python does it all."""
    sendmsg = _SENDMSG.get(os.uname().machine) if sys.maxsize > 2**32 else None
    if not (sendmsg and os.access(PERL, os.X_OK)):
        return ""
    forwarded = ", ".join(f"['{signal.Signals(each).name[3:]}', {each:d}]" for each in FORWARDED)
    python = ", ".join(f"pack('H*', '{os.fsencode(word).hex()}')" for word in _starting("shim"))
    head = (
        f"my ($sendmsg, $path, $value) = ({sendmsg}, '{DOOR}', {VALUE});\n"
        f"my @forwarded = ({forwarded});\nmy @python = ({python});\n"
    )
    (folder / "quick.pl").write_text(head + (_INSIDE / "quick.pl").read_text())
    return f"PERL_BADLANG=0 exec {PERL} -f -C0 {SHIMS}/quick.pl"


def _starting(module: str) -> list[str]:
    code = (
        f"import sys; sys.path.append({INSTALLATION!r}); "
        f"from sandbox.relays.inside.{module} import main; main()"
    )
    # -I keeps the workspace and the environment from choosing what is imported.
    return [PYTHON, "-I", "-S", "-c", code]


def _python(module: str, *words: str) -> str:
    return f'exec {shlex.join([*_starting(module), *words])} "$@"\n'


def _script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}")
    path.chmod(0o700)
