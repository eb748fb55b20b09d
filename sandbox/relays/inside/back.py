"""Stands in for git and sh in the second sandbox, and has the caller run them without the login."""

import _socket
import posix
import sys

from sandbox.relays.inside import wire
from sandbox.relays.inside.shim import NOT_RUN, complain, encoded

AWAY = "GATEHOUSE_AWAY"  # Set if the program is kept out of the caller's directory.
_FINDS_SETTINGS = (b"--git-dir", b"--git-common-dir", b"--absolute-git-dir", b"--git-path")


def main() -> None:
    posix._exit(_run(_without_helpers([encoded(word) for word in sys.argv[1:]])))


def _run(argv: "list[bytes]") -> int:
    away = AWAY.encode() in posix.environ
    if away and b"rev-parse" in argv and any(word in _FINDS_SETTINGS for word in argv):
        return 128  # As outside a repository, where glab finds no settings of the workspace.
    if any(map(_has_password, argv)):
        return complain("an address with a password in it is not handed to the sandbox")
    answer, theirs = posix.pipe()
    back = _socket.socket(fileno=int(posix.environ[wire.BACK.encode()]))
    wire.send(back, b"\0".join([b"" if away else posix.getcwdb(), *argv]), (0, 1, 2, theirs))
    posix.close(theirs)
    return (posix.read(answer, 1) or [NOT_RUN])[0]


def _without_helpers(argv: "list[bytes]") -> "list[bytes]":
    """gh names itself as git's credential helper. git's own relay does that work."""
    kept: list[bytes] = []
    for word in argv:
        if kept[-1:] == [b"-c"] and word.startswith(b"credential."):
            kept.pop()
        else:
            kept.append(word)
    return kept


def _has_password(word: bytes) -> bool:
    return b":" in word.partition(b"://")[2].partition(b"/")[0].rpartition(b"@")[0]
