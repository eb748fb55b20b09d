"""What the settings say about each route, and what its runs are."""

import re
import time
from collections.abc import Callable

from approvals.actions import Caller, Surface
from core import audit
from core.config.platforms import WebhookRoute
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db
from core.errors import ConfigError
from core.people import Chat, Conversation, Person, Role
from core.replies import Block, Reply
from core.visible import cut
from gateway.access import targets
from gateway.access.targets import TargetError
from gateway.delivery.outbox import Outbox
from gateway.runtime.side_server import Binding
from gateway.services.runs import sql as runs
from gateway.services.runs.kind import Order, Result
from gateway.services.runs.sql import Run

KIND = PLATFORM = "webhook"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_AUDITED_CHARS = 300
_NO_SECRET = "INSECURE_NO_AUTH"  # Hermes reads this as "check nothing", so everyone knows it.


def enabled(config: Config) -> dict[str, WebhookRoute]:
    settings = config.platforms.webhook
    routes = {} if settings.enabled is False else settings.routes
    return {name: route for name, route in routes.items() if route.enabled}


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


def forget_old(db: Db, now: float) -> None:
    db.execute("DELETE FROM webhook_deliveries WHERE keep_until < ?", (now,))


def is_new(db: Db, name: str, key: str, keep_until: float) -> bool:
    """Whether a delivery is no repeat. From now on it is one."""
    remember = "INSERT OR IGNORE INTO webhook_deliveries VALUES (?, ?, ?)"
    return bool(db.execute(remember, (name, key, keep_until)).rowcount)


def forget(db: Db, name: str, key: str) -> None:
    db.execute("DELETE FROM webhook_deliveries WHERE route = ? AND key = ?", (name, key))


def queue(db: Db, name: str, key: str, text: str, now: float, kind: str = KIND) -> None:
    """The first line of a run's input is the key by which a repeat of its delivery is known."""
    runs.add(db, kind, name, f"{key}\n{text}", now)


def record(db: Db, name: str, outcome: str, subject: str, now: float, kind: str = KIND) -> None:
    person = f"{kind}:{name}"
    audit.record(db, "webhook", now=now, person=person, subject=subject, outcome=outcome)


class WebhookRuns:
    """The runner's `Kind` for webhooks, and for Microsoft Graph as a platform with one route."""

    def __init__(
        self,
        source: ConfigSource,
        outbox: Outbox,
        kind: str = KIND,
        routes: Callable[[Config], dict[str, WebhookRoute]] = enabled,
    ) -> None:
        self._source, self._outbox, self._kind, self._routes = source, outbox, kind, routes

    def caller(self, db: Db, run: Run) -> Caller | None:
        """Strangers write payloads, so a route is a user of its own, never an owner."""
        name = run.source
        if name not in self._routes(self._source.current):
            return None
        conversation, person = Conversation(Chat(self._kind, name), name), Person(self._kind, name)
        source = f"{self._kind} route {name}"
        return Caller(person, Role.USER, conversation, Surface.UNATTENDED, run.turn, source)

    def order(self, db: Db, run: Run) -> Order:
        return Order(run.input.partition("\n")[2], self._route(run).skills)

    def chats(self, db: Db, run: Run) -> list[Chat]:
        return chats_of(db, self._source.current, self._route(run))

    def conclude(self, db: Db, run: Run, result: Result) -> None:
        if not result.speaks:
            return None
        try:
            chats = self.chats(db, run)
        except TargetError as error:
            runs.correct(db, run.id, "failed")
            return self._fail(db, run, result.acted, f"It had nowhere to go. {error}", [])
        if result.outcome == "failed":
            return self._fail(db, run, result.acted, result.reply.text, chats)
        note = " (something was refused)" if result.outcome == "blocked" else ""
        reply = Reply((Block("plain", f"Webhook {run.source}{note}:"), *result.reply.blocks))
        for chat in chats:
            self._outbox.put_result(db, chat, reply)
        return None

    def cut_off(self, db: Db, run: Run) -> None:
        why = "Its route was removed or switched off."
        record(db, run.source, "dropped", why, time.time(), self._kind)

    def _fail(self, db: Db, run: Run, acted: bool, why: str, chats: list[Chat]) -> None:
        why = self._source.mask(why)
        record(db, run.source, "failed", cut(why, _AUDITED_CHARS), time.time(), self._kind)
        advice = "It may have used a tool, so a resend of this delivery is ignored."
        if self._kind != KIND:
            advice = "Graph does not send a notification again once it has been accepted."
        elif not acted:
            forget(db, run.source, run.input.partition("\n")[0])
            advice = "Nothing was done. Have the sender deliver it again."
        # An outage fails every delivery, so the owners hear only of the first.
        if [outcome for _, outcome in runs.outcomes(db, self._kind, run.source)[1:2]] != ["failed"]:
            chats = [*chats, *targets.resolve(db, self._source.current, "owners")]
            advice += " The audit log lists any more that fail."
        reply = Reply.plain(f"⚠ Webhook {run.source} failed: {why}\n{advice}")
        for chat in dict.fromkeys(chats):
            self._outbox.put(db, chat, reply)

    def _route(self, run: Run) -> WebhookRoute:
        if route := self._routes(self._source.current).get(run.source):
            return route
        raise TargetError("Its route has been removed.")
