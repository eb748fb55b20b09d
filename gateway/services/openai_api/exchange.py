"""One request's turn: the listener that gathers its words for the client."""

from agent.models.base import Completion
from core.config.schema import Config
from core.database import Db
from core.redaction import mask_known, secret_values
from core.replies import Reply
from core.store import Store
from core.wakeup import Wakeup
from gateway.chat.quiet import QuietListener
from sandbox.checkpoints.recording import Closing

_WORD = "".join(map(chr, range(0x21, 0x7F)))


class Exchange(QuietListener):
    def __init__(self, store: Store, config: Config) -> None:
        super().__init__()
        self._store, self._config = store, config
        self.news = Wakeup()
        self.on_a_person = self.over = False
        self.input_tokens = self.output_tokens = 0
        self._ready: list[str] = []
        self._streamed: list[str] = []  # Of this step.
        self._held: list[str] = []
        self._spoken = False
        # What is streamed cannot be taken back, so a word waits until it is whole and masked.
        self._by_word = not any(secret.strip(_WORD) for secret in secret_values(self._config))

    @property
    def usage(self) -> dict[str, int]:
        return {
            "prompt_tokens": self.input_tokens,
            "completion_tokens": self.output_tokens,
            "total_tokens": self.input_tokens + self.output_tokens,
        }

    @property
    def answer(self) -> str:
        warning = self.closing.warning if self.closing else ""
        return "\n\n".join(filter(None, (*map(_text, (*self.told, self.last)), warning)))

    def take(self) -> str:
        """What has been written since the last call."""
        text, self._ready = "".join(self._ready), []
        return text

    def count(self, completion: Completion) -> None:
        self.input_tokens += completion.input_tokens
        self.output_tokens += completion.output_tokens

    def stream(self, step: int, piece: str) -> None:
        if not piece:
            self._streamed, self._held = [], []
        elif self._by_word and (whole := piece.rstrip(_WORD)):
            self._emit(mask_known("".join([*self._held, whole]), self._config))
            self._held = [piece[len(whole) :]]
        else:
            self._held.append(piece)

    def waiting(self, on_a_person: bool) -> None:
        self.on_a_person = on_a_person

    def say(self, db: Db, step: int, reply: Reply) -> None:
        super().say(db, step, reply)
        self._store.after_commit(lambda: self._complete("" if self.failed else _text(reply)))

    def changed(self, db: Db, closing: Closing) -> None:
        """A client has no way to undo, so it hears only of what was not covered."""
        super().changed(db, closing)
        self._store.after_commit(lambda: self._complete(closing.warning))

    async def tell(self, reply: Reply) -> None:
        self.told.append(reply)
        self._complete(_text(reply))

    def _complete(self, text: str) -> None:
        streamed = "".join(self._streamed)
        if not text.startswith(streamed):
            self._streamed, streamed = [], ""
        self._emit(text[len(streamed) :])
        self._streamed, self._held = [], []

    def _emit(self, text: str) -> None:
        if text:
            self._ready += ["\n\n"] * (self._spoken and not self._streamed) + [text]
            self._streamed.append(text)
            self._spoken = True
            self.news.ring()


def _text(reply: Reply) -> str:
    parts = [block.text for block in reply.blocks]
    parts += [f"({reply.file.name} cannot be sent through this API.)"] if reply.file else []
    return "\n\n".join(parts)
