"""What the settings say about each route, and what its runs are."""

import re
from typing import TYPE_CHECKING

from approvals.actions import Caller, Surface
from core.config.platforms import WebhookRoute
from core.config.schema import Config
from core.database import Db
from core.errors import ConfigError
from core.people import Chat, Conversation, Person, Role
from core.replies import Block, Reply
from gateway import targets
from gateway.runs import sql as runs
from gateway.runs.runner import Order, Result
from gateway.runs.sql import Run
from gateway.side_server import Binding
from gateway.targets import TargetError

if TYPE_CHECKING:
    from gateway.app import Gateway

KIND = PLATFORM = "webhook"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_NO_SECRET = "INSECURE_NO_AUTH"  # Hermes reads this as "check nothing", so everyone knows it.


def enabled(config: Config) -> dict[str, WebhookRoute]:
    settings = config.platforms.webhook
    return {} if settings.enabled is False else settings.routes


def secret_of(config: Config, route: WebhookRoute) -> str:
    secret = route.secret or config.platforms.webhook.secret
    unset = secret == _NO_SECRET or not secret.strip() or re.fullmatch(r"\$\{\w+\}", secret)
    return "" if unset else secret


def chats_of(db: Db, config: Config, route: WebhookRoute) -> list[Chat]:
    """Raises `TargetError`."""
    extra, target = route.deliver_extra, route.deliver
    thread = extra.get("thread_id") or extra.get("message_thread_id")
    if chat := extra.get("chat_id"):
        target = ":".join(filter(None, [target, chat, thread]))
    if "{" in target:
        raise TargetError("A payload cannot choose where it is delivered. Name one chat.")
    chats = targets.resolve(db, config, target)
    if thread and not chat:
        return [Chat(each.platform, each.id, each.thread or thread) for each in chats]
    return chats


def binding(db: Db, config: Config) -> Binding | None:
    """Where to listen, if at all. Raises `ConfigError` for a route that cannot work."""
    settings, routes = config.platforms.webhook, enabled(config)
    for name, route in routes.items():
        where = f"platforms.webhook.routes.{name}"
        if not _NAME.fullmatch(name):
            raise ConfigError(f"{where}: name it with up to 64 letters, digits, _ . and -.")
        if not secret_of(config, route):
            raise ConfigError(
                f"{where} has no secret. Set its `secret`, or WEBHOOK_SECRET, "
                "to the output of `openssl rand -hex 32`."
            )
        if route.deliver_only and route.deliver.lower() in (*targets.NOWHERE, "origin"):
            raise ConfigError(f"{where}: deliver_only needs a chat in `deliver`.")
        try:
            chats_of(db, config, route)
        except TargetError as error:
            raise ConfigError(f"{where}.deliver: {error}") from None
    on = settings.enabled or routes
    return Binding(settings.host, settings.port, settings.max_body_bytes) if on else None


class Routes:
    """The runner's `Kind` for webhooks."""

    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway

    def caller(self, db: Db, run: Run) -> Caller | None:
        """Strangers write payloads, so a route is a user of its own, never an owner."""
        name = run.source
        if name not in enabled(self._gateway.source.current):
            return None
        conversation, source = Conversation(Chat(PLATFORM, name), name), f"webhook route {name}"
        person = Person(PLATFORM, name)
        return Caller(person, Role.USER, conversation, Surface.UNATTENDED, run.turn, source)

    def order(self, db: Db, run: Run) -> Order:
        return Order(run.input, self._route(run).skills)

    def chats(self, db: Db, run: Run) -> list[Chat]:
        return chats_of(db, self._gateway.source.current, self._route(run))

    def conclude(self, db: Db, run: Run, result: Result) -> None:
        if not result.speaks:
            return
        heading = {"failed": " failed:", "blocked": " (something was refused):"}
        title = Block("plain", f"Webhook {run.source}{heading.get(result.outcome, ':')}")
        reply = Reply((title, *result.reply.blocks))
        try:
            for chat in self.chats(db, run):
                self._gateway.courier.put(db, chat, reply)
        except TargetError as error:
            runs.correct(db, run.id, "failed")
            text = f"⚠ A delivery to webhook {run.source} had nowhere to go. {error}"
            self._gateway.tell_owners(db, Reply.plain(text))

    def _route(self, run: Run) -> WebhookRoute:
        if route := enabled(self._gateway.source.current).get(run.source):
            return route
        raise TargetError("Its route has been removed.")
