"""What is wrong with a command's text itself: it can't be read, or it misleads its reader."""

import re
import unicodedata
from collections.abc import Iterator

from approvals.actions import Effect, Finding
from approvals.classifier.shell.calls import Call

MALFORMED = "malformed executable payload"
TOO_COMPLEX = "command parser limit exceeded"
UNREADABLE = "command could not be read"
ESCAPES = "terminal escape or hidden character"
LOOK_ALIKE = "look-alike host"
KEYS = (MALFORMED, TOO_COMPLEX, UNREADABLE, ESCAPES, LOOK_ALIKE)

# Joiners and direction marks are left out: emoji and Persian need them.
_HIDDEN = re.compile(
    "[\x00-\x08\x0b\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060\u2066-\u2069\U000e0000-\U000e007f]"
    "|\r(?!\n)"
)
_URL = re.compile(
    r"(?:[a-z][a-z0-9+]{1,12}://|(?=[\w.-]{1,64}@))(?:([^/@\s]*+)@)?([^/:?#\s]++)", re.I
)
_NETWORK = frozenset(
    [
        "curl",
        "wget",
        "http",
        "https",
        "xh",
        "aria2c",
        "git",
        "ssh",
        "scp",
        "sftp",
        "rsync",
        "nc",
        "pip",
        "uv",
        "npm",
        "npx",
        "yarn",
        "pnpm",
        "docker",
        "go",
        "cargo",
        "helm",
        "kubectl",
    ]
)
_TAKES_BARE_HOST = ("curl", "wget", "ssh", "nc")
_PASS_FOR_LATIN = frozenset("аеорсухіјѕԁһӏԛԝονικαρυ")


def malformed(reason: str, text: str) -> Finding:
    return Finding(MALFORMED, Effect.BLOCK, f"{MALFORMED}: {reason}", text, True, True)


def too_complex(reason: str, text: str) -> Finding:
    why = f"can't be checked, because {reason}; split it, or write a file first"
    return Finding(TOO_COMPLEX, Effect.BLOCK, why, text[:200], True, True)


def unreadable(text: str) -> Finding:
    why = "has a part that could not be read with confidence"
    return Finding(UNREADABLE, Effect.ASK, why, text, True, True)


def too_many_ways(text: str) -> Finding:
    why = "has more values and calls of functions than can all be tried"
    return Finding(UNREADABLE, Effect.ASK, why, text, True, True)


def hidden_characters(command: str) -> Iterator[Finding]:
    if match := _HIDDEN.search(command):
        why = f"holds U+{ord(match[0]):04X}, which can make it look different from what runs"
        part = command[max(0, match.start() - 20) : match.end() + 20]
        yield Finding(ESCAPES, Effect.ASK, why, part, True, True)


def look_alike_hosts(call: Call) -> Iterator[Finding]:
    if call.program not in _NETWORK:
        return
    for word in (*call.operands, *call.values("--url", "--index-url", "--registry")):
        url = _URL.match(word)
        host = url[2] if url else word.partition("/")[0] * (call.program in _TAKES_BARE_HOST)
        decoy = url and "://" in word and re.fullmatch(r"[\w.-]+\.(?:com|org|net|io)", url[1] or "")
        if decoy or ("." in host and " " not in host and _imitates(host[:255].lower())):
            why = (
                f"names a host that may pass for another: {host.encode('unicode_escape').decode()}"
            )
            yield Finding(LOOK_ALIKE, Effect.ASK, why, str(word), True, True)


def _imitates(host: str) -> bool:
    if host.isascii() and "xn--" not in host:
        return False
    labels = host.split(".")
    for label in labels:
        if label.startswith("xn--"):
            try:
                label = label[4:].encode().decode("punycode")
            except UnicodeError:
                return True
        letters = {char for char in label if char.isalpha()}
        scripts = {unicodedata.name(char, "?").split()[0] for char in letters}
        if len(scripts & {"LATIN", "CYRILLIC", "GREEK", "ARMENIAN", "CHEROKEE"}) > 1:
            return True
        if letters and letters <= _PASS_FOR_LATIN and labels[-1].isascii():
            return True
        if letters & set("ıɡɑɩǀ") or unicodedata.normalize("NFKC", label) != label:
            return True
    return False
