"""What someone who is not admitted gets: a pairing code, a polite no, or nothing."""

import time

from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.events import Event, Message, Press
from core.people import Chat, Person, Role
from core.replies import Block, Button, Reply
from core.store import Store
from core.visible import visible_line
from gateway.access.mentions import once_admitted
from gateway.access.owners import owners_to_tell
from gateway.delivery import outbox
from gateway.delivery.outbox import Outbox
from gateway.delivery.sender import Sender
from pairing import codes
from pairing.errors import PairingError

#: A direct message older than this gets no code: it may be history that a reconnect replayed.
FRESH_SECONDS = 300
#: Strangers are answered at most this often in all, so that they can't spend the bot's rate limit.
ANSWERS_A_MINUTE = 20
BUTTON = "pair"


class Strangers:
    def __init__(self, store: Store, source: ConfigSource, outbox: Outbox, sender: Sender) -> None:
        self._store, self._source, self._outbox = store, source, outbox
        self._sender = sender
        self._minute, self._answers = 0, 0

    async def meet(self, event: Event) -> None:
        store, now = self._store, time.time()
        if isinstance(event, Press):
            if self._may_answer(now):
                self._sender.toast(event, "You are not allowed to answer this.")
            return
        if not event.is_direct or event.sender.is_bot or now - event.sent_at > FRESH_SECONDS:
            return
        config, person = self._source.current, event.sender
        behavior = behavior_on(config, person.platform)
        if behavior == "pair" and store.peek(codes.may_request, person, now):
            if self._may_answer(now) and (offer := await store.write(self._offer, event, now)):
                self._sender.send_unstored(event.chat, _invitation(person, offer.code))
        elif behavior == "decline" and store.peek(codes.may_decline, person, now):  # noqa: SIM102
            if self._may_answer(now):
                await store.write(self._decline, event, config, now)

    def press(self, db: Db, press: Press, role: Role) -> str:
        """Approve or Reject on an owner's notice. Returns what to tell the presser."""
        if role is not Role.OWNER:
            return "Only an owner can answer a pairing request."
        _, _, rest = press.data.partition(":")
        request_id, _, verb = rest.partition(":")
        now, by = time.time(), press.sender.key
        waiting = next((p for p in codes.pending(db, now) if p.request_id == request_id), None)
        if waiting is None or verb not in ("approve", "reject"):
            outcome = "This pairing request is no longer open."
            self._revise_notices(db, request_id, outcome, only=press.sender)
            return outcome
        try:
            if verb == "approve":
                codes.approve(db, waiting.platform, request_id, by=by, now=now)
                self.welcome(db)
            else:
                codes.reject(db, request_id, by=by, now=now)
        except PairingError as error:
            return str(error)
        done = "admitted" if verb == "approve" else "rejected"
        outcome = visible_line(f"{waiting.person.label} was {done} by {press.sender.label}.")
        self._revise_notices(db, request_id, outcome)
        return f"They were {done}."

    async def welcome_the_paired(self) -> None:
        """For those whom another process paired."""
        if self._store.peek(codes.unwelcomed, self._source.current.enabled_platforms()):
            await self._store.write(self.welcome)

    def welcome(self, db: Db) -> None:
        for each in codes.unwelcomed(db, self._source.current.enabled_platforms()):
            codes.mark_welcomed(db, each.platform, each.user_id)
            role = " You are the owner." if each.owner else ""
            text = f"You are paired.{role} Send me a message, or /help."
            self._outbox.put(db, Chat.direct(each.platform, each.user_id), Reply.plain(text))

    def _may_answer(self, now: float) -> bool:
        minute = int(now // 60)
        self._answers = self._answers + 1 if minute == self._minute else 1
        self._minute = minute
        return self._answers <= ANSWERS_A_MINUTE

    def _offer(self, db: Db, message: Message, now: float) -> codes.Offer | None:
        offer = codes.request(db, message.sender, now)
        if offer is None:
            return None
        person, data = message.sender, f"{BUTTON}:{offer.request_id}"
        more = "".join(f" {each}" for each in once_admitted(self._source.current, person))
        text = (
            f"{visible_line(person.label)} asks to use this bot. They chose that name themselves, "
            f"so check the id.{more}\nWithout buttons: gatehouse pairing approve "
            f"{person.platform} {offer.request_id}"
        )
        buttons = (
            Button("Approve", f"{data}:approve", "primary"),
            Button("Reject", f"{data}:reject"),
        )
        for owner in self._owners(db):
            chat, tag = Chat.direct(owner.platform, owner.id), _tag(offer.request_id, owner)
            self._outbox.put(db, chat, Reply((Block("plain", text),), buttons), tag)
        return offer

    def _decline(self, db: Db, message: Message, config: Config, now: float) -> None:
        if codes.note_declined(db, message.sender, now):
            reply = Reply.plain(config.unauthorized_dm_decline_message)
            self._outbox.put(db, message.chat, reply)

    def _revise_notices(
        self, db: Db, request_id: str, outcome: str, only: Person | None = None
    ) -> None:
        for owner in [only] if only else self._owners(db):
            if outbox.has(db, tag := _tag(request_id, owner)):
                chat = Chat.direct(owner.platform, owner.id)
                self._outbox.put(db, chat, Reply.plain(outcome), tag)

    def _owners(self, db: Db) -> list[Person]:
        return owners_to_tell(db, self._source.current)


def behavior_on(config: Config, platform: str) -> str:
    if chosen := config.platform(platform).unauthorized_dm_behavior:
        return chosen
    # A mailbox is full of strangers' mail, so email pairs only if its own section says so.
    return "ignore" if platform == "email" else config.unauthorized_dm_behavior or "pair"


def _invitation(person: Person, code: str) -> Reply:
    return Reply(
        (
            Block("plain", f"I don't know you yet. Your pairing code is {code}"),
            Block("plain", "It lasts an hour. Ask my owner to run:"),
            Block("code", f"gatehouse pairing approve {person.platform} {code}"),
        )
    )


def _tag(request_id: str, owner: Person) -> str:
    return f"pairing/{request_id}/{owner.key}"
