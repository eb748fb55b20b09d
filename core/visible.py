"""Showing untrusted text so that what is seen is what is there."""

import re

# Unicode calls these letters, marks or symbols, yet they are drawn as nothing or as a blank.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U00016fe4\U0001d159\U000e0100-\U000e01ef]"
)
_NOT_PLAIN = re.compile(r"[^\t\n -~]")


def visible(text: str) -> str:
    r"""Write as an escape (`\x1b`, `\u202e`) each character that hides, moves or mimics a space.

    That is controls other than newline and tab, format characters (bidi, zero-width, tags),
    fillers, variation selectors, odd spaces, lone surrogates, and private or unassigned ones.
    """
    return _NOT_PLAIN.sub(_shown, text)


def visible_line(text: str) -> str:
    """`visible`, with newlines and tabs as escapes too, so that the text cannot forge a row."""
    return visible(text).replace("\n", r"\n").replace("\t", r"\t")


def cut(text: str, limit: int) -> str:
    """At most `limit` characters of the text, and a mark if there were more."""
    return text if len(text) <= limit else f"{text[:limit]}… [cut at {limit:,} characters]"


def shortened(text: str, limit: int) -> str:
    """As `cut`, for a line in a list."""
    return text if len(text) <= limit else f"{text[:limit]}…"


def _shown(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable() and not _BLANK.match(character):
        return character
    return character.encode("unicode_escape").decode()
