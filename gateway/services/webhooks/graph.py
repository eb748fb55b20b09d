"""Microsoft Graph's change notifications: its settings, and reading a batch."""

import hashlib
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Any

import msgspec

from adapters.listener import same_secret
from agent.instructions import untrusted
from core.config.platforms import MsgraphWebhookSettings, WebhookRoute
from core.config.schema import Config
from core.database import Db
from core.errors import ConfigError
from gateway.access.targets import TargetError
from gateway.runtime.side_server import Binding, Rejected
from gateway.services.webhooks import payloads, routes
from gateway.services.webhooks.server import BODY_SECONDS, ID_SECONDS

KIND = PLATFORM = "msgraph_webhook"
SOURCE = "graph"  # The name of its one route.
MAX_BATCH = 1000
MAX_CLIENT_STATE = 128  # Graph's own limit.
LIFECYCLE_SECONDS = 86400  # Graph repeats these as often as every few minutes.
_PROMPT = "Microsoft Graph sent this change notification. Summarise it.\n{notification}"
#: The secret, and what may differ between two deliveries of one notification.
_NOT_ITS_OWN = ("clientState", "subscriptionExpirationDateTime")
_LIFECYCLE = {
    "reauthorizationRequired": "will pause unless it is renewed or reauthorized",
    "subscriptionRemoved": "was removed. Create it again",
    "missed": "missed some notifications. Fetch those changes with a delta query",
}


@dataclass(frozen=True)
class Notification:
    key: str  # By which a repeat is known,
    seconds: int  # for this long.
    text: str  # A run's prompt or, for a lifecycle event, what the owners are told.
    is_lifecycle: bool = False


@dataclass(frozen=True)
class Batch:
    notifications: list[Notification]
    genuine: int  # Also those for other resources.
    forged: int


def enabled(config: Config) -> dict[str, WebhookRoute]:
    settings = config.platforms.msgraph_webhook
    route = WebhookRoute(skills=settings.skills, deliver=settings.deliver)
    return {SOURCE: route} if settings.enabled else {}


def binding(db: Db, config: Config) -> Binding | None:
    """Where to listen, if at all. Raises `ConfigError` for settings that cannot work."""
    settings, where = config.platforms.msgraph_webhook, f"platforms.{PLATFORM}"
    if not settings.enabled:
        return None
    if not 0 < len(settings.client_state.strip()) <= MAX_CLIENT_STATE:
        raise ConfigError(
            f"{where} needs a client_state of up to {MAX_CLIENT_STATE} characters. Set "
            "MSGRAPH_WEBHOOK_CLIENT_STATE to the clientState of your subscriptions, such as the "
            "output of `openssl rand -hex 32`."
        )
    if not settings.is_on_loopback and not settings.allowed_source_cidrs:
        raise ConfigError(
            f"{where} would take requests from anywhere. List Graph's or your proxy's addresses "
            "in allowed_source_cidrs, or set host to 127.0.0.1."
        )
    networks(settings)
    try:
        routes.chats_of(db, config, enabled(config)[SOURCE])
    except TargetError as error:
        raise ConfigError(f"{where}.deliver: {error}") from None
    return Binding(settings.host, settings.port, settings.max_body_bytes)


def networks(settings: MsgraphWebhookSettings) -> list[IPv4Network | IPv6Network]:
    """Raises `ConfigError`."""
    found = []
    for each in settings.allowed_source_cidrs:
        try:
            found.append(ip_network(each, strict=False))
        except ValueError:
            raise ConfigError(
                f"{each[:60]!a} in platforms.{PLATFORM}.allowed_source_cidrs is not a network. "
                "Write each like 192.0.2.0/24, with commas between them."
            ) from None
    return found


def read(body: bytes, settings: MsgraphWebhookSettings) -> Batch:
    """Each notification is judged alone, since a batch can mix subscriptions. Raises `Rejected`."""
    payload = payloads.parse(body, "application/json")
    items = payload.get("value") if isinstance(payload, dict) else None
    if not isinstance(items, list):
        raise Rejected(400, 'The body must be {"value": [notifications]}.')
    if len(items) > MAX_BATCH:
        raise Rejected(413, f"A batch may hold {MAX_BATCH:,} notifications.")
    genuine = [item for item in items if _is_genuine(item, settings.client_state.strip())]
    try:
        found = [each for item in genuine if (each := _notification(item, settings))]
    except RecursionError:
        raise Rejected(400, "The JSON is nested too deeply.") from None
    return Batch(found, len(genuine), len(items) - len(genuine))


def _is_genuine(item: Any, secret: str) -> bool:
    offered = item.get("clientState") if isinstance(item, dict) else None
    return isinstance(offered, str) and same_secret(offered.strip(), secret)


def _notification(item: dict[str, Any], settings: MsgraphWebhookSettings) -> Notification | None:
    subscription, resource = str(item.get("subscriptionId", "")), str(item.get("resource", ""))
    if event := item.get("lifecycleEvent"):
        what = _LIFECYCLE.get(str(event), f"had the lifecycle event {str(event)[:60]!a}")
        text = f"⚠ The Microsoft Graph subscription {subscription[:60]!a} {what}."
        return Notification(_digest([subscription, event]), LIFECYCLE_SECONDS, text, True)
    accepted = settings.accepted_resources
    if accepted and not any(_is_within(resource, pattern) for pattern in accepted):
        return None
    # Not by `id` alone, which is optional, and which Graph does not promise to be unique.
    key = _digest({name: value for name, value in item.items() if name not in _NOT_ITS_OWN})
    shown = {k: v for k, v in item.items() if k not in ("clientState", "encryptedContent")}
    change = str(item.get("changeType", ""))
    values = {
        "notification": shown,
        "resource": resource,
        "change_type": change,
        "subscription_id": subscription,
    }
    text = payloads.fill(settings.prompt.strip() or _PROMPT, values, change, untrusted)
    return Notification(key, ID_SECONDS if _is_distinct(item) else BODY_SECONDS, text)


def _is_distinct(item: dict[str, Any]) -> bool:
    """If not, as for a drive, a later change looks exactly like a repeat."""
    data = item["resourceData"] if isinstance(item.get("resourceData"), dict) else {}
    happens_once = str(item.get("changeType")).lower() in ("created", "deleted") and data.get("id")
    return bool(item.get("id") or data.get("@odata.etag") or happens_once)


def _is_within(resource: str, pattern: str) -> bool:
    """Graph spells one path as `users/ID`, `Users/ID` and `users('ID')`."""
    resource, start = (
        text.strip().lower().replace("('", "/").replace("')", "").strip("/")
        for text in (resource, pattern.strip().removesuffix("*"))
    )
    return not start or resource == start or resource.startswith(f"{start}/")


def _digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()
