"""What Meta posts to the gateway: checked, then read."""

import asyncio
import hmac
import mimetypes
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import msgspec
import structlog
from aiohttp import web
from msgspec import Meta, Struct, field

from adapters import content
from adapters.content import each, lines, word
from adapters.listener import read_body, same_secret
from adapters.whatsapp.api import Problem
from core.config.platforms import WhatsappSettings
from core.events import Attachment, Event, Message, Piece, Press, Quote
from core.json_bodies import mended
from core.people import Chat, Person

log = structlog.get_logger()
MAX_BODY_BYTES = 3 << 20  # The most that Meta sends.
_NOT_MESSAGES = ("reaction", "system", "request_welcome", "edit", "revoke")
_ADDRESS = ("street", "city", "state", "zip", "country")

_Id = Annotated[str, Meta(min_length=1, max_length=512)]


class _Text(Struct):
    body: str = ""


class _QuickReply(Struct):
    text: str = ""


class _Media(Struct):
    id: _Id
    mime_type: str = ""
    filename: str = ""
    caption: str = ""


class _Choice(Struct):
    id: str


class _Interactive(Struct):
    button_reply: _Choice | None = None
    list_reply: _Choice | None = None


class _Context(Struct):
    id: str = ""
    forwarded: bool = False
    frequently_forwarded: bool = False
    referred_product: Any = None  # What they were looking at in the catalogue.


class Incoming(Struct):
    id: _Id
    timestamp: Annotated[int, Meta(ge=0, le=2**33)]
    type: str = ""
    phone: str = field(default="", name="from")  # Absent for some people who have a username.
    from_user_id: str = ""
    group_id: str = ""
    context: _Context = field(default_factory=_Context)
    text: _Text = field(default_factory=_Text)
    button: _QuickReply = field(default_factory=_QuickReply)  # On a template.
    interactive: _Interactive = field(default_factory=_Interactive)
    image: _Media | None = None
    audio: _Media | None = None
    video: _Media | None = None
    document: _Media | None = None
    sticker: _Media | None = None
    location: Any = None
    contacts: Any = None
    order: Any = None
    referral: Any = None  # The advertisement or post that they came from.

    @property
    def is_for_the_bot(self) -> bool:
        has_sender = bool(self.phone or self.from_user_id)
        return has_sender and not self.group_id and self.type not in _NOT_MESSAGES

    def event(self, sender: Person) -> Event:
        origin: dict[str, Any] = {
            "key": self.id,
            "chat": Chat.direct(sender.platform, sender.id),
            "sender": sender,
            "sent_at": float(self.timestamp),
        }
        if choice := self.interactive.button_reply or self.interactive.list_reply:
            return Press(**origin, message_id=self.context.id, data=choice.id)
        media = self.image or self.audio or self.video or self.document or self.sticker
        words = media.caption if media else self.text.body or self.button.text
        forwarded = self.context.forwarded or self.context.frequently_forwarded
        files, things = (self._attachment(media),) if media else (), self._in_words()
        quotes = [Quote("shared", text=things)] if things else []
        # Each picture of an album comes alone, and nothing says that more will follow.
        piece: Piece = "album" if self.image or self.video else ""
        unreadable = "" if words or files or things else self.type or "unknown"
        if forwarded:
            quotes = [Quote("forward", "", lines(words, things), files)]
            words, files, piece = "", (), "forward"
        return Message(
            **origin,
            text=words,
            reply_to=self.context.id,
            attachments=files,
            quotes=tuple(quotes),
            unreadable=unreadable,
            piece=piece,
        )

    def _in_words(self) -> str:
        place, order = self.location, self.order
        product = word(self.context.referred_product, "product_retailer_id")
        return lines(
            content.location(place) if place else "",
            content.words(place, "name", "address", "url"),
            *map(_contact, each(self.contacts)),
            f"Order: {word(order, 'text')}" if order else "",
            *(
                content.words(item, "quantity", "product_retailer_id", "item_price", "currency")
                for item in each(order, "product_items")
            ),
            f"Product: {product}" if product else "",
            content.words(self.referral, "headline", "body", "source_url"),
        )

    def _attachment(self, media: _Media) -> Attachment:
        kind: Literal["image", "voice", "document"]
        kind = "image" if self.image or self.sticker else "voice" if self.audio else "document"
        media_type = media.mime_type.partition(";")[0]
        suffix = ".ogg" if media_type == "audio/ogg" else mimetypes.guess_extension(media_type)
        return Attachment(media.id, media.filename or f"{kind}{suffix or ''}", kind, media_type)


def _contact(contact: Any) -> str:
    ways = (word(way, key) for key in ("phone", "email", "url") for way in each(contact, f"{key}s"))
    facts = (
        word(contact, "name", "formatted_name"),
        content.words(content.at(contact, "org"), "title", "department", "company"),
        *ways,
        *(content.words(place, *_ADDRESS) for place in each(contact, "addresses")),
        f"born {day}" if (day := word(contact, "birthday")) else "",
    )
    return "Contact: " + ", ".join(filter(None, facts))


class _Status(Struct):
    recipient_id: str = ""
    recipient_user_id: str = ""
    errors: tuple[Problem, ...] = ()


class _Profile(Struct):
    name: str = ""


class _Contact(Struct):
    wa_id: str = ""
    user_id: str = ""
    profile: _Profile = field(default_factory=_Profile)


class _Number(Struct):
    phone_number_id: str = ""


class Batch(Struct):
    metadata: _Number = field(default_factory=_Number)
    contacts: tuple[_Contact, ...] = ()
    messages: tuple[Incoming, ...] = ()
    statuses: tuple[_Status, ...] = ()

    def names(self) -> dict[str, str]:
        return {id: c.profile.name for c in self.contacts for id in (c.wa_id, c.user_id) if id}


class _Change(Struct):
    field: str
    value: msgspec.Raw


class _Entry(Struct):
    changes: tuple[_Change, ...] = ()


class _Delivery(Struct):
    entry: tuple[_Entry, ...]


def routes(
    settings: WhatsappSettings, take: Callable[[Batch], Awaitable[None]]
) -> list[web.RouteDef]:
    """Meta is told that a delivery arrived only once `take` has returned."""

    async def verify(request: web.Request) -> web.Response:
        query = request.query
        if query.get("hub.mode") != "subscribe" or "hub.challenge" not in query:
            raise web.HTTPBadRequest(text="Expected hub.mode=subscribe and hub.challenge.")
        if not same_secret(query.get("hub.verify_token", ""), settings.verify_token):
            raise web.HTTPForbidden(text="hub.verify_token is wrong.")
        challenge = query["hub.challenge"].encode(errors="replace")
        return web.Response(body=challenge, content_type="text/plain")

    async def deliver(request: web.Request) -> web.Response:
        if not (offered := request.headers.get("X-Hub-Signature-256")):
            raise web.HTTPUnauthorized(text="X-Hub-Signature-256 is missing.")
        body = await read_body(request)
        signature = hmac.new(settings.app_secret.encode(), body, "sha256").hexdigest()
        if not same_secret(offered, f"sha256={signature}"):
            raise web.HTTPUnauthorized(text="X-Hub-Signature-256 does not match the body.")
        batches = await asyncio.to_thread(_batches, body)
        try:
            for batch in batches:
                # One app can serve several numbers, and signs for them all with one secret.
                if batch.metadata.phone_number_id == settings.phone_number_id:
                    await take(batch)
        except Exception:
            log.exception("a delivery was not committed", platform="whatsapp")
            raise web.HTTPServiceUnavailable(text="It could not be stored. Try again.") from None
        return web.Response()

    path = settings.webhook_path
    return [web.get(path, verify), web.post(path, deliver)]


def _batches(body: bytes) -> list[Batch]:
    try:
        return [
            msgspec.json.decode(change.value, type=Batch, strict=False)  # Times come as strings.
            for entry in msgspec.json.decode(mended(body), type=_Delivery).entry
            for change in entry.changes
            if change.field == "messages"
        ]
    except (ValueError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"This is not a delivery's JSON: {error}") from None
