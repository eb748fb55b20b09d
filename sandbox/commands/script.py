"""The shell around each command, which reports where it starts and ends so that `cd` lasts."""

import posixpath
import re
import secrets
import shlex

from core.errors import GatehouseError

MAX_COMMAND_BYTES = 100_000  # Linux allows 128 KiB in one argument.
MAX_PATH_BYTES = 4096

#: A container may have only `sh`.
_ANY_SHELL = (
    'command -v bash >/dev/null && exec bash --norc -c "$0" bash "$1"; exec sh -c "$0" sh "$1"'
)
_ANY_PYTHON = 'exec "$(command -v python3 || command -v python || echo python3)" -u -c "$1"'


class InvalidAction(GatehouseError):
    """The command or path cannot be handed to a backend."""


def check_text(text: str) -> None:
    if re.search(r"[\0\ud800-\udfff]", text):
        raise InvalidAction("The command holds a NUL or a broken character.")
    if len(text.encode()) > MAX_COMMAND_BYTES:
        raise InvalidAction(f"The command is over {MAX_COMMAND_BYTES:,} bytes. Put it in a file.")


def is_plain_path(path: str) -> bool:
    odd = re.search(r"[\0-\x1f\x7f-\x9f\ud800-\udfff]", path)
    return path.startswith("/") and not odd and len(path.encode()) <= MAX_PATH_BYTES


def check_path(path: str) -> None:
    if not is_plain_path(path):
        raise InvalidAction(
            f"{path[:200]!r} cannot be used: a path must be absolute, free of control characters "
            f"and at most {MAX_PATH_BYTES} bytes."
        )


def absolute(path: str, directory: str, user_home: str) -> str:
    """A checked path on the backend, from one that may be relative or start with `~`."""
    if path == "~" or path.startswith("~/"):
        path = user_home + path[1:]
    path = "/" + posixpath.normpath(posixpath.join(directory, path)).lstrip("/")
    check_path(path)
    return path


def python_argv(code: str) -> tuple[str, ...]:
    return ("sh", "-c", _ANY_PYTHON, "sh", code)


class Script:
    """One command's arguments, and the filter that takes its reports out of the output."""

    def __init__(self) -> None:
        self.directories: list[str] = []  # The first reported, and the latest.
        self._nonce = secrets.token_hex(8)
        self._mark = b"\x1e" + self._nonce.encode()
        self._held = b""

    @property
    def moved_to(self) -> str:
        """Where the command ended, if not where it began. The command can forge this."""
        moved = len(set(self.directories)) > 1 and is_plain_path(self.directories[-1])
        # In a folder that has been deleted, bash adds `/.` to its name.
        return "/" + posixpath.normpath(self.directories[-1]).lstrip("/") if moved else ""

    def argv(self, command: str, bash: str = "", tilde: str = "") -> tuple[str, ...]:
        """With `tilde`, that is HOME to bash itself, while what it starts keeps the one it got."""
        run = 'eval "$_run"'
        if bash and tilde:
            run = f'HOME={shlex.quote(tilde)} eval "export -n HOME; $_run"'
        script = f"_run=$1; shift; {self._reports()}; {run}"
        if bash:
            return (bash, "--norc", "-c", script, "bash", command)
        return ("sh", "-c", _ANY_SHELL, script, command)

    def _reports(self) -> str:
        # Descriptor 7 still reaches us after `exec >file`. The braces keep `set -x` quiet.
        report = rf'{{ cd -P . || :; printf "\036{self._nonce}%s\036" "$PWD" >&7; }} 2>/dev/null'
        return f"exec 7>&1; {report}; trap '{report}' EXIT"

    def strip(self, piece: bytes) -> bytes:
        """The piece without reports. An empty piece marks the end, and releases what was held."""
        text, *reports = (self._held + piece).split(self._mark)
        kept, self._held = [text], b""
        for number, report in enumerate(reports, 1):
            directory, closed, rest = report.partition(b"\x1e")
            if closed:
                self.directories[1:] = []
                self.directories.append(directory.decode(errors="surrogateescape"))
                kept.append(rest)
            elif piece and number == len(reports) and len(report) <= MAX_PATH_BYTES:
                self._held = self._mark + report
                return b"".join(kept)
            else:
                kept.append(report)
        start = kept[-1].rfind(b"\x1e")
        if piece and start >= 0 and self._mark.startswith(kept[-1][start:]):
            kept[-1], self._held = kept[-1][:start], kept[-1][start:]
        return b"".join(kept)
