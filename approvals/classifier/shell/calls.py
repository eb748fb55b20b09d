"""One program about to be started, and the circumstances."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from approvals.classifier.shell import options
from approvals.classifier.shell.syntax import Redirect, Stream


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Programs that are judged as another.
_SAME_PROGRAM = {
    alias: program
    for program, aliases in {
        "sh": "bash rbash dash ash ksh mksh zsh yash fish csh tcsh",
        "awk": "gawk mawk nawk",
        "conda": "mamba micromamba",
        "fd": "fdfind",
        "find": "gfind bfs",
        "gatehouse": "gatehouse-gateway",
        "grep": "egrep fgrep zgrep",
        "docker": "nerdctl",
        "docker-compose": "podman-compose",
        "iptables": "ip6tables iptables-nft iptables-legacy ebtables arptables",
        "kubectl": "oc",
        "mkfs": "mke2fs mkdosfs mkntfs newfs",
        "mongosh": "mongo",
        "mysql": "mariadb",
        "nc": "ncat netcat",
        "node": "nodejs",
        "npx": "bunx pnpx",
        "proxychains": "proxychains4",
        "pwsh": "powershell",
        "python": "pypy pypy3",
        "redis-cli": "valkey-cli keydb-cli",
        "rm": "grm",
        "sed": "gsed",
        "source": ".",
        "tar": "gtar bsdtar",
        "terraform": "tofu terragrunt",
        "timeout": "gtimeout",
    }.items()
    for alias in aliases.split()
}
#: To these, `-h` after a subcommand asks for help. To `shutdown` it does not.
_SHORT_HELP = names("az gcloud gh helm kubectl pulumi systemctl terraform")
_VARIANT = re.compile(r"(python|pip|perl|ruby|php|lua)[0-9.]+|(mkfs|newfs)[._].+|(.+)\.exe")


@lru_cache(maxsize=512)
def program_name(word: str) -> str:
    """The name that rules know a program by. Case is dropped, as macOS drops it."""
    name = word.rpartition("/")[2].lower()
    if variant := _VARIANT.fullmatch(name):
        name = variant[1] or variant[2] or variant[3]
    return _SAME_PROGRAM.get(name, name)


def _ends_in_short_help(args: Sequence[str]) -> bool:
    if len(args) > 3 or args[-1:] != ["-h"]:
        return False
    return all(type(word) is str and word.isalpha() for word in args[:-1])


class Context(NamedTuple):
    directories: tuple[str, ...]  # Every directory that it may be in; `$PWD` if unknown.
    launchers: tuple[str, ...] = ()  # The programs that it runs behind, outermost first.
    assignments: tuple[str, ...] = ()
    remote: bool = False  # On another machine or in a container.
    background: bool = False
    piped: bool = False
    typed: bool = False  # Into another terminal, where no shell may be reading.
    function: str = ""  # The shell function whose body it is in.


class Access(Struct, frozen=True):
    """A use of one file."""

    how: str  # See `files`.
    word: str
    path: str  # Absolute, unless it starts with something unknown. May hold wildcards.
    zones: frozenset[str]  # See `approvals.zones`.
    recursive: bool = False


class Code(NamedTuple):
    """The program that a shell or an interpreter is given."""

    how: str  # inline, stdin, substitution or file
    stream: Stream
    arguments: Sequence[str] = ()


class Call:
    """A command of only assignments or redirections has no words, and its program is empty."""

    def __init__(
        self, words: Sequence[str], context: Context, stdin: Stream, redirects: Sequence[Redirect]
    ) -> None:
        self.words = words
        self.program = program_name(words[0][-256:]) if words else ""
        self.args = words[1:]
        self.options, self.operands = options.split(self.program, self.args)
        if self.program in _SHORT_HELP and _ends_in_short_help(self.args):
            self.options["--help"] = [""]
        self.context = context
        self.stdin = stdin
        self.redirects = redirects
        self.accesses: list[Access] = []
        self.known_files: list[Stream] = []  # Those it names that an earlier part wrote.
        self.code: Code | None = None
        self.wraps = False  # Starts another program on this machine, which is judged instead.

    def has(self, *flags: str) -> bool:
        """Whether any flag is given: alone, in a cluster, or abbreviated."""
        for flag in flags:
            if flag in self.options:
                return True
            if flag[1] == "-":
                if any(len(given) > 2 and flag.startswith(given) for given in self.options):
                    return True
            elif len(flag) > 2 and any(arg.partition("=")[0] == flag for arg in self.args):
                return True
        return False

    def values(self, *flags: str) -> list[str]:
        return options.values(self.options, *flags)

    def leading(self, stop_at: int = 1) -> tuple[options.Options, list[str]]:
        """For a program whose own options end at an operand: those options, and the rest."""
        return options.split(self.program, self.args, stop_at=stop_at)

    @property
    def is_prose(self) -> bool:
        """Whether it is typed text that begins as a sentence does."""
        return self.context.typed and bool(self.words) and self.words[0].istitle()

    @property
    def verb(self) -> str:
        return self.operands[0] if self.operands else ""
