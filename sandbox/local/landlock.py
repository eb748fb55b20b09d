"""Turning a view into a Landlock ruleset. Linux only."""

import ctypes
import errno
import os
from collections.abc import Iterator
from contextlib import suppress

from landlockpy import AccessFS, AccessNet, Ruleset, Scope
from landlockpy.flags import fs_for_abi, net_for_abi, scope_for_abi

from sandbox.base.folders import within
from sandbox.base.view import Access, View, entries

_READ_FILE = AccessFS.READ_FILE | AccessFS.EXECUTE
_READ = _READ_FILE | AccessFS.READ_DIR
_WRITE = ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK | AccessFS.IOCTL_DEV)
_OF_FILES = _READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.RESOLVE_UNIX
_DEVICES = ("null", "zero", "full", "random", "urandom")
_CAPABILITY_VERSION_3 = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def socket_scope() -> Ruleset:
    """For bubblewrap, which leaves abstract sockets in reach while the network is shared."""
    return Ruleset(
        handled_fs=AccessFS.NONE, handled_net=AccessNet.NONE, scoped=Scope.ABSTRACT_UNIX_SOCKET
    )


def ruleset(view: View, abi: int) -> Ruleset:
    """With the controls of that version of Landlock."""
    rules = Ruleset(
        handled_fs=fs_for_abi(abi),
        handled_net=AccessNet.NONE if view.network else net_for_abi(abi),
        scoped=scope_for_abi(abi),
    )
    for path, access in _grants(view):
        with suppress(OSError):  # Then it stays out of reach.
            _allow(rules, view, path, access)
    for name in _DEVICES:
        with suppress(OSError):
            rules.allow_path(f"/dev/{name}", _OF_FILES)
    with suppress(OSError):  # Semaphores, which Python's multiprocessing needs.
        rules.allow_path("/dev/shm", _WRITE & ~(AccessFS.READ_DIR | AccessFS.RESOLVE_UNIX))
    rules.allow_path("/etc", AccessFS.READ_DIR)
    return rules


def drop_capabilities() -> None:
    """With no_new_privs set, not even root gets them back by running a program."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    if _libc.capset(header, (ctypes.c_uint32 * 6)()):
        raise OSError(ctypes.get_errno(), "cannot drop capabilities")


def _allow(rules: Ruleset, view: View, path: str, access: Access) -> None:
    """Without `stat`, which would wait for the server of a mount."""
    if access == Access.WRITE:
        of_folder, of_file = _WRITE, _OF_FILES
    else:  # A socket is reachable only if it is listed itself.
        of_folder = _READ
        of_file = _READ_FILE | AccessFS.RESOLVE_UNIX if path in view.rules else _READ_FILE
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    opened = f"/proc/self/fd/{descriptor}"
    try:
        if os.readlink(opened) == path:  # Otherwise a folder above has just become a link.
            rules.allow_path(opened, of_folder)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        rules.allow_path(opened, of_file)
    finally:
        os.close(descriptor)


def _grants(view: View) -> Iterator[tuple[str, Access]]:
    """A grant covers all beneath it, so a folder above a stricter rule is granted piecemeal."""
    rules = {**view.rules, "/dev": Access.HIDDEN}

    def split(path: str, access: Access, below: list[str]) -> Iterator[tuple[str, Access]]:
        if not below:
            yield path, access
            return
        if all(rules[rule] != Access.HIDDEN for rule in below):
            yield path, Access.READ
        for entry in entries(path):
            if entry.path not in rules and not entry.is_symlink():
                inside = [rule for rule in below if rule.startswith(f"{entry.path}/")]
                yield from split(entry.path, access, inside)

    for path, access in rules.items():
        if access != Access.HIDDEN:
            stricter = [rule for rule in rules if rules[rule] < access and within(rule, [path])]
            yield from split(path, access, stricter)
