"""What every chat platform's stand-in offers, so that one suite can test them all."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from tests.support import until


@dataclass
class BotMessage:
    """A message from the bot as a person sees it now, after any edits."""

    id: str
    chat: str  # As `core.people.Chat` names it: a DM's id is the person's.
    thread: str
    text: str  # With the markup taken out.
    buttons: dict[str, str] = field(default_factory=dict)  # Label -> data.
    old_buttons: dict[str, str] = field(default_factory=dict)  # Every button that it ever had.
    file: tuple[str, bytes] | None = None
    edits: int = 0
    pings: bool = False  # The platform would notify someone whom the text names.
    unfurls: bool = False  # The platform would fetch a link in it.


class ChatStandIn(ABC):
    """A loopback server that speaks the platform's wire format and enforces its limits."""

    platform: str
    token: str
    group: str  # A group or channel that the bot and every person are in.

    def __init__(self):
        self.messages: list[BotMessage] = []
        self.toasts: list[tuple[str, str]] = []  # (person, text) that only they saw.
        self.downloads = 0
        self.send_attempts = 0
        self.connections = 0  # Rises each time the bot starts to receive.

    @abstractmethod
    async def start(self): ...

    @abstractmethod
    async def stop(self): ...

    @abstractmethod
    def settings(self) -> dict:
        """The keys of `platforms.<name>` that lead here, tokens included."""

    @abstractmethod
    def user(self, number: int) -> str:
        """A person's id, in the platform's own form."""

    @abstractmethod
    def new_thread(self) -> str:
        """Open a thread or topic in the group."""

    @abstractmethod
    def delete_thread(self, thread: str): ...

    @abstractmethod
    async def say(
        self, user, text, *, chat=None, thread="", mention=True, reply_to=None, file=None,
        bot=False, age=0,
    ) -> str:  # fmt: skip
        """Send a DM, or speak in `chat`. Returns an id for `redeliver`.

        Text that starts with `/` goes as a native command where one works. `reply_to` is a
        `BotMessage`, `file` is (name, media type, bytes), and `age` backdates it by seconds.
        While the bot is away, the message is kept as the real platform would keep it.
        """

    @abstractmethod
    async def redeliver(self, event: str): ...

    @abstractmethod
    async def press(self, user, message: BotMessage, label: str):
        """Press the button whose label holds `label` in any case, even one since removed."""

    @abstractmethod
    def throttle(self, seconds: float, *, after: int = 0):
        """Let `after` more sends through, then answer that chat's sends with 429 for a while."""

    @abstractmethod
    def outage(self, seconds: float):
        """Fail every call and drop every connection."""

    @abstractmethod
    def refuse_buttons(self):
        """From now on, refuse any message that has buttons as badly formed."""

    @abstractmethod
    def block(self, user: str):
        """This person no longer accepts DMs from the bot."""

    @abstractmethod
    def revoke_token(self): ...

    def history(self, chat):
        return [message for message in self.messages if message.chat == chat]

    def screen(self, chat):
        return "\n".join(message.text for message in self.history(chat))

    async def sees(self, chat, text):
        """Wait for a message that holds `text`, and return it."""
        return await until(
            lambda: next((m for m in self.history(chat) if text in m.text), None),
            lambda: f"{text!r} is not in:\n{self.screen(chat)}",
        )
