"""What is being asked for, by whom, and what was found in it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from msgspec import Struct

from core.people import Conversation, Person, Role

TIRITH = "tirith:"  # Begins the key of each finding of that scanner.
UNSCANNED = f"{TIRITH}unavailable"  # Says nothing of the command, so nothing covers it.
OUTSIDE_AGENT = "acp agent"  # In place of a tool's name.
FILE_TOOLS = ("write_file", "patch")  # Their writes go to a file, on the backend in force.


class Place(StrEnum):
    SANDBOX = "sandbox"  # The local sandbox, or a container or cloud backend.
    HOST = "host"  # No isolation: this machine itself, or the SSH backend's.


class Network(StrEnum):
    """What a command has, where it usually runs."""

    OPEN = "open"
    NONE = "none"
    GATED = "gated"  # Each connection is judged.
    CARD = "card"  # No gate can be built. It has none, or all if granted `arguments["network"]`.


class Effect(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    BLOCK = "block"


class Finding(Struct, frozen=True, omit_defaults=True):
    rule: str  # The key that `command_allowlist` and the audit log use.
    effect: Effect
    why: str  # Plain words for the card. Never names a setting that would lift it.
    part: str = ""  # The text that matched, as it stands in the command where possible.
    destructive: bool = False  # Of a class that is not suggested for the allowlist.
    reaches_out: bool = False  # Its effect leaves the workspace, or may.
    routine: bool = False  # Destructive, but so often meant that it may be suggested.
    scopes: tuple[str, ...] = ()  # How far Session reaches: see `scopes`. With none, its rule.


class Kind(StrEnum):
    COMMAND = "command"  # A shell command, which the gate reads for itself.
    CODE = "code"  # A program for `execute_code`.
    WRITE = "write"  # Changes a file or some other lasting state.
    READ = "read"  # Changes nothing.
    EXTERNAL = "external"  # Done by someone else: an MCP tool.
    CONNECT = "connect"  # A connection that a running command or a web tool wants.
    QUESTION = "question"  # A client's action in words, which only a person can judge.
    CONFIRM = "confirm"  # A question about the asker's own conversation, such as `/new`.


class Action(Struct, frozen=True, omit_defaults=True):
    kind: Kind
    tool: str
    text: str  # The exact command or code; for other kinds, one line such as `write /a/b`.
    directory: str = ""
    place: Place = Place.SANDBOX  # HOST if the caller asks for it. The gate may move it there.
    detail: str = ""  # Shown on the card below the text: a diff, a tool's arguments.
    arguments: dict[str, Any] = {}  # Whatever else the tool needs in order to do exactly this.
    findings: tuple[Finding, ...] = ()  # From the path and URL guards, or the tool itself.
    task: str = ""  # What Session covers on the host, if more than this. The gate sets it.

    @property
    def rules(self) -> list[str]:
        """The keys of its findings, each once."""
        return list(dict.fromkeys(finding.rule for finding in self.findings))


class Surface(StrEnum):
    CHAT = "chat"
    CRON = "cron"
    SINGLE_QUERY = "single_query"
    UNATTENDED = "unattended"  # A webhook or the chat-completions API.
    CLIENT = "client"  # An outside program that waits while the owners are asked.


class Caller(Struct, frozen=True, omit_defaults=True):
    person: Person
    role: Role
    conversation: Conversation
    surface: Surface
    turn: str  # The same for every call of one turn, also after a restart.
    source: str = ""  # The job, route or token that is asking, for the card.
    job: str = ""  # The id of the scheduled job, whose own grants then count.
    agent: str = ""  # The name of the sub-agent that is asking, for the card.
    part: str = ""  # Sets that sub-agent apart from all others, also after a restart.

    @property
    def strand(self) -> str:
        """What its calls' names begin with. One strand makes one call at a time."""
        return self.part or self.turn


@dataclass(frozen=True)
class Site:
    """The machine that an action would run on, as far as judging it needs. Paths are absolute."""

    directory: str
    user_home: str
    gateway_paths: tuple[str, ...] = ()  # Homes and code: the gateway's own policy.
    writable: tuple[str, ...] = ()  # The workspace first.
    hidden: tuple[str, ...] = ()  # Out of the sandbox's sight, unless writable or readable.
    readable: tuple[str, ...] = ()
    place: Place = Place.SANDBOX  # Where a command runs unless it needs the host.
    has_host: bool = True  # Whether a second, unsandboxed place exists beside that one.
    isolated: bool = False  # A backend with no writable host mount beyond its own workspace.
    backend: str = "local"  # For the card: `local, bubblewrap`, `docker`, `ssh build@box`.
    pushes_nearby: bool = False  # Each `git push` is known to go to a folder, so needs no key.
    fault: bool = False  # The sandbox has stopped working, so only the host is left.
    network: Network = Network.OPEN
    relays: tuple[str, ...] = ()  # The programs whose shims work in the sandbox.
    temporary: str = ""  # The folder behind the local sandbox's $TMPDIR.
    cache: str = ""  # And the one behind its `~/.cache`.


@dataclass(frozen=True)
class Undo:
    """What a checkpoint taken just now does for one command."""

    covered: bool = False  # It holds the workspace, and all in it that the command names.
    unkept: int = 0  # How many other files it has no copy of.
    scratch: bool = False  # All that the command's flagged deletes name is scratch.
