"""The process's supply of file descriptors. Each socket, pipe and open file takes one."""

import errno
import os
import resource
from contextlib import ExitStack

WANTED = 65_536
_MOST_ON_MACOS = 10_240  # Its hard limit may be "unlimited", and it refuses more than this.
_SPARE = 8
_NONE_LEFT = (errno.EMFILE, errno.ENFILE)


def limit() -> int:
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return WANTED if soft == resource.RLIM_INFINITY else soft


def raise_limit() -> int:
    """Most shells and services start with 1,024. Returns the limit now in force."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = WANTED if hard == resource.RLIM_INFINITY else min(hard, WANTED)
    if limit() < most:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
        except (ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (max(limit(), min(most, _MOST_ON_MACOS)), hard)
            )
    return limit()


def shortage(error: BaseException | None = None) -> str:
    """The cause and the fix, if `error` came of having none, or next to none are left just now.

    Libraries disguise this as a failed look-up, a refused connection or a file that will not open.
    """
    while error and getattr(error, "errno", None) not in _NONE_LEFT:
        error = error.__cause__ or error.__context__
    return too_few(limit()) if error or not _has_spare() else ""


def too_few(allowed: int) -> str:
    return (
        f"The gateway has run out of open files (it may have {allowed:,}). Raise LimitNOFILE in "
        "its service, or `ulimit -n` in its shell, and restart it."
    )


def _has_spare() -> bool:
    try:
        with ExitStack() as opened:
            for _ in range(_SPARE):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        return error.errno not in _NONE_LEFT
    return True
