"""The entries of `terminal.relays`. The built-in relays are written in the same form."""

from typing import Literal

from msgspec import Struct

from core import host_patterns

#: The built-in relays, all of which a new home has.
NEW_HOME = (
    *("gh", "glab", "git", "kubectl", "helm", "docker", "docker-compose", "podman"),
    *("systemctl", "journalctl", "crontab", "timedatectl", "hostnamectl"),
    *("ps", "pgrep", "pidof", "pstree", "top", "lsof", "ss", "netstat", "aws", "gcloud", "az"),
)

Texts = str | tuple[str, ...]


class VerbSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One kind of call. docs/relay-rules.md explains each field."""

    verb: Texts = ""  # Leading words. `,` separates choices, `|` choices of one word.
    does: Literal["read", "write", "destroy", "credential", "elsewhere", "unknown", "local"]
    options: Texts = ""
    before: Texts = ""  # Options that stand just before the verb's last word.
    needs: Texts = ""  # One of these options must be given.
    operands: str = ".*"  # Each operand must match.
    any_operand: str = ""
    shape: str = ""  # For a program with irregular options: all of its arguments must match.
    session: Literal["verb", "operands", "call"] = "operands"  # What a write's task holds fixed.
    task: str = ""  # In place of the verb. Rules with the same words share a Session.
    examples: Texts
    unlike: Texts = ()  # Calls that must be judged otherwise.


class RelaySettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    program: str
    login: tuple[str, ...] = ()  # Files and folders that only this program sees.
    sockets: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # From the gateway's environment or `.env`.
    hosts: tuple[str, ...] = ()  # Its servers, written as in `allowed_hosts`.
    options: Texts = ""  # Those that every verb takes, before or after it.
    elsewhere: Texts = ""  # Options that name another server, account or settings file.
    elsewhere_variables: Texts = ""  # Variables that would do so. `*` is a wildcard.
    targets: Texts = ""  # Options that say where a write lands, and so are part of its task.
    by_folder: bool = True  # Whether the directory says so too.
    verbs: tuple[VerbSettings, ...] = ()  # The first that fits a call judges it.

    def __post_init__(self) -> None:
        host_patterns.parse_all("hosts", self.hosts)
