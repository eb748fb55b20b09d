"""Asking a running gateway for leave, from Python. Only the standard library is imported."""

import json
import os
import socket
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from core import local_socket
from core.errors import GatehouseError

#: How long a gateway that has been reached may be away, as for a restart.
PATIENCE_SECONDS = 30.0
_POLL_SECONDS, _RETRY_SECONDS, _SLACK_SECONDS = 25.0, 0.25, 10.0


class ClientError(GatehouseError):
    """The gateway refused the call itself: a bad token, a limit, or a malformed request."""

    exit_status = 77


class Unreachable(ClientError):
    """No gateway answered, so there is no decision."""

    exit_status = 69


class Decision(NamedTuple):
    """True only if you may go ahead."""

    id: str
    #: allowed, approved, denied, blocked, expired, cancelled, undeliverable or claimed.
    state: str
    reason: str

    def __bool__(self) -> bool:
        return self.state in ("allowed", "approved")


class _Call(NamedTuple):
    method: str
    path: str
    body: bytes | None
    headers: dict[str, str]
    seconds: float
    pause: float = 0  # Before it is made.


_Answer = tuple[int, bytes] | OSError


class _Exchange:
    """One request from start to decision, without I/O, so that both clients share it."""

    def __init__(self, token: str, asked: dict[str, Any], key: str | None, timeout: float | None):
        try:
            self._body = json.dumps(asked, ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise ClientError(
                "An argument or a folder's name is not UTF-8, so no card could show it as it is."
            ) from None
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "Idempotency-Key": key or os.urandom(16).hex(),
        }
        if not all(value.isascii() and value.isprintable() for value in self._headers.values()):
            raise ClientError("The token and the idempotency key must be printable ASCII.")
        self._deadline = float("inf") if timeout is None else time.monotonic() + timeout
        self._id = ""
        self._open = False  # Whether the gateway may be showing a card for it.

    def calls(self, claim: bool) -> Generator[_Call, _Answer, Decision]:
        decision = yield from self._wait()
        if not (decision and claim):
            return decision
        # Never repeated: if its answer is lost, the yes may be spent.
        path = f"/v1/requests/{self._id}/claim"
        answer = yield _Call("POST", path, None, self._headers, _SLACK_SECONDS)
        if isinstance(answer, OSError) or answer[0] >= 500:
            raise _unreachable(answer)
        return _read(*answer)

    def _wait(self) -> Generator[_Call, _Answer, Decision]:
        away_since, pause = None, 0.0
        while (left := self._deadline - time.monotonic()) > 0:
            # The first wait is short, so that a gateway that hangs is noticed soon.
            wait = min(left, _POLL_SECONDS if self._id else 0.2)
            path = f"/v1/requests{f'/{self._id}' if self._id else ''}?wait={wait:.3f}"
            method, body = ("GET", None) if self._id else ("POST", self._body)
            seconds = min(wait + _SLACK_SECONDS, left + 1)
            self._open = True
            answer = yield _Call(method, path, body, self._headers, seconds, pause)
            if isinstance(answer, OSError) or answer[0] in (502, 503, 504):  # A proxy's too.
                absent = isinstance(answer, ConnectionRefusedError | FileNotFoundError)
                first = not self._id and away_since is None
                away_since, pause = away_since or time.monotonic(), _RETRY_SECONDS
                if (absent and first) or time.monotonic() > away_since + PATIENCE_SECONDS:
                    raise _unreachable(answer)
                continue
            self._open = bool(
                self._id
            )  # A refused POST made nothing, and the key may be another's.
            away_since, pause, decision = None, 0, _read(*answer)
            self._id, self._open = decision.id, decision.state == "pending"
            if not self._open:
                return decision
        if away_since:
            raise _unreachable(answer)
        return Decision(self._id, "expired", "Nobody answered in time.")

    def withdrawal(self) -> _Call | None:
        """What takes the card down, if this ended without the gateway's decision."""
        return _Call("DELETE", "/v1/requests", None, self._headers, 1) if self._open else None


class _Base:
    def __init__(
        self,
        token: str | None = None,
        *,
        url: str | None = None,
        home: str | os.PathLike[str] | None = None,
        tool: str = "",
        session: str = "",
        workspace: str = "",
        guarded: Sequence[str] = (),
    ) -> None:
        """By default it uses `GATEHOUSE_TOKEN`, and `GATEHOUSE_URL` or else the home's socket.

        `tool` names the caller on cards. `session` is what a Session grant is limited to.
        `workspace` is the project's folder, if that is not each call's `directory`. A change to
        one of the `guarded` files is blocked. An empty `url` insists on the socket.
        """
        self._token = (token or os.environ.get("GATEHOUSE_TOKEN", "")).strip()
        self._url = (os.environ.get("GATEHOUSE_URL", "") if url is None else url).rstrip("/")
        self._home = os.path.expanduser(home or os.environ.get("GATEHOUSE_HOME") or "~/.gatehouse")
        self._labels = {"tool": tool, "session": session, "guarded": list(guarded)}
        self._labels["workspace"] = workspace and os.path.abspath(workspace)
        if not self._token:
            raise ClientError("Set GATEHOUSE_TOKEN. `gatehouse token create NAME` makes a token.")
        if self._url and not self._url.startswith(("http://", "https://")):
            raise ClientError("The gateway's URL must begin with http:// or https://.")

    def _exchange(
        self, kind: str, text: str, where: str, detail: str, key: str | None, timeout: float | None
    ) -> _Exchange:
        asked = {"kind": kind, "text": text, "directory": where, "detail": detail, **self._labels}
        return _Exchange(self._token, asked, key, timeout)


class Client(_Base):
    """Each method waits for a `Decision`, or raises `ClientError`.

    A retry with the same `key` finds the same request. After `timeout` seconds it is withdrawn.
    """

    def ask(
        self, action: str, *, detail: str = "", key: str | None = None, timeout: float | None = None
    ) -> Decision:
        """Put an action, described in words, to a person."""
        return self._drive(self._exchange("action", action, "", detail, key, timeout))

    def check(
        self,
        command: str,
        *,
        directory: str = ".",
        key: str | None = None,
        timeout: float | None = None,
        claim: bool = False,
    ) -> Decision:
        """Pass a shell command through the gate. Running it is up to you.

        `claim` spends a yes, so that no other call with the same `key` is given it.
        """
        where = os.path.abspath(directory)
        return self._drive(self._exchange("command", command, where, "", key, timeout), claim)

    def check_write(
        self, path: str, *, directory: str = ".", detail: str = "", timeout: float | None = None
    ) -> Decision:
        """The same for a change to a file. `detail` is shown on the card."""
        where = os.path.abspath(directory)
        return self._drive(self._exchange("write", path, where, detail, None, timeout))

    def _drive(self, exchange: _Exchange, claim: bool = False) -> Decision:
        calls = exchange.calls(claim)
        try:
            call = next(calls)
            while True:
                call = calls.send(self._make(call))
        except StopIteration as end:
            decision: Decision = end.value
            return decision
        finally:
            if withdrawal := exchange.withdrawal():
                self._make(withdrawal)

    def _make(self, call: _Call) -> _Answer:
        time.sleep(call.pause)
        try:
            return _over_tcp(self._url, call) if self._url else _over_socket(self._home, call)
        except OSError as error:
            return error


def _over_socket(home: str, call: _Call) -> tuple[int, bytes]:
    """Importing `http.client` would double a hook's time. HTTP/1.0 needs no framing."""
    body = call.body or b""
    headers = {**call.headers, "Host": "localhost", "Content-Length": len(body)}
    lines = [f"{call.method} {call.path} HTTP/1.0", *(f"{k}: {v}" for k, v in headers.items())]
    with socket.socket(socket.AF_UNIX) as connection, local_socket.address(home) as address:
        connection.settimeout(call.seconds)
        connection.connect(address)
        # A refusal may come before the whole body is sent, and is still there to be read.
        with suppress(BrokenPipeError):
            connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
        with connection.makefile("rb") as stream:
            status, size = stream.readline()[9:12], -1
            while line := stream.readline().strip():
                if line.lower().startswith(b"content-length:"):
                    size = int(line.partition(b":")[2])
            answer = stream.read(size)
    if not status.isdigit() or len(answer) != size:
        raise ConnectionResetError("the answer was cut short")
    return int(status), answer


def _over_tcp(address: str, call: _Call) -> tuple[int, bytes]:
    import http.client
    from urllib.parse import urlsplit

    try:
        url = urlsplit(address)
        kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
        connection = kind(url.netloc, timeout=call.seconds)
    except (ValueError, http.client.InvalidURL) as error:
        raise ClientError(f"The gateway's URL is malformed: {error}.") from None
    try:
        with suppress(BrokenPipeError):
            connection.request(call.method, url.path + call.path, call.body, call.headers)
        response = connection.getresponse()
        return response.status, response.read()
    except http.client.HTTPException as error:
        raise ConnectionResetError(repr(error)) from None
    finally:
        connection.close()


class AsyncClient(_Base):
    """`Client`, for asyncio. Cancelling a call withdraws its request."""

    async def ask(
        self, action: str, *, detail: str = "", key: str | None = None, timeout: float | None = None
    ) -> Decision:
        return await self._drive(self._exchange("action", action, "", detail, key, timeout))

    async def check(
        self,
        command: str,
        *,
        directory: str = ".",
        key: str | None = None,
        timeout: float | None = None,
        claim: bool = False,
    ) -> Decision:
        where = os.path.abspath(directory)  # noqa: ASYNC240
        return await self._drive(self._exchange("command", command, where, "", key, timeout), claim)

    async def check_write(
        self, path: str, *, directory: str = ".", detail: str = "", timeout: float | None = None
    ) -> Decision:
        where = os.path.abspath(directory)  # noqa: ASYNC240
        return await self._drive(self._exchange("write", path, where, detail, None, timeout))

    async def _drive(self, exchange: _Exchange, claim: bool = False) -> Decision:
        calls = exchange.calls(claim)
        try:
            call = next(calls)
            while True:
                call = calls.send(await self._make(call))
        except StopIteration as end:
            decision: Decision = end.value
            return decision
        finally:
            if withdrawal := exchange.withdrawal():
                await self._make(withdrawal)

    async def _make(self, call: _Call) -> _Answer:
        import asyncio

        import aiohttp

        await asyncio.sleep(call.pause)
        url = (self._url or "http://localhost") + call.path
        try:
            with local_socket.address(self._home if not self._url else "/") as address:
                connector = None if self._url else aiohttp.UnixConnector(address)
                async with (
                    asyncio.timeout(call.seconds),
                    aiohttp.ClientSession(connector=connector, headers=call.headers) as session,
                    session.request(call.method, url, data=call.body, allow_redirects=False) as got,
                ):
                    return got.status, await got.read()
        except aiohttp.ClientConnectorError as error:
            return error.os_error
        except (OSError, aiohttp.ClientError) as error:
            return error if isinstance(error, OSError) else ConnectionResetError(repr(error))


def _read(status: int, body: bytes) -> Decision:
    try:
        answer: dict[str, Any] = json.loads(body)
        if status != 200:
            raise ClientError(f"The gateway refused the call: {answer['error']}")
        return Decision(answer["id"], answer["state"], answer["reason"])
    except (ValueError, LookupError, TypeError):
        raise Unreachable(
            f"The answer (HTTP {status}) was not a gateway's. Check the URL."
        ) from None


def _unreachable(answer: _Answer) -> Unreachable:
    cause = answer.strerror or repr(answer) if isinstance(answer, OSError) else f"HTTP {answer[0]}"
    return Unreachable(f"The gateway cannot be reached ({cause}). See `gatehouse gateway status`.")
