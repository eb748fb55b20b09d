"""On a secret's host: the value goes into each request, and out of each answer."""

from collections.abc import Awaitable, Callable, Iterator, Mapping

import h11

from core.visible import cut
from sandbox.network import secrets
from sandbox.network.http_relay import Editor, Head, with_headers, without
from sandbox.network.masking import Inflater, Mask
from sandbox.network.url_guard import UrlBlocked

MAX_PATH_SHOWN = 2000
#: By these, many servers take a GET for another method.
_OVERRIDES = (b"x-http-method-override", b"x-http-method", b"x-method-override")


class SecretEditor(Editor):
    """It follows no redirect. The client does, and has only the placeholder to carry along."""

    def __init__(
        self,
        values: Callable[[], Mapping[str, str]],
        permit: Callable[[tuple[str, ...], str, str], Awaitable[None]],
    ) -> None:
        """`permit` takes the secrets' names, the method and the path, and raises for a no."""
        self._values, self._permit = values, permit
        self._known: set[str] = set()  # Also those that have been replaced since.
        self._mask = Mask(())
        self._inflater: Inflater | None = None

    async def request(self, request: h11.Request) -> h11.Request:
        if names := secrets.fill(request.headers, self._values())[1]:
            if b"upgrade" in dict(request.headers) or request.method == b"CONNECT":
                why = "a secret is not sent with a WebSocket, whose answers cannot be masked"
                raise UrlBlocked("network-secret-upgrade", why)
            if (method := _method(request)) not in ("GET", "HEAD"):
                await self._permit(
                    tuple(names), method, cut(request.target.decode(), MAX_PATH_SHOWN)
                )
        values = self._values()  # A card may have been open for long.
        if not self._known.issuperset(values.values()):
            self._known.update(values.values())
            self._mask = Mask(self._known)
        # An answer that comes in ranges could show a secret a piece at a time.
        kept = without(request, b"accept-encoding", b"range", b"if-range", b"request-range")
        headers = secrets.fill(kept, {name: values[name] for name in names if name in values})[0]
        headers.append((b"Accept-Encoding", b"identity"))
        return h11.Request(method=request.method, target=request.target, headers=headers)

    def head(self, head: Head) -> Head:
        named = (value.lower() for name, value in head.headers if name == b"content-encoding")
        encoding = b",".join(value for value in named if value not in (b"", b"identity"))
        self._inflater = Inflater(encoding) if encoding else None
        headers = without(head, *(b"content-encoding", b"content-length") * bool(encoding))
        mask = self._mask.whole
        return with_headers(head, ((mask(n), mask(v)) for n, v in headers), mask(head.reason))

    def body(self, data: bytes) -> Iterator[bytes]:
        return map(self._mask.feed, self._inflater.pieces(data) if self._inflater else [data])

    def end(self, end: h11.EndOfMessage) -> Iterator[h11.Event]:
        if rest := self._mask.end():
            yield h11.Data(rest)
        yield h11.EndOfMessage()


def _method(request: h11.Request) -> str:
    """As a card should show it. Only a plain GET or HEAD comes out as just that."""
    found = dict(request.headers)
    method = request.method[:40].decode()
    for name in _OVERRIDES:
        if name in found:
            return f"{method} as {found[name][:40].decode('latin-1')}"
    has_body = b"transfer-encoding" in found or found.get(b"content-length", b"0") != b"0"
    return f"{method} with a body" if has_body and method in ("GET", "HEAD") else method
