"""Follows data through pipes and substitutions.

A stream's origins say what it passed through: `remote` (a download), `decoded`, `xxd`, `tr`,
`openssl`, `crontab` (every present job),
`secret` (credentials or the environment), `gateway` (the gateway's process id),
`blank` (zeros or noise), `processes` (other process ids),
`setup` (a tool's shell settings), `file`, `heredoc`, `expanded` (text that the shell fills in),
`redefined` (printed by a function or an alias) and `generated` (any other program's output).
"""

import re
from collections.abc import Sequence

from approvals.classifier.shell.calls import Call, names
from approvals.classifier.shell.find import read_find
from approvals.classifier.shell.interpreters import joined
from approvals.classifier.shell.syntax import MAX_LENGTH, NOTHING, Stream, Word
from approvals.classifier.shell.words import unescape

DOWNLOADERS = names("curl wget fetch http https xh aria2c nc socat lynx")
_SILENT = names("cd set export true : sleep mkdir chmod") | {""}
_DIGESTS = names("wc md5sum sha1sum sha256sum sha512sum shasum cksum")
_SETUP = {
    **dict.fromkeys(names("pyenv rbenv nodenv goenv jenv starship zoxide"), "init"),
    **dict.fromkeys(names("kubectl helm gh npm"), "completion"),
    **dict.fromkeys(names("fnm opam"), "env"),
    "brew": "shellenv",
    "conda": "shell",
    "direnv": "hook",
    "dircolors": "",
    "minikube": "docker-env",
    "mise": "activate",
    "ssh-agent": "",
}
_PLACEHOLDER = re.compile(r"%[-0-9.]*[sbdq]")


def combine(streams: Sequence[Stream]) -> Stream:
    """One after another. The text is whatever part of it is known."""
    streams = [stream for stream in streams if stream is not NOTHING]
    if len(streams) < 2:
        return streams[0] if streams else NOTHING
    texts = [stream.text for stream in streams if stream.text]
    fits = texts and sum(map(len, texts)) <= MAX_LENGTH
    origins = frozenset().union(*(stream.origins for stream in streams))
    if not all("setup" in stream.origins for stream in streams):
        origins -= {"setup"}
    return Stream("".join(texts) if fits else None, origins, streams[0].paths)


def output(call: Call, files: Sequence[Stream]) -> Stream:
    """What `call` prints. `files` is what is known of the files that it reads."""
    program = call.program
    if program in _SILENT:
        return NOTHING
    if program in ("echo", "printf"):
        paths = tuple(p for word in call.args if isinstance(word, Word) for p in word.output.paths)
        return Stream(_printed(call), joined(call.args).origins, paths[:16])
    if program == "tee":
        return call.stdin
    if program == "cat":
        return combine([*files, *([call.stdin] if not files or "-" in call.operands else [])])
    if program == "which" or (program in ("command", "type") and call.has("-v", "-p", "-P")):
        return Stream(call.verb, frozenset({"generated"}))
    if program in _SETUP and call.verb.startswith(_SETUP[program]) and "/" not in call.words[0]:
        return Stream(None, frozenset({"setup"}))
    origins = {"generated", *call.stdin.origins, *_own_origins(call)}.union(
        *(stream.origins for stream in files)
    )
    origins -= {"setup", "secret"} if program in _DIGESTS else {"setup"}
    if program not in ("crontab", "sort", "uniq"):  # Any other filter may drop a job.
        origins -= {"crontab"}
    paths = call.stdin.paths if program in ("grep", "sort", "head", "tail", "uniq") else ()
    if program == "find":
        paths = tuple(read_find(call.args).found[:16])
    elif program in ("grep", "rg") and call.has("-l", "--files-with-matches"):
        searched = (use for use in call.accesses[:16] if use.how == "read")
        paths = tuple(use.word + "/{}" * use.recursive for use in searched)
    elif program in ("realpath", "readlink") and not call.has("--relative-to", "--relative-base"):
        paths = tuple(use.path for use in call.accesses[:16] if use.how == "list")
    elif program == "ls":
        paths = tuple(word for word in call.operands[:16] if "*" in word)
    return Stream(None, frozenset(origins), paths)


def _printed(call: Call) -> str:
    args = list(call.args)
    if call.program == "echo":
        flags = next((at for at, arg in enumerate(args) if not re.fullmatch("-[neE]+", arg)), 0)
        text = " ".join(args[flags:]) + "\n"
        return unescape(text) if "e" in "".join(args[:flags]) else text
    template, *rest = args[args[:1] == ["--"] :] or [""]
    pieces = _PLACEHOLDER.split(unescape(template))
    if len(pieces) == 1 or len(template) * len(rest) > MAX_LENGTH:
        return " ".join([unescape(template), *rest])
    text, slots = "", len(pieces) - 1
    for at in range(0, len(rest) or 1, slots):
        filling = [*rest[at : at + slots], *[""] * len(pieces)]
        text += "".join(piece + value for piece, value in zip(pieces, filling, strict=False))
    return text


def _own_origins(call: Call) -> tuple[str, ...]:
    program = call.program
    if program in DOWNLOADERS:
        return ("remote",)
    if program in ("base64", "base32", "basenc") and call.has("-d", "-D", "--decode"):
        return ("decoded",)
    if program in ("xxd", "tr", "openssl", "crontab"):
        return (program,)
    if program == "printenv" or (program == "env" and not call.operands):
        return ("secret",)
    if program in ("pgrep", "pidof", "grep", "awk", "systemctl", "cat"):
        listing = program in ("pgrep", "pidof")
        if any(names_gateway(word) for word in call.operands):
            return ("gateway", "processes")
        return ("processes",) if listing else ()
    return ()


def names_gateway(pattern: str) -> bool:
    """Whether a name or a pattern, such as `[g]ateh.*`, singles out the gateway."""
    text = re.sub(r"[\[\]\\^$]", "", pattern[:512].lower())
    if "gatehouse" in text or re.search(r"gateway(?: |\.[*+]?)run", text):
        return True
    pieces = re.split(r"[.*+?|()]", text)
    return any(len(piece) > 3 and "gatehouse".startswith(piece) for piece in pieces)
