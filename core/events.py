"""What arrives from a platform. These values are stored in the inbox as JSON."""

from typing import Literal

from msgspec import Struct

from core.people import Chat, Conversation, Person

#: A paste is the sender's own long text. A snippet is any other text that the chat shows opened.
AttachmentKind = Literal["image", "voice", "document", "paste", "snippet"]
QuoteKind = Literal["reply", "excerpt", "forward", "link", "shared", "opening", "earlier"]
#: What a message may be a part of. A comment is sent just ahead of the forwards that it is about.
Piece = Literal["", "cut", "cut at the limit", "album", "forward", "comment"]
#: The author of a quote of the bot's own words.
BOT = "you (the assistant)"


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A file that has not been downloaded. Everything here is the sender's claim."""

    ref: str  # Whatever the adapter needs to fetch it later. Never holds a token.
    name: str
    kind: AttachmentKind = "document"
    media_type: str = ""
    size: int = 0
    quoted: bool = False  # It belongs to a `Quote`. Set by the gateway.


class Quote(Struct, frozen=True, omit_defaults=True):
    """What a message shows or points at. It is never the sender's command or consent."""

    kind: QuoteKind
    author: str = ""
    text: str = ""
    attachments: tuple[Attachment, ...] = ()


class _Event(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    key: str  # The same on every delivery of this event, and unique on its platform.
    chat: Chat
    sender: Person
    sent_at: float
    in_private_thread: bool = False  # Not everyone in its channel can read it.
    shared: str = ""  # Set by the gateway, never by an adapter: see `Conversation.shared`.

    @property
    def is_direct(self) -> bool:
        return self.chat.id == self.sender.id

    @property
    def conversation(self) -> Conversation:
        return Conversation(self.chat, self.sender.id, self.shared)


class Message(_Event, frozen=True, kw_only=True):
    text: str  # Without the bot's own mention. A native slash command reads `/name arguments`.
    mentions_bot: bool = False  # Also true of a slash command that is meant for this bot.
    replies_to_bot: bool = False  # Also true in a thread that hangs from the bot's message.
    reply_to: str = ""  # The id that `Adapter.send` returned for the message that this answers.
    quoted: str = ""  # Forwarded or quoted words: context, never the sender's command or consent.
    attachments: tuple[Attachment, ...] = ()
    quotes: tuple[Quote, ...] = ()  # As `quoted`, where the platform says whose and what they are.
    unreadable: str = ""  # The platform's name for content that cannot be put in words.
    id: str = ""  # Its id in its chat, on platforms whose threads can be read.
    piece: Piece = ""  # If set, the gateway waits briefly for the rest of the same action.
    album: str = ""  # The same for each item of an album, where the platform says.

    @property
    def is_unreadable(self) -> bool:
        """Nothing in it can be read, apart from whatever it replies to."""
        held = (q.text or q.attachments for q in self.quotes if q.kind in ("forward", "shared"))
        return bool(self.unreadable) and not (self.text or self.attachments or any(held))

    @property
    def opens_thread(self) -> bool:
        return bool(self.id) and self.chat.thread == self.id


class Press(_Event, frozen=True, kw_only=True):
    message_id: str
    data: str


Event = Message | Press
