"""System call filters, for what bubblewrap's mounts or an old Landlock leave open. Linux only."""

import errno
import os
import socket
from collections.abc import Iterable, Iterator

import seccompy
from seccompy import ArgCmp, CmpOp, Filter

_INT = 0xFFFFFFFF  # The kernel ignores the upper half of an `int` argument, so we must too.
_SOCKET_TYPE = 0xF  # Without SOCK_CLOEXEC and SOCK_NONBLOCK.
_X32 = 0x40000000


def equals(index: int, value: int, mask: int = _INT) -> ArgCmp:
    return ArgCmp(index, CmpOp.MASKED_EQ, value, mask)


def available() -> bool:
    """False on a processor that the binding does not know, or a kernel without seccomp."""
    try:
        seccompy.arch()
        return seccompy.supported()
    except (OSError, seccompy.UnsupportedError):
        return False


def numbers(call: str) -> Iterator[int]:
    """Each number of a system call. A 32-bit program is ended whatever it calls."""
    if seccompy.arch() == "x86_64":
        # x32 programs pass for this architecture, with one more bit set.
        yield from (seccompy.syscall_nr(call), seccompy.syscall_nr(call) | _X32)
    elif call != "open":  # Newer architectures have only `openat`.
        yield seccompy.syscall_nr(call)


def refuse(rules: Filter, call: str, *when: ArgCmp, error: int = errno.EPERM) -> None:
    for number in numbers(call):
        rules.errno(number, error, args=when)


def closing(
    *,
    unix_sockets: bool = False,
    families: Iterable[int] = (),
    truncation: bool = False,
    others_limits: bool = False,
) -> Filter:
    """A filter that refuses what is named. `families` are further kinds of socket."""
    rules = Filter()
    # io_uring does all of this without the calls below. Its users fall back on ENOSYS.
    for call in ("io_uring_setup", "io_uring_enter", "io_uring_register"):
        refuse(rules, call, error=errno.ENOSYS)
    if unix_sockets:
        refuse(rules, "socket", equals(0, socket.AF_UNIX))
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):  # These pairs can still send to a path.
            refuse(rules, "socketpair", equals(1, kind, _SOCKET_TYPE))
    for family in families:
        refuse(rules, "socket", equals(0, family))
    if others_limits:  # A limit on its processor time would end the gateway, as a signal does.
        refuse(rules, "prlimit64", ArgCmp(0, CmpOp.NE, 0), ArgCmp(2, CmpOp.NE, 0))
    if truncation:
        _refuse_truncation(rules)
    return rules


def _refuse_truncation(rules: Filter) -> None:
    """Every way to empty a file without opening it for writing, which Landlock does check."""
    refuse(rules, "truncate")
    refuse(rules, "openat2", error=errno.ENOSYS)  # Its flags are out of a filter's sight.
    for call, flags in (("open", 1), ("openat", 2)):
        for mode in (os.O_RDONLY, os.O_ACCMODE):
            refuse(rules, call, equals(flags, os.O_TRUNC | mode, os.O_TRUNC | os.O_ACCMODE))
