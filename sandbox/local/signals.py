"""Runs a program that can signal only its own processes, where Landlock cannot see to that.

A fixed filter would not do: a signal to any of the gateway's threads reaches the gateway, and
those come and go. So the kernel puts each call to this process, which stays above the program.
"""

import ctypes
import errno
import fcntl
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

import seccompy
from landlockpy import AccessFS, AccessNet, Ruleset
from seccompy import Filter, FilterFlag
from seccompy.notify import Listener, Notification, RespFlag

from sandbox.local.seccomp import equals, numbers, refuse

_START = "import sys; sys.path.insert(0, sys.argv[1]); import sandbox.local.signals as s; s.main()"
#: Which argument is the signal. The first is always the target.
_SENDERS = {"kill": 1, "tkill": 1, "tgkill": 2, "rt_sigqueueinfo": 1, "rt_tgsigqueueinfo": 2}
_HARMLESS = (0, signal.SIGURG)  # Go sends itself thousands of the second, which others ignore.
_X32_ONLY = (0x40000202, 0x4000020C, 0x40000218)  # Its own ioctl and two sigqueue calls.
_F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 15, 0x8901, 0x8902
_PR_SET_CHILD_SUBREAPER = 36


def command(installation: str, argv: Sequence[str]) -> list[str]:
    # -I keeps the workspace and the environment from choosing what is imported.
    return [sys.executable, "-I", "-c", _START, installation, *argv]


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans stay beneath us.
    listener = _filter().load()
    assert listener
    if not (child := os.fork()):
        listener.close()
        _become(sys.argv[2:])
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):  # `kill 0` reaches us too.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_answer, args=[listener], daemon=True).start()
    while (ended := os.wait())[0] != child:
        continue
    status = os.waitstatus_to_exitcode(ended[1])
    os._exit(status if status >= 0 else 128 - status)


def _filter() -> Filter:
    steady = FilterFlag.WAIT_KILLABLE_RECV  # Fewer calls are interrupted while they wait.
    steady = steady if seccompy.flag_supported(steady) else FilterFlag.NONE
    rules = Filter(flags=FilterFlag.NEW_LISTENER | steady)
    for call, position in _SENDERS.items():
        for number in numbers(call):
            for harmless in _HARMLESS:
                rules.allow(number, args=[equals(position, harmless)])
            rules.notify(number)
    # The owner of a descriptor is signalled when there is input.
    for number in numbers("fcntl"):
        rules.notify(number, args=[equals(1, fcntl.F_SETOWN)])
    # These name their target where a filter cannot see it.
    refuse(rules, "fcntl", equals(1, _F_SETOWN_EX))
    refuse(rules, "ioctl", equals(1, _FIOSETOWN))
    refuse(rules, "ioctl", equals(1, _SIOCSPGRP))
    refuse(rules, "pidfd_send_signal", error=errno.ENOSYS)
    for number in _X32_ONLY:
        rules.errno(number, errno.EPERM)
    return rules


def _become(argv: list[str]) -> None:
    # One more Landlock layer, however slight, keeps the program from tracing us or the supervisor.
    with Ruleset(
        handled_fs=AccessFS.MAKE_BLOCK | AccessFS.REFER, handled_net=AccessNet.NONE
    ) as own:
        own.allow_path("/", AccessFS.REFER)
        own.restrict()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and that is inherited.
        signal.signal(number, signal.SIG_DFL)
    os.execv(argv[0], argv)


def _answer(listener: Listener) -> None:
    while True:
        with suppress(OSError):  # The caller has ended meanwhile.
            call = listener.recv()
            error = _objection(call)
            listener.respond(
                call.id, error=error, flags=RespFlag(0 if error else RespFlag.CONTINUE)
            )


def _objection(call: Notification) -> int:
    """The error to answer with, or 0."""
    target = ctypes.c_int(call.args[2 if call.nr in numbers("fcntl") else 0]).value
    if target == 0:  # The caller's own group.
        return 0
    if target == -1:
        return errno.EPERM
    try:
        # A group lies within one session, and ours holds nobody else's processes.
        processes = [target] if target > 0 else list(_group(-target))
        if any(map(_is_ours, processes)):
            return 0
    except OSError:
        return errno.ESRCH
    return errno.EPERM if processes else errno.ESRCH


def _is_ours(process: int) -> bool:
    while process > 1:
        if (process := _parent_and_group(process)[0]) == os.getpid():
            return True
    return False


def _group(group: int) -> Iterator[int]:
    for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if _parent_and_group(process)[1] == group:
                yield process


def _parent_and_group(process: int) -> tuple[int, int]:
    with open(f"/proc/{process}/stat", "rb") as file:
        _, parent, group, *_ = file.read().rpartition(b")")[2].split()
    return int(parent), int(group)
