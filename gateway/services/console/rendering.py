"""Templates. Every value is escaped, and shows its invisible characters, unless it is `Markup`."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import jinja2

from approvals.explanation import as_written
from core.config.schema import Config
from core.redaction import mask
from core.visible import visible, visible_line

MAX_MARKS = 50
_IN_A_WORD = re.compile(r"[\w./-]")


def marked(text: str, parts: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """All of `text` in pieces, each with whether it lies in one of `parts`."""
    flags = bytearray(len(text))
    for part in itertools.islice(dict.fromkeys(filter(None, parts)), MAX_MARKS):
        for start in _occurrences(text, part):
            flags[start : start + len(part)] = b"\1" * len(part)
    start = 0
    while start < len(text):
        end = flags.find(1 - flags[start], start)
        end = len(text) if end < 0 else end
        yield text[start:end], bool(flags[start])
        start = end


def _occurrences(text: str, part: str) -> list[int]:
    """Where it stands as whole words or, failing that, anywhere: `sh` is not the end of `a.sh`."""
    starts, start = [], text.find(part)
    while start >= 0:
        starts.append(start)
        start = text.find(part, start + len(part))
    edges = ((at, text[at - 1 : at] + text[at + len(part) : at + len(part) + 1]) for at in starts)
    return [at for at, around in edges if not _IN_A_WORD.search(around)] or starts


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text) - limit:,} more)"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: visible(value) if type(value) is str else value,
)
_TEMPLATES.globals["as_written"] = as_written
_TEMPLATES.filters |= {
    "clip": _clip,
    "figure": "{:,}".format,
    "line": visible_line,
    "marked": marked,
}


def render(template: str, config: Config, **facts: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(
        facts, mask=lambda text: mask(text, config)
    )
