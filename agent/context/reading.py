"""What becomes of one context file's bytes: scanned, masked and cut to size."""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

from agent.context import injection
from agent.files.errors import explained
from agent.tools.base import ToolError
from core.config.schema import Config
from core.redaction import mask
from core.textfiles import decode

MAX_CONTEXT_BYTES = 256 * 1024
MAX_CONTEXT_CHARACTERS = 20_000
SOUL = "SOUL.md"
#: In one folder, an earlier one outranks a later one.
NAMES = ("AGENTS.md", "CLAUDE.md", ".cursorrules")
#: What is in these was written by strangers, for their own projects.
FOREIGN = frozenset((".git", ".venv", "venv", "node_modules", "site-packages", "vendor"))


class Loaded(NamedTuple):
    name: str
    text: str = ""
    refusal: str = ""  # What the model is given in its place.
    notice: str = ""  # What a person must be told.
    digest: str = ""  # Of this version.

    @property
    def shown(self) -> str:
        return self.refusal or (self.text and f"# {self.name}\n{self.text}")


def load(name: str, read: Callable[[], bytes], config: Config) -> Loaded:
    """Blocks. `read` may raise `OSError`."""
    try:
        with explained(name, MAX_CONTEXT_BYTES):
            text = decode(read())
    except ToolError as error:
        refusal = f"[Not loaded: {error}]"
        return Loaded(name, "", refusal, refusal, _digest(refusal))
    digest = _digest(text)
    if found := injection.first_lines(text):
        refusal = injection.blocked(name, list(found))
        where = "".join(f" See line {line}." for line in sorted(set(found.values())))
        return Loaded(name, "", refusal, refusal + where, digest)
    text, limit = mask(text.strip(), config), MAX_CONTEXT_CHARACTERS
    if (over := len(text) - limit) <= 0:
        return Loaded(name, text)
    notice = (
        f"{name} is over the limit of {limit:,} characters, so its last {over:,} were left out. "
        "Shorten it, or move what matters to the top."
    )
    marker = f"[Cut at {limit:,} characters: {over:,} more are left out.]"
    return Loaded(name, f"{text[:limit]}\n{marker}", "", notice, digest)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
