"""Puts back the secrets that were masked when the agent read a file that it now writes whole."""

import re
from collections import Counter
from itertools import accumulate

from agent.tools.base import ToolError
from core.config.schema import Config
from core.redaction import MASK, mask

_REFUSED = (
    f"Not written: {MASK} stands for a value that you were not shown. "
    "Leave each line that has it as it is and where it is, or change the file with a command."
)


def restored(content: str, old: str, config: Config) -> str:
    """`content`, with each masked line as `old` has it. Raises `ToolError`."""
    real, shown, new = (re.split(r"\r?\n", text) for text in (old, mask(old, config), content))
    if real == shown:
        return content
    if len(real) != len(shown):  # A secret of several lines, such as a private key.
        raise ToolError(_REFUSED)
    kept = {line for line in new if MASK in line}
    if [line for line in shown if line in kept] != [line for line in new if line in kept]:
        raise ToolError(_REFUSED)
    # Two lines can look alike once masked, so no other line may have moved past one.
    before, after = _places(shown, kept), _places(new, kept)
    if any(after.get(line, place) != place for line, place in before.items()):
        raise ToolError(_REFUSED)
    originals = (line for line, seen in zip(real, shown, strict=True) if seen in kept)
    text = "\n".join(next(originals) if line in kept else line for line in new)
    # Masking goes by context, so a change elsewhere could show the secret to the next read.
    if mask(text, config) != mask("\n".join(new), config):
        raise ToolError(_REFUSED)
    return text


def _places(lines: list[str], masked: set[str]) -> dict[str, int]:
    """For each line that is there once, how many masked ones come before it."""
    counts, passed = Counter(lines), accumulate(int(line in masked) for line in lines)
    return {
        line: place
        for line, place in zip(lines, passed, strict=True)
        if line.strip() and counts[line] == 1 and line not in masked
    }
