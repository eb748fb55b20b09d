"""Telling the model when the sandbox is what stood in its way."""

import re

from approvals.actions import Site
from sandbox.base.folders import within

_ALWAYS = re.compile(r"Read-only file system|no new privileges|\bEROFS\b")
_ON_FAILURE = re.compile(
    r"Permission denied|Operation not permitted|\bE(ACCES|PERM)\b|Device or resource busy"
    r"|connect to the Docker daemon|Failed to connect to (\w+ scope )?bus|booted with systemd"
    r"|Host key verification failed|No such process|must be (run as )?root|^(sudo|bwrap): ",
    re.I | re.M,
)
_OFFLINE = re.compile(
    r"Network is unreachable|resolve host|name resolution|Connection refused|Couldn't connect"
    r"|\bE(NETUNREACH|AI_AGAIN|NOTFOUND)\b",
    re.I,
)


def sandbox_hint(site: Site, network: bool, status: int | None, output: str) -> str:
    if status and not network and _OFFLINE.search(output):
        cause = "has no network"
    elif status and _names_hidden_path(site, output):
        cause = "hides credentials, control sockets and other people's files"
    elif _ALWAYS.search(output) or (status and _ON_FAILURE.search(output)):
        cause = (
            f"can write only in {site.writable[0]} and $TMPDIR, and has no privileges, "
            "credentials or access to other processes"
        )
    else:
        return ""
    return (
        f"The sandbox is the likely cause: it {cause}. If this is really needed, use the terminal "
        "tool with host: true, which asks for approval."
    )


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
