"""Stands in for a relayed program, and hands its arguments, directory and streams to the gateway.

It runs as the caller, so the gateway trusts nothing that it says. It uses the modules beneath
`os`, `signal` and `socket`, as importing those would double what a call costs.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import select
import sys

from sandbox.relays.inside import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

NOT_RUN = 126
MAX_DEPTH = 40  # Of a folder that is sent. A link may lead back up.
FORWARDED = (1, 2, 3, _signal.SIGUSR1, _signal.SIGUSR2, 14, 15, _signal.SIGWINCH)


class InPlace(Exception):
    """The call gets no login, and is to run in the caller's own sandbox."""


def main() -> None:
    """The first argument is empty, or says how far quick.pl has come with the call."""
    begun, argv = sys.argv.pop(1).split(), [encoded(word) for word in sys.argv[1:]]
    try:
        status, _ = _resume(*map(int, begun)) if begun else call(argv)
    except InPlace:
        become(argv, skipping=wire.SHIMS.encode())
    else:
        posix._exit(status)


def call(
    argv: "list[bytes]", stdout: int = 1, files: "dict[bytes, bytes] | None" = None
) -> "tuple[int, bytes]":
    """The exit status, and any data that the gateway returns. `files` stand in for real ones."""
    _open_streams()
    try:
        packet = wire.CALL + b"\0".join([posix.getcwdb(), *argv])
        if len(packet) > wire.MAX_PACKET:
            return complain(f"the arguments are over {wire.MAX_PACKET >> 10} KB; use a file"), b""
        door = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        door.connect(wire.DOOR)
        ours, theirs = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        wire.send(door, packet, (0, stdout, 2, theirs.fileno()))
        theirs.close()
        variables = (name + b"=" + value[: wire.VALUE] for name, value in posix.environ.items())
        wire.send(door, (wire.VARIABLES + b"\0".join(variables))[: wire.MAX_PACKET])
        return _converse(door, ours, files or {})
    except OSError as error:
        why = f"cannot be relayed from this sandbox ({error.strerror}); it needs the host"
        return complain(f"{argv[0].decode(errors='replace')} {why}"), b""


def _resume(door: int, back: int, started: int) -> "tuple[int, bytes]":
    for each in (door, back):
        posix.set_inheritable(each, False)
    return _converse(_socket.socket(fileno=door), _socket.socket(fileno=back), {}, bool(started))


def complain(text: str) -> int:
    posix.write(2, encoded(f"gatehouse: {text}\n"))
    return NOT_RUN


def encoded(text: str) -> bytes:
    return text.encode(sys.getfilesystemencoding(), "surrogateescape")


def become(argv: "list[bytes]", skipping: bytes = b"") -> None:
    """Turn into the program on the caller's PATH."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, which is inherited.
        _signal.signal(number, _signal.SIG_DFL)
    for folder in posix.environ.get(b"PATH", b"/usr/bin:/bin").split(b":"):
        path = (folder or b".") + b"/" + argv[0]
        if not (skipping and path.startswith(skipping)) and posix.access(path, posix.X_OK):
            posix.execv(path, argv)
    complain(f"{argv[0].decode(errors='replace')} is not on this command's PATH")
    posix._exit(127)


def _open_streams() -> None:
    """A closed one would be taken by the next socket."""
    while (spare := posix.open("/dev/null", posix.O_RDWR)) <= 2:
        posix.set_inheritable(spare, True)
    posix.close(spare)


def _converse(
    door: _socket.socket, back: _socket.socket, files: "dict[bytes, bytes]", started: bool = False
) -> "tuple[int, bytes]":
    watched, returned, caught = [door, back], b"", {_signal.SIGPIPE}

    def forward(number: int, _: object) -> None:
        caught.add(number)
        wire.send(door, wire.SIGNAL + bytes([number]))

    # Until the program runs, a signal ends this process, and that withdraws the call.
    heeded = [each for each in FORWARDED if _signal.getsignal(each) != _signal.SIG_IGN]
    for number in heeded:
        _signal.signal(number, forward if started else _signal.SIG_DFL)
    while True:
        if door not in select.select(watched, [], [])[0]:
            if not _run_for_program(back):
                watched.remove(back)
            continue
        try:
            packet = wire.receive(door)[0]
        except ConnectionResetError:  # It has left data unread, and its reason comes next.
            packet = wire.receive(door)[0]
        kind, rest = packet[:1], packet[1:]
        if kind == wire.WANT:
            _hand_over(door, rest, files)
        elif kind == wire.DATA:
            returned += rest
        elif kind == wire.STARTED:
            for number in heeded:
                _signal.signal(number, forward)
        elif kind == wire.IN_PLACE:
            if rest:
                complain(rest.decode())
            raise InPlace
        elif kind == wire.EXIT:
            if rest[1:]:
                complain(rest[1:].decode())
            if rest[0] - 128 in caught:  # A shell's loop stops only if its child died of it.
                _signal.signal(rest[0] - 128, _signal.SIG_DFL)
                posix.kill(posix.getpid(), rest[0] - 128)
            return rest[0], returned
        else:
            return complain("the gateway ended this call"), b""


def _hand_over(door: _socket.socket, path: bytes, files: "dict[bytes, bytes]") -> None:
    """This process opens them, so a link leads only to what the caller could read anyway."""
    try:
        if path in files:
            wire.send(door, wire.FILE + b"%d 0 " % 0o600)
            for start in range(0, len(files[path]), wire.PIECE):
                wire.send(door, wire.DATA + files[path][start : start + wire.PIECE])
        elif path:
            _send(door, posix.open(path, posix.O_RDONLY), (), _ignored_by_docker(path))
        else:
            _send(door, posix.dup(0), (), lambda _: False)
    except ConnectionError:  # The gateway has had enough, and its reason is waiting.
        return
    except OSError as error:
        wire.send(door, wire.END + bytes([error.errno or 5]))
    else:
        wire.send(door, wire.END)


def _send(
    door: _socket.socket, opened: int, below: "tuple[bytes, ...]", skip: "Callable[[str], object]"
) -> None:
    try:
        status, name = posix.fstat(opened), b"/".join(below)
        if status.st_mode >> 12 != 4:  # Not a folder.
            wire.send(door, wire.FILE + b"%d %d %b" % (status.st_mode, status.st_mtime, name))
            while piece := posix.read(opened, wire.PIECE):
                wire.send(door, wire.DATA + piece)
            return
        wire.send(door, wire.FOLDER + b"0 0 " + name)
        for entry in list(posix.scandir(opened)) if len(below) < MAX_DEPTH else ():
            path = f"{name.decode(errors='replace')}/{entry.name}".lstrip("/")
            if entry.name != ".git" and not skip(path) and (entry.is_file() or entry.is_dir()):
                inner = posix.open(entry.name, posix.O_RDONLY, dir_fd=opened)
                _send(door, inner, (*below, encoded(entry.name)), skip)
    finally:
        posix.close(opened)


def _ignored_by_docker(folder: bytes) -> "Callable[[str], object]":
    """Spares copying what a build would leave out. In doubt it is copied, and docker decides."""
    builds = sys.argv[1] in ("docker", "docker-compose", "podman")
    if not builds or not posix.access(folder + b"/.dockerignore", 4):
        return lambda _: False
    from fnmatch import fnmatchcase

    with open(folder + b"/.dockerignore", errors="replace") as file:
        lines = [line.strip().strip("/") for line in file if not line.startswith("#")]
    excepted = [line[1:].partition("*")[0] for line in lines if line.startswith("!")]

    def matches(path: str, line: str) -> bool:
        if line.startswith("**/") and "/" not in line[3:]:
            return fnmatchcase(path.rpartition("/")[2], line[3:])
        return path.count("/") == line.count("/") and fnmatchcase(path, line)

    return lambda path: (
        not ("Dockerfile" in path or path == ".dockerignore")
        and not any(each.startswith(path) or path.startswith(each) for each in excepted)
        and any(matches(path, line) for line in lines)
    )


def _run_for_program(back: _socket.socket) -> bool:
    """Run here what the relayed program starts, such as git, which obeys the workspace's files."""
    packet, descriptors = wire.receive(back)
    if packet and not posix.fork():
        try:
            if child := posix.fork():
                status = posix.waitstatus_to_exitcode(posix.waitpid(child, 0)[1])
                posix.write(descriptors[3], bytes([status if status >= 0 else 128 - status]))
            else:
                for number in range(3):
                    posix.dup2(descriptors[number], number)
                directory, *argv = packet.split(b"\0")
                posix.chdir(directory or b".")
                become(argv)
        finally:
            posix._exit(NOT_RUN)
    for each in descriptors:
        posix.close(each)
    return bool(packet)
