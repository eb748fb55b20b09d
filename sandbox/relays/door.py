"""One command's way to the gateway: a socket that only its own sandbox is shown."""

import asyncio
import os
import secrets
import socket
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import replace

import structlog

from core.errors import GatehouseError
from sandbox.base.passage import Passage
from sandbox.relays import shims
from sandbox.relays.call import Call, InPlace, Setting
from sandbox.relays.channel import Channel
from sandbox.relays.inside import wire
from sandbox.relays.inside.shim import NOT_RUN

log = structlog.get_logger()
MAX_AT_ONCE = 32  # Of one command. Further calls wait their turn.
MAX_NOTES = 10


class Door(Passage):
    """Adds the relays to the command's passage through the network."""

    def __init__(self, inner: Passage, setting: Setting) -> None:
        """Raises `OSError`."""
        super().__init__(opened=inner.opened)
        self._inner, self._setting = inner, replace(setting, note=self._note)
        self.clock, self.namespace = inner.clock, inner.namespace
        self.pid = 0
        self.calls: set[asyncio.Task[None]] = set()
        self._notes: dict[str, None] = {}
        self._path = setting.equipment.folder / f"door-{secrets.token_hex(8)}"
        self._listener = _listening(str(self._path))
        self.files = inner.files | {
            wire.DOOR: str(self._path),
            wire.SHIMS: str(setting.equipment.shims),
        }
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._listener, self._accept)

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        variables = self._inner.variables(env)
        variables["PATH"] = f"{shims.BIN}:{variables.get('PATH', os.defpath)}"
        self._setting.variables.update(variables)
        return variables

    def started(self, pid: int) -> None:
        self.pid = pid
        self._inner.started(pid)

    @property
    def notes(self) -> str:
        return " ".join(filter(None, [self._inner.notes, *self._notes]))

    async def settle(self) -> None:
        """Its shims have gone with it, and so their calls end."""
        for call in self.calls:
            call.cancel()
        await asyncio.gather(*self.calls, return_exceptions=True)
        await self._inner.settle()

    def leave(self, *, stopped: bool) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        self._path.unlink(missing_ok=True)
        for call in self.calls:
            call.cancel()
        self._inner.leave(stopped=stopped)

    def _note(self, text: str) -> None:
        if text and len(self._notes) < MAX_NOTES:
            self._notes[text] = None

    def _accept(self) -> None:
        with suppress(OSError):  # Out of files for now, or the shim has gone.
            connected = self._listener.accept()[0]
            call = asyncio.create_task(self._serve(Channel(connected)))
            self.calls.add(call)
            call.add_done_callback(lambda _: connected.close())
            call.add_done_callback(self._ended)
        if len(self.calls) >= MAX_AT_ONCE:
            self._loop.remove_reader(self._listener)

    def _ended(self, call: asyncio.Task[None]) -> None:
        self.calls.discard(call)
        if len(self.calls) == MAX_AT_ONCE - 1 and self._listener.fileno() >= 0:
            self._loop.add_reader(self._listener, self._accept)

    async def _serve(self, channel: Channel) -> None:
        cleanup = AsyncExitStack()
        try:
            with suppress(ConnectionError):
                await channel.send(*await self._answer(channel, cleanup))
        finally:
            # The command's end cancels this task, which must not leave a program running.
            closing = asyncio.ensure_future(cleanup.aclose())
            while not closing.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.shield(closing)

    async def _answer(self, channel: Channel, cleanup: AsyncExitStack) -> tuple[bytes, bytes]:
        try:
            return wire.EXIT, bytes([await Call(channel, self._setting, cleanup).serve()])
        except InPlace as why:
            return wire.IN_PLACE, str(why).encode()
        except ConnectionError:
            raise
        except (GatehouseError, OSError) as error:
            text = str(error)
        except Exception:
            log.exception("a relayed call failed")
            text = "Not run: the gateway could not relay it, and its log says why."
        return wire.EXIT, bytes([NOT_RUN]) + text.encode(errors="replace")


def _listening(path: str) -> socket.socket:
    """By way of a descriptor, as a socket's own path may have only 107 bytes."""
    folder, name = os.path.split(path)
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
    opened = os.open(folder, os.O_PATH)
    try:
        listener.bind(f"/proc/self/fd/{opened}/{name}")
        listener.listen(128)
    except OSError:
        listener.close()
        raise
    finally:
        os.close(opened)
    return listener
