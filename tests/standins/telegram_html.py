"""What Telegram makes of a message's HTML."""

import re
from html.parser import HTMLParser

TAGS = {"a", "b", "blockquote", "code", "i", "pre", "s", "u"}
MAX_ENTITIES = 100
MENTION_OR_COMMAND = re.compile(
    r"(?<!\w)@[A-Za-z0-9_]{2,32}\b|(?<![\w/<>])/[A-Za-z0-9_]+(?![\w/<>])"
)
URL = re.compile(r"https?://[\w.-]+\.[a-z]{2,}[^\s<>\"]*")


class Formatted(HTMLParser):
    """Raises ValueError for markup that Telegram cannot parse."""

    def __init__(self, source, parse_mode):
        super().__init__()
        self.text, self.entities, self.links, self._open = "", [], [], []
        if not parse_mode:
            self.text = source
            return
        if parse_mode != "HTML":
            raise ValueError("unsupported parse_mode")
        if re.search(r"<(?!/?[a-z]+( [^<>]*)?>)|&(?!(lt|gt|amp|quot|#x?[0-9a-f]+);)", source):
            raise ValueError("unescaped character")
        self.feed(source)
        self.close()
        if self._open:
            raise ValueError("can't find end tag")

    def handle_starttag(self, tag, attrs):
        outer = [name for name, _ in self._open]
        in_code = "code" in outer or ("pre" in outer and tag != "code")
        if tag not in TAGS or tag in outer or in_code:
            raise ValueError(f"unsupported start tag {tag!r}")
        if tag == "a":
            self.links.append(dict(attrs)["href"])
        self._open.append((tag, len(self.text)))

    def handle_endtag(self, tag):
        if not self._open or self._open[-1][0] != tag:
            raise ValueError(f"unmatched end tag {tag!r}")
        _, start = self._open.pop()
        if not any(name == "pre" for name, _ in self._open):
            self.entities.append((start, len(self.text), tag))

    def handle_data(self, data):
        self.text += data

    @property
    def pings(self):
        """A name or a command is live. Entities past the limit are dropped, and shelter nothing."""
        kept = sorted(self.entities)[:MAX_ENTITIES]
        shelters = [(start, end) for start, end, tag in kept if tag in ("a", "code", "pre")]
        shelters += [found.span() for found in URL.finditer(self.text)]
        return any(link.startswith("tg:") for link in self.links) or any(
            not any(start < found.end() and found.start() < end for start, end in shelters)
            for found in MENTION_OR_COMMAND.finditer(self.text)
        )

    @property
    def has_link(self):
        return bool(self.links or URL.search(self.text))
