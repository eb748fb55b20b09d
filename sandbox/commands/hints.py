"""Telling the model when the sandbox is what stood in its way."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from approvals.actions import Network, Site
from sandbox.base.folders import CREDENTIAL_STORES, within
from sandbox.home.plan import belongs_to_tools

_ALWAYS = re.compile(r"Read-only file system|no new privileges|\bEROFS\b")
_ON_FAILURE = re.compile(
    r"Permission denied|Operation not permitted|\bE(ACCES|PERM)\b|Device or resource busy"
    r"|connect to the Docker daemon|Failed to connect to (\w+ scope )?bus|booted with systemd"
    r"|Host key verification failed|No such process|must be (run as )?root|^(sudo|bwrap): "
    r"|unable to create temporary object directory",
    re.I | re.M,
)
_OFFLINE = re.compile(
    r"Network is unreachable|resolve host|name resolution|Connection refused|Couldn't connect"
    r"|\bE(NETUNREACH|AI_AGAIN|NOTFOUND)\b",
    re.I,
)
_NOT_TCP = re.compile(
    r"Network is unreachable|\bENETUNREACH\b|^ping:|\bsend(to|msg)\b.*\s*.*not permitted", re.M
)
_SIGN_IN = re.compile(
    r"\bE(401|403|NEEDAUTH)\b|\b40[13] (Unauthorized|Forbidden|Client Error)|status code:? 40[13]"
    r"|Authentication failed|could not read Username|no token found",
    re.I,
)
_REFUSED = re.compile(r"Operation not permitted|\bEPERM\b", re.I)
_OF_SOCKETS = re.compile(r"socket|\.sock\b|\blisten\b", re.I)
_NO_TERMINAL = re.compile(r"out of pty devices|/dev/ptmx|openpty|pseudo-?terminal", re.I)
_ASK = "If this is really needed, use the terminal tool with host: true, which asks for approval."
_ASK_FOR_NETWORK = _ASK.replace("host: true", "network: true")
_MAX_LOOKED_AT = 500  # Entries of the home. A command can make any number.


def home_hint(home: Path, began: float, status: int | None, output: str) -> str:
    """What came of the sandbox's having a home folder of its own."""
    stores = (f"{home}/{name}" for name in CREDENTIAL_STORES)
    if status and (_SIGN_IN.search(output) or any(path in output for path in stores)):
        return (
            "The sandbox is the likely cause: it hides credentials, and takes them out of "
            f"settings files such as ~/.npmrc. {_ASK}"
        )
    with suppress(OSError), os.scandir(home) as entries:
        for entry in islice(entries, _MAX_LOOKED_AT):
            ordinary = not (belongs_to_tools(entry.name) or entry.is_symlink())
            if ordinary and entry.stat().st_ctime > began:
                return (
                    f"New files in ~ went to the sandbox's own home, {home}, and not to the "
                    "user's. Put what the user should have in the workspace."
                )
    return ""


def sandbox_hint(site: Site, network: bool, status: int | None, output: str) -> str:
    if status and not network and _OFFLINE.search(output):
        cause = "has no network"
        if site.network is Network.CARD:
            return f"The sandbox is the likely cause: it {cause}. {_ASK_FOR_NETWORK}"
    elif status and site.network is Network.GATED and _NOT_TCP.search(output):
        cause = "reaches other hosts only by TCP, and IPv6 hosts only by name"
    elif status and _names_hidden_path(site, output):
        cause = "hides credentials, control sockets and other people's files"
    elif _ALWAYS.search(output) or (status and _ON_FAILURE.search(output)):
        cause = (
            f"can write only in {site.writable[0]} and $TMPDIR, and has no privileges, "
            "credentials or access to other processes"
        )
    else:
        return ""
    return f"The sandbox is the likely cause: it {cause}. {_ASK}"


def landlock_hint(status: int | None, output: str, *, sockets: bool) -> str:
    """What bubblewrap would have allowed. `sockets` is whether a command can make Unix sockets."""
    if status and not sockets and _REFUSED.search(output) and _OF_SOCKETS.search(output):
        return (
            "The sandbox is the likely cause: on this machine it allows no Unix socket, not even "
            "a command's own. Use TCP on 127.0.0.1, or for Python's multiprocessing a Pool with "
            f"the spawn method and no Manager. {_ASK}"
        )
    if status and _NO_TERMINAL.search(output):
        return f"The sandbox is the likely cause: on this machine it has no terminals. {_ASK}"
    return ""


def _names_hidden_path(site: Site, output: str) -> bool:
    """A person's own folders lie inside a hidden one, and any traceback names them."""
    for path in (*site.writable, *site.readable):
        if within(path, site.hidden):
            output = output.replace(path, "")
    return any(f"{path}/" in output or f"{path}:" in output for path in site.hidden)


def host_hint(status: int | None, output: str) -> str:
    if status and "/tmp/" in output and "No such file" in output:
        return "The host has its own /tmp. Hand files to it through the workspace."
    return ""
