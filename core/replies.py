"""What goes out to a platform. These values are stored in the outbox as JSON."""

from typing import Literal

from msgspec import Struct


class Block(Struct, frozen=True):
    """`plain` and `code` are shown character for character; only `markdown` is interpreted."""

    kind: Literal["markdown", "plain", "code"]
    text: str


class Button(Struct, frozen=True):
    label: str
    data: str  # At most 64 ASCII characters. Comes back in `Press.data`.
    style: Literal["normal", "primary", "danger"] = "normal"


class File(Struct, frozen=True):
    name: str
    content: bytes


class Reply(Struct, frozen=True, omit_defaults=True):
    blocks: tuple[Block, ...] = ()
    buttons: tuple[Button, ...] = ()
    file: File | None = None

    @classmethod
    def plain(cls, text: str) -> "Reply":
        return cls((Block("plain", text),))

    @classmethod
    def markdown(cls, text: str) -> "Reply":
        return cls((Block("markdown", text),))

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks)
