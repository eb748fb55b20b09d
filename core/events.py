"""What arrives from a platform. These values are stored in the inbox as JSON."""

from typing import Literal

from msgspec import Struct

from core.people import Chat, Conversation, Person


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A file that has not been downloaded. Everything here is the sender's claim."""

    ref: str  # Whatever the adapter needs to fetch it later. Never holds a token.
    name: str
    kind: Literal["image", "voice", "document"] = "document"
    media_type: str = ""
    size: int = 0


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


class Press(_Event, frozen=True, kw_only=True):
    message_id: str
    data: str


Event = Message | Press
