"""Reading a delivery's body, and filling a route's template from it."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from agent.instructions import untrusted
from core.config.platforms import WebhookRoute
from core.json_bodies import in_utf8, mended
from gateway.runtime.side_server import Rejected

MAX_VALUE = 20_000  # Characters that one placeholder stands for.
MAX_FIELDS = 1000  # Of a form.
EVENT_HEADERS = ("X-GitHub-Event", "X-Gitlab-Event")
_DEFAULT = "A webhook delivered the event {event_type}. Summarise it.\n{__raw__}"
_PLACEHOLDER = re.compile(r"\{([A-Za-z_0-9][\w.-]*)\}")
_FORM = "application/x-www-form-urlencoded"


def read(
    body: bytes, content_type: str, named: Mapping[str, str], route: WebhookRoute
) -> tuple[str, str] | None:
    """The event and its filled template, or None if the route ignores it. Raises `Rejected`.

    `named` holds the request's `EVENT_HEADERS`.
    """
    payload = parse(body, content_type)
    events = event_of(named, payload)
    is_ping = named.get("X-GitHub-Event") == "ping"
    if (route.events or is_ping) and not set(events) & set(route.events):
        return None
    event = events[0][:100] if events else "unknown"
    return event, fill(route.prompt, payload, event, str if route.deliver_only else untrusted)


def parse(body: bytes, content_type: str) -> Any:
    """Raises `Rejected`."""
    try:
        body = in_utf8(body)
        # curl calls whatever it is given a form.
        if content_type == _FORM and not body.lstrip().startswith((b"{", b"[")):
            pairs = parse_qsl(body.decode(), True, True, errors="strict", max_num_fields=MAX_FIELDS)
            form = dict(pairs)
            if "payload" not in form:
                return form
            body = form["payload"].encode()
        return msgspec.json.decode(mended(body))
    except RecursionError:
        raise Rejected(400, "The JSON is nested too deeply.") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise Rejected(400, f"The body is not JSON or a form in UTF-8: {error}"[:300]) from None


def event_of(headers: Mapping[str, str], payload: Any) -> list[str]:
    """The names that this event goes by, the chief one first."""
    names = [headers.get(name) for name in EVENT_HEADERS]
    if isinstance(payload, dict) and not names[0]:
        names += [payload.get(key) for key in ("event_type", "type", "object_kind")]
    return [name for name in names if isinstance(name, str) and name.isprintable() and name]


def fill(template: str, payload: Any, event: str, mark: Callable[[str], str] = str) -> str:
    """One pass, so a placeholder inside a value stays text. `mark` wraps each value."""

    def value(match: re.Match[str]) -> str:
        found = payload
        try:
            for step in match[1].split(".") if match[1] != "__raw__" else ():
                found = found[int(step)] if isinstance(found, list) else found[step]
        except (LookupError, TypeError, ValueError):
            if match[1] != "event_type":
                return match[0]
            found = event
        try:
            text = found if isinstance(found, str) else msgspec.json.encode(found).decode()
        except RecursionError:
            raise Rejected(400, "The JSON is nested too deeply.") from None
        return mark(text if len(text) <= MAX_VALUE else f"{text[:MAX_VALUE]}… (cut short)")

    return _PLACEHOLDER.sub(value, template.strip() or _DEFAULT)
