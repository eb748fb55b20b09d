"""Programs that type into another terminal. What reads the keys may be a shell, or anything."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.interpreters import joined
from approvals.classifier.shell.options import split
from approvals.classifier.shell.syntax import Stream

#: For each program, the subcommands that are followed by text to type.
TYPES = {
    "kitten": ("send-text",),
    "kitty": ("send-text",),
    "wezterm": ("send-text",),
    "xdotool": ("type",),
    "ydotool": ("type",),
    "zellij": ("write-chars",),
}
_ENDS_LINE = re.compile(r"(?i)(?:KP)?Enter|C-[mjcu]|\^[mjcu]")
_OTHER_KEY = re.compile(
    r"(?i)(?:[CMS]-)+.+|Escape|B?Tab|BSpace|Up|Down|Left|Right|Home|End|[NP]Page|Page(?:Up|Down)"
    r"|Pg(?:Up|Dn)|[ID]C|F\d\d?"
)


def tmux_commands(call: Call) -> Iterator[list[str]]:
    """One call may hold several, with `;` between them."""
    for separates, words in groupby(call.leading()[1], lambda word: word == ";"):
        if not separates:
            yield list(words)


def sent_keys(words: Sequence[str]) -> Iterator[Stream]:
    """The text that `tmux send-keys` types, given its arguments."""
    options, keys = split("tmux send-keys", words, stop_at=1)
    if "-X" in options:  # A command of copy mode.
        return
    if "-H" in options:
        codes = (key for key in keys if re.fullmatch(r"(?:0x)?[0-9a-fA-F]{1,2}", key))
        yield Stream("".join(chr(int(code, 16)) for code in codes))
        return
    if "-l" not in options:
        keys = [_typed_by(key) for key in keys]
    meant = joined(keys)  # tmux puts no space between them, which people forget.
    yield from dict.fromkeys((Stream("".join(keys), meant.origins), meant))


def sent_text(words: Sequence[str]) -> Stream:
    text = joined(words)
    return Stream(re.sub(r"\\[nr]|\\01[25]|\^M|\r", "\n", text.text or ""), text.origins)


def text_after_subcommand(call: Call) -> Iterator[Stream]:
    for at, word in enumerate(call.args, 1):
        if word in TYPES[call.program]:
            words = split("send-text", call.args[at:], stop_at=1)[1]
            yield sent_text(words) if words else call.stdin
            return


def _typed_by(key: str) -> str:
    if _ENDS_LINE.fullmatch(key):
        return "\n"
    return " " if key.lower() == "space" else "" if _OTHER_KEY.fullmatch(key) else key
