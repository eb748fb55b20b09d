"""Turns a press or typed words into an answer to exactly one request, or to none.

Every method runs inside `Store.write`, so an answer and the event that carried it commit together.
"""

import time
from dataclasses import dataclass

from agent import history
from agent.instructions import untrusted
from approvals.actions import Surface
from approvals.requests import sql as requests
from approvals.requests.broker import Broker
from approvals.requests.request import SHORT_ID, Choice, Request, State, Vote
from core import audit
from core.config.source import ConfigSource
from core.database import Db
from core.events import Message, Press
from core.people import Chat, Person, Role, outranks
from core.replies import Block, Reply
from core.times import clock
from gateway.access.authorization import authorize
from gateway.cards import card_text, sql
from gateway.cards.audience import Approver, Audience
from gateway.cards.publisher import CardPublisher
from gateway.delivery import outbox
from gateway.delivery.inbox import Inbox, Item
from gateway.delivery.outbox import Receipt
from gateway.delivery.registry import AdapterRegistry

_WORDS = {
    **dict.fromkeys(("yes", "y", "approve", "ok", "go"), Choice.ONCE),
    **dict.fromkeys(("no", "n", "deny", "cancel"), Choice.DENY),
}
_SCOPES = (Choice.ONCE, Choice.SESSION, Choice.ALWAYS)
#: Platforms round their timestamps, and their clocks are not ours.
_CLOCK_SLACK_SECONDS = 1.5
_MAX_LISTED = 20
_CONSOLE = "console"
_OF_A_SUB_AGENT = (
    "[From the gateway] A sub-agent made this request, and has ended. Make the call yourself, or "
    "delegate what is left of its task."
)
NOT_YOURS = "This is not yours to answer."
NEEDS_NAMES = (
    "This needs different approvers, none of them the requester, so this sign-in can only deny "
    "it. An approver can answer in their chat, or sign in with: gatehouse console --as PLATFORM:ID"
)


@dataclass(frozen=True)
class _Open:
    request: Request
    receipt: Receipt
    follower_ids: list[str]  # Its reminder and its details.


def bare_word(text: str) -> Choice | None:
    """ "Yes." is an answer. "yes?" and "ok but check first" are not."""
    return _WORDS.get(text.strip().rstrip(".! ").casefold()) if len(text) < 20 else None


class Answers:
    def __init__(
        self,
        source: ConfigSource,
        adapters: AdapterRegistry,
        inbox: Inbox,
        cards: CardPublisher,
        broker: Broker,
    ) -> None:
        self._source, self._adapters, self._inbox = source, adapters, inbox
        self._cards, self._broker = cards, broker

    def press(self, db: Db, press: Press, _role: Role) -> str:
        """Returns what to tell the presser. Who may answer depends on the request, not the role."""
        _, _, rest = press.data.partition(":")
        request_id, _, verb = rest.partition(":")
        request = requests.get(db, request_id)
        if request is None or verb not in (*Choice, card_text.AGAIN):
            return "That request is not known here."
        requester = request.question.caller.person
        receipts = [
            outbox.receipt(db, card.message)
            for card in sql.of_request(db, request.id)
            if (card.person or requester.key) == press.sender.key
        ]
        if not receipts:
            self._note_refusal(db, request, press.sender)
            return NOT_YOURS
        if request.state is State.PENDING and not any(_shows(each, press) for each in receipts):
            return "This is not that request's current card."
        if verb == card_text.AGAIN:
            return self._ask_again(db, request)
        return self.decide(db, request, press.sender, Choice(verb))

    def word(self, db: Db, item: Item[Message], choice: Choice, reason: str = "") -> Reply | None:
        """A yes or a no. None if it answers nothing, and so is an ordinary message."""
        message = item.event
        waiting = [each for each in self._open_for(db, message.sender) if _saw(item, each)]
        replied = [each for each in waiting if _replies_to(message, each)]
        if not replied and (message.reply_to or not message.is_direct):
            return None
        # A word in one chat never answers a card in another.
        found = replied or [each for each in waiting if each.receipt.chat == message.chat]
        if found and not _picks_a_message(message) and _talked_since(db, message, found[-1]):
            return None
        return self._answer_one(db, message, found, choice, reason) if found else None

    def deny_own(self, db: Db, item: Item[Message], turn: str, reason: str) -> list[Request]:
        """A no with words, from the requester of `turn`. Returns the requests that it ended.

        A no lets nothing run, so it need not point at its card, and whoever may not answer their
        own request may still withdraw it.
        """
        message, now = item.event, time.time()
        seen = [each for each in self._open_for(db, message.sender) if _saw(item, each)]
        replied = [each.request for each in seen if _replies_to(message, each)]
        here = [each.request for each in seen if each.receipt.chat == message.chat]
        if any(each.question.caller.turn != turn for each in replied or here):
            return []
        own = replied or [
            each
            for each in requests.open_in(db, message.conversation.key)
            if each.state is State.PENDING
            and each.question.caller.turn == turn
            and _came_after(item, each.created_at)
        ]
        for request in own:
            if self._cards.audience(db, request).find(message.sender):
                self.decide(db, request, message.sender, Choice.DENY, reason)
            else:
                by, why = message.sender.label, self._source.mask(reason)
                self._broker.end(db, request, State.DENIED, now, by=by, reason=why)
        return [self._broker.current(db, request, now) for request in own]

    def replied_to(self, db: Db, message: Message) -> Request | None:
        """The request whose open card this message replies to."""
        waiting = self._open_for(db, message.sender)
        return next((each.request for each in waiting if _replies_to(message, each)), None)

    def command(self, db: Db, item: Item[Message], approve: bool, arguments: str) -> Reply:
        """`/approve [id] [session|always]` and `/deny [id] [reason]`."""
        message, words = item.event, arguments.split()
        waiting = self._open_for(db, message.sender)
        first = words[0].lower() if words else ""
        named = [w for w in waiting if len(first) >= SHORT_ID and w.request.id.startswith(first)]
        if named and approve and not named[0].receipt.delivered:
            return Reply.plain("Its card has not arrived whole yet. Read that first.")
        if named:
            words = words[1:]
        elif (approve and first and first not in _SCOPES) or requests.has_prefix(db, first):
            return self.listing(db, message, "No request with that id is waiting for you.")
        else:
            waiting = [each for each in waiting if _saw(item, each)]
            # A reply to some other message may be about that.
            named = [
                each
                for each in waiting
                if _replies_to(message, each)
                or (not _picks_a_message(message) and _within(each.receipt.chat, message.chat))
            ]
        if not named:
            listing = self.listing(db, message, "Say which you mean:")
            if waiting and len(listing.blocks) > 1:
                return listing
            return self.listing(db, message, "Nothing here is waiting for your answer.")
        if not approve:
            return self._answer_one(db, message, named, Choice.DENY, " ".join(words))
        scope = " ".join(words).lower() or Choice.ONCE
        if scope not in _SCOPES:
            return Reply.plain("Nothing was approved. Write: approve [id] [session|always]")
        return self._answer_one(db, message, named, Choice(scope), "")

    def decide(
        self,
        db: Db,
        request: Request,
        person: Person,
        choice: Choice,
        reason: str = "",
        *,
        counts_as: Person | None = None,
    ) -> str:
        """Record this person's answer if they may give it now. Returns what to tell them.

        `counts_as` is the approver whom a console's sign-in link was made for.
        """
        now = time.time()
        request = self._broker.current(db, request, now)
        if request.state is not State.PENDING:
            return f"Already decided: {card_text.outcome(request)}"
        caller = request.question.caller
        audience = self._cards.audience(db, request)
        in_console = person.platform == _CONSOLE
        approver = (
            at_console(request, audience, choice, counts_as)
            if in_console
            else audience.find(person)
        )
        if approver is None:
            self._note_refusal(db, request, person)
            return NEEDS_NAMES if in_console else NOT_YOURS
        if not request.question.offers(choice):
            return f"This request does not offer {choice.title()}. Nothing was approved."
        if choice is Choice.ALWAYS and not approver.is_owner:
            return "Only an owner can allow something always. Nothing was approved."
        role = authorize(db, self._source.current, caller.person, caller.conversation.chat).role
        if caller.surface is Surface.CHAT and outranks(caller.role, role):
            why = "The requester's access has changed."
            return card_text.outcome(self._broker.cancel(db, request, why, now))
        vote = Vote(approver.name, person.key, person.label, choice)
        names = (*audience.names, approver.name)
        request = self._broker.vote(
            db,
            request,
            vote,
            now,
            quorum=audience.quorum,
            approvers=names,
            reason=self._source.mask(reason),
        )
        if request.state is State.PENDING:
            return "Counted. It still needs another approver."
        return card_text.outcome(request)

    def listing(self, db: Db, message: Message, heading: str) -> Reply:
        """`heading`, then what this person may answer, or is waiting on, as seen from this chat."""
        found = {
            each.request.id: each.request
            for each in self._open_for(db, message.sender)
            if message.is_direct or _within(each.receipt.chat, message.chat)
        }
        own = [
            r for r in requests.open_in(db, message.conversation.key) if r.state is State.PENDING
        ]
        prefix, config = self._adapters.prefix(message.chat), self._source.current
        blocks = [Block("plain", heading)]
        for request in list(({r.id: r for r in own} | found).values())[:_MAX_LISTED]:
            how = f"{prefix}approve {request.short_id} or {prefix}deny {request.short_id}"
            how = how if request.id in found else "Waiting for an approver"
            blocks.append(Block("code", card_text.excerpt(request, config)))
            until = clock(request.deadline, config.timezone)
            blocks.append(Block("plain", f"{how}, until {until}"))
        return Reply(tuple(blocks))

    def _answer_one(
        self, db: Db, message: Message, found: list[_Open], choice: Choice, reason: str
    ) -> Reply:
        if len(found) > 1:
            return self.listing(db, message, "Several requests are waiting. Say which you mean:")
        return Reply.plain(self.decide(db, found[0].request, message.sender, choice, reason))

    def _open_for(self, db: Db, person: Person) -> list[_Open]:
        return [
            _Open(
                request,
                outbox.receipt(db, card.message),
                outbox.message_ids(db, card.reminder_tag)
                + outbox.message_ids(db, card.details_tag),
            )
            for card in sql.open_for(db, person.key)
            if (request := requests.get(db, card.request))
        ]

    def _ask_again(self, db: Db, request: Request) -> str:
        caller = request.question.caller
        if request.state is not State.EXPIRED or caller.surface is not Surface.CHAT:
            return "Only an expired request can be asked again."
        text = "Please ask again for the request that expired, and carry on."
        if caller.agent:
            asked = card_text.of_a_sub_agent(request, self._source.current)
            text += f"\n\n{_OF_A_SUB_AGENT}\n{untrusted(asked)}"
        again = Message(
            key=f"again/{request.id}",
            chat=caller.conversation.chat,
            sender=caller.person,
            shared=caller.conversation.shared,
            sent_at=time.time(),
            text=text,
        )
        added = self._inbox.accept(db, again, repeats=request.call)
        return "Asking again." if added else "This has been asked again already."

    def _note_refusal(self, db: Db, request: Request, person: Person) -> None:
        audit.record(
            db,
            "answer",
            now=time.time(),
            person=person.key,
            outcome="refused",
            details={"request": request.id},
        )


def at_console(
    request: Request, audience: Audience, choice: Choice, counts_as: Person | None
) -> Approver | None:
    """Whoever is signed in answers as an owner, without being sent a card.

    That may be the requester, or someone who has voted already. So a yes joins a quorum only as
    the one vote of a named approver, and never on a request that was made in the console.
    """
    if audience.quorum > 1 and choice is not Choice.DENY:
        asked_here = request.question.caller.person.platform == _CONSOLE
        return audience.find(counts_as) if counts_as and not asked_here else None
    return Approver(_CONSOLE, Person(_CONSOLE, ""), Chat(_CONSOLE, ""), True)


def _shows(receipt: Receipt, press: Press) -> bool:
    """A card whose send was never recorded has no message id to compare."""
    same_chat = (receipt.chat.platform, receipt.chat.id) == (press.chat.platform, press.chat.id)
    return same_chat and (press.message_id in receipt.message_ids or not receipt.delivered)


def _within(card: Chat, here: Chat) -> bool:
    """A channel holds its threads, where Slack's slash commands do not work."""
    return here in (card, Chat(card.platform, card.id))


def _saw(item: Item[Message], card: _Open) -> bool:
    """Words from before a card went out were about something else."""
    shown = card.receipt.delivered_at
    return shown is not None and _came_after(item, shown)


def _came_after(item: Item[Message], moment: float) -> bool:
    return item.received_at > moment and item.event.sent_at > moment - _CLOCK_SLACK_SECONDS


def _talked_since(db: Db, message: Message, card: _Open) -> bool:
    """Then an "ok" may be meant for the model, and not for this card of someone else's."""
    last = history.last_time(db, message.conversation.history_key)
    return last > (card.receipt.delivered_at or 0)


def _picks_a_message(message: Message) -> bool:
    """In Slack, everything said in a thread is a reply to its root, whatever it is about."""
    return message.reply_to not in ("", message.chat.thread)


def _replies_to(message: Message, card: _Open) -> bool:
    chat = card.receipt.chat
    same_chat = (chat.platform, chat.id) == (message.chat.platform, message.chat.id)
    return same_chat and message.reply_to in (*card.receipt.message_ids, *card.follower_ids)
