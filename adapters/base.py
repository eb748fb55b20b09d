"""What the gateway needs from a platform. Authorization, retries and approvals are not here."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from core.checks import Check
from core.events import Attachment, Event, Message, Press, Quote
from core.people import Chat, Conversation, Person
from core.replies import Reply

#: What a platform's own command menu offers: (name, description).
COMMANDS = (
    ("help", "List the commands"),
    ("status", "Show the model, the sandbox and the platforms"),
    ("whoami", "Show your id and role"),
    ("stop", "Stop what is running here"),
    ("queue", "Hold a message until the running turn has ended: text"),
    ("new", "Start a new conversation"),
    ("clear", "Start a new conversation"),
    ("reset", "Start a new conversation"),
    ("sessions", "List your conversations: [page | delete N]"),
    ("resume", "Return to an earlier conversation: [N]"),
    ("share", "Give everyone here one history and one folder: [off]"),
    ("undo", "Forget the last turn"),
    ("changes", "Show what a turn did to files: [N] [path]"),
    ("rollback", "Take back a turn's changes to files: [N] [path]"),
    ("retry", "Repeat the last turn"),
    ("model", "Show or switch the model"),
    ("usage", "Show today's token use"),
    ("approve", "Approve a request: [id] [session|always]"),
    ("deny", "Deny a request: [id] [reason]"),
    ("approvals", "List what is waiting for an answer"),
    ("grants", "List what may run without asking"),
    ("revoke", "Revoke a grant: id"),
    ("cron", "List and manage scheduled jobs"),
    ("skill", "Load a skill: name [request]"),
    ("memory", "Show what is remembered about you: [clear]"),
    ("reload-mcp", "Restart the MCP servers"),
    ("restart", "Restart the gateway"),
    ("yolo", "Switch approval prompts off or on here"),
)


@dataclass(frozen=True)
class Limits:
    text: int  # UTF-16 units of text in one message.
    file_bytes: int = 0  # The largest file that can be sent; 0 if none can.
    edit_seconds: float | None = None  # The pause between streamed edits; None if it can't edit.
    group_edit_seconds: float | None = None  # The same in a group, where that differs.
    answers_approvals: bool = True  # False where a sender's identity is too weak for consent.
    notices: bool = True  # False where "queued" and the like would each be one more mail.
    command_prefix: str = "/"  # What to tell people to type where slash commands may not work.
    prompts: bool = False  # True where a card ends in a prompt, so that nothing can follow it.
    shared_edit_seconds: float = 0  # The pause between edits in all chats together.


#: Why a closed adapter is `Unavailable`. Nobody would close a connection that it opened anew.
CLOSED = "the connection was closed"


class SendError(Exception):
    """A failure, sorted by what the caller should do next. Its text never holds a token."""


class RetryAfter(SendError):
    """The platform asked for a pause."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = seconds


class Unavailable(SendError):
    """An outage, a reset or a timeout: try again after a back-off."""


class Held(SendError):
    """It waits for the person to write, and nothing is being received: leave it queued."""


class BadMarkup(SendError):
    """The formatting or the buttons were refused: try again as plain text."""


class ThreadGone(SendError):
    """The thread or topic no longer exists, though its chat may."""


class Permanent(SendError):
    """This will never work: the chat is gone, the bot is blocked, the file is too large."""


class Fatal(SendError):
    """The platform needs the operator: a bad token, a missing intent or scope. Names the fix."""


class Sink(Protocol):
    """The gateway, as one adapter sees it."""

    async def receive(self, events: Sequence[Event]) -> None:
        """Return once the events are committed or refused. Only then tell the platform.

        Repeats are dropped here. If this raises, do not acknowledge.
        """

    def admits(self, sender: Person) -> bool:
        """Whether their DM would be let in, so that nothing is fetched or kept for a stranger."""

    def alive(self) -> None:
        """Report a good round trip. A quiet adapter still does so at least once a minute."""

    def warn(self, problem: str) -> None:
        """Report something that the operator should fix, though the adapter carries on."""

    def interrupted(self, problem: str) -> None:
        """Report that nothing can arrive until the next `alive`, though the adapter carries on."""

    async def settled(self, conversation: Conversation) -> None:
        """Return once it is idle or waiting for its user's answer, with every reply sent."""

    async def recall(self, prefix: str) -> dict[str, str]:
        """What this adapter remembered under keys that begin with `prefix`."""

    async def remember(self, key: str, value: str | None) -> None:
        """Keep a value across restarts. None forgets it."""


class Adapter(ABC):
    """Built from its platform's settings, without I/O. Only `SendError` leaves its methods."""

    name: str
    limits: Limits

    @abstractmethod
    async def run(self, sink: Sink) -> None:
        """Connect and receive until cancelled. After an error the gateway calls this again."""

    @abstractmethod
    def split(self, reply: Reply) -> list[Reply]:
        """Parts that each fit one message and lose nothing. The last one has the buttons."""

    def parts(self, reply: Reply) -> Iterator[Reply]:
        """As `split`. Cut each part only when it is asked for, if a long reply is slow to cut."""
        return iter(self.split(reply))

    @abstractmethod
    async def send(self, chat: Chat, part: Reply, key: str) -> str:
        """Make one attempt, and return the message's id. `key` is the same on every retry."""

    async def edit(self, chat: Chat, message_id: str, part: Reply) -> None:
        """Replace a message's text and buttons."""
        raise Permanent(f"{self.name} cannot edit messages")

    async def typing(self, chat: Chat) -> None:
        """Show for a few seconds that a reply is coming, where the platform can."""
        return

    async def answer(self, press: Press, text: str) -> None:
        """Tell only the presser what became of their press."""
        await self.send(press.chat, Reply.plain(text), press.key)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        """Fetch a file. Raises `Permanent` as soon as it proves larger than `limit` bytes."""
        raise Permanent(f"{self.name} cannot receive files")

    async def earlier(self, message: Message, seen: str) -> Sequence[Quote]:
        """What was said in its thread after the message `seen`, or from the start if none was."""
        return ()

    async def linked(self, message: Message) -> Sequence[Quote]:
        """The messages that its links name. Never one that its sender could not read."""
        return ()

    async def diagnose(self) -> list[Check]:
        """Check the token and permissions with real calls. Works without `run`; takes no event."""
        return []

    async def close(self) -> None:
        """Release connections."""
        return
