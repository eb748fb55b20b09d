"""Some servers leave a model's reasoning at the start of its text, between tags."""

_CLOSING = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning")}


class ThinkTags:
    """Hides leading blocks from a text that comes in pieces. A later tag is only a mention."""

    def __init__(self) -> None:
        self._space: list[str] = []  # Before the first word; kept if no block follows.
        self._held = ""  # Perhaps the start of a tag.
        self._closing = ""  # The tag that ends the block which we are in.
        self._found = False
        self._past = False

    def feed(self, piece: str) -> str:
        """What can be shown now."""
        if self._past:
            return piece
        text, self._held, at = self._held + piece, "", 0
        while True:
            if self._closing:
                if (end := text.find(self._closing, at)) < 0:
                    self._held = text[at:][-len(self._closing) :]
                    return ""
                at, self._closing = end + len(self._closing), ""
            start = at
            while at < len(text) and text[at].isspace():
                at += 1
            self._space.append(text[start:at])
            opening = next((tag for tag in _CLOSING if text.startswith(tag, at)), None)
            if opening is None:
                break
            at, self._closing, self._found = at + len(opening), _CLOSING[opening], True
        self._held = text[at:]
        return "" if any(tag.startswith(self._held) for tag in _CLOSING) else self.end()

    def end(self) -> str:
        """What was held back in vain. A block that never closed stays hidden."""
        if self._past or self._closing:
            return ""
        self._past = True
        return self._held if self._found else "".join(self._space) + self._held
