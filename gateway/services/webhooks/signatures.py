"""Whether a delivery comes from someone who holds its route's secret."""

import base64
import hmac
import re
from collections.abc import Mapping

from adapters.listener import same_secret
from gateway.runtime.side_server import Rejected

TOLERANCE_SECONDS = 300
_GITHUB, _GITLAB = "X-Hub-Signature-256", "X-Gitlab-Token"
_STANDARD = ("webhook", "svix")  # What the headers of Standard Webhooks begin with.
_UNSIGNED_IDS = ("X-GitHub-Delivery", "Idempotency-Key", "X-Gitlab-Event-UUID", "X-Request-ID")


def verify(headers: Mapping[str, str], body: bytes, secret: str, now: float) -> str:
    """Returns the sender's id for this delivery, if it gave one. Raises `Rejected`."""
    if not secret:
        raise Rejected(401, "This route has no usable secret, so it accepts nothing.")
    for prefix in _STANDARD:
        if f"{prefix}-signature" in headers:
            return _standard(headers, prefix, body, secret, now)
    if _GITHUB in headers:
        name, expected = _GITHUB, f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
    elif _GITLAB in headers:
        name, expected = _GITLAB, secret
    else:
        raise Rejected(401, f"It is not signed. Send {_GITHUB}, {_GITLAB} or webhook-signature.")
    if not same_secret(headers[name], expected):
        raise Rejected(401, f"{name} does not match this route's secret.")
    return next((headers[each] for each in _UNSIGNED_IDS if headers.get(each)), "")


def _standard(headers: Mapping[str, str], prefix: str, body: bytes, secret: str, now: float) -> str:
    id, stamp = headers.get(f"{prefix}-id", ""), headers.get(f"{prefix}-timestamp", "")
    if not id or not re.fullmatch(r"[0-9]{1,15}", stamp):
        raise Rejected(401, f"Send {prefix}-id, and {prefix}-timestamp in whole seconds.")
    signed = f"{id}.{stamp}.".encode(errors="surrogateescape") + body
    digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in _keys(secret))
    offered = headers[f"{prefix}-signature"].split()
    if not any(same_secret(each, f"v1,{ours.decode()}") for ours in digests for each in offered):
        raise Rejected(401, f"{prefix}-signature does not match this route's secret.")
    if abs(now - int(stamp)) > TOLERANCE_SECONDS:
        raise Rejected(401, f"{prefix}-timestamp is over {TOLERANCE_SECONDS} s from this clock.")
    return id


def _keys(secret: str) -> list[bytes]:
    """The standard's secrets are base64. Some senders sign with the text as it stands."""
    text = secret.removeprefix("whsec_").rstrip("=")
    try:
        decoded = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        decoded = b""
    return list(filter(None, [decoded, secret.encode()]))
