"""Templates. Every value is escaped, and shows its invisible characters, unless it is `Markup`."""

import itertools
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import jinja2

from core.config.schema import Config
from core.redaction import mask
from core.visible import visible, visible_line

MAX_MARKS = 50
_UNITS = ((86_400, "d"), (3600, "h"), (60, "min"), (1, "s"))


def marked(text: str, parts: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """All of `text` in pieces, each with whether it lies in one of `parts`."""
    flags = bytearray(len(text))
    for part in itertools.islice(dict.fromkeys(filter(None, parts)), MAX_MARKS):
        start = text.find(part)
        while start >= 0:
            flags[start : start + len(part)] = b"\1" * len(part)
            start = text.find(part, start + len(part))
    start = 0
    while start < len(text):
        end = flags.find(1 - flags[start], start)
        end = len(text) if end < 0 else end
        yield text[start:end], bool(flags[start])
        start = end


def _relative(moment: float) -> str:
    gap = moment - time.time()
    size, unit = next((each for each in _UNITS if abs(gap) >= each[0]), _UNITS[-1])
    span = f"{round(abs(gap) / size)} {unit}"
    return f"in {span}" if gap > 0 else f"{span} ago"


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
_TEMPLATES.filters |= {
    "clip": _clip,
    "figure": "{:,}".format,
    "line": visible_line,
    "marked": marked,
    "relative": _relative,
    "utc": lambda moment, form="%Y-%m-%d %H:%M:%S": time.strftime(form, time.gmtime(moment)),
}


def render(template: str, config: Config, **facts: object) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(
        facts, mask=lambda text: mask(text, config), now=time.time()
    )
