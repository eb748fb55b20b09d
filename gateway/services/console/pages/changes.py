"""What turns changed in each workspace, and taking it back."""

import os
import secrets
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from aiohttp import web

from adapters.console.adapter import CHAT, OWNER
from approvals.actions import Caller, Surface
from approvals.requests.refusals import Refused
from core import redaction
from core.errors import GatehouseError
from core.people import Conversation, Role
from gateway.chat.rollbacks import Rollbacks
from gateway.services.console.page_request import Handler, PageRequest
from sandbox.backends import Backends
from sandbox.checkpoints.engine import Engine
from sandbox.checkpoints.entries import CheckpointError, Scope
from sandbox.checkpoints.reports import headline
from sandbox.checkpoints.turns import Order

MAX_TURNS = 50
MAX_PATH = 20_000  # Encoded.
_CONVERSATION = Conversation(CHAT, OWNER.id)


class ChangesPage:
    name = "changes"

    def __init__(self, backends: Backends, rollbacks: Rollbacks) -> None:
        self._backends, self._rollbacks = backends, rollbacks
        self._checkpoints = backends.checkpoints

    def routes(self) -> dict[str, Handler]:
        return {
            "GET changes": self._page,
            "POST plan-rollback": self._plan,
            "POST rollback": self._roll_back,
        }

    async def _page(self, request: PageRequest) -> web.Response:
        ask, own = self._checkpoints.ask, self._backends.workspace(_CONVERSATION, Role.OWNER)
        facts: dict[str, object] = {"turns": [], "details": None, "usage": None, "others": []}
        scope, problems = await self._scope(request), self._checkpoints.problems
        try:
            if scope and os.path.isdir(self._checkpoints.folder):  # noqa: ASYNC240
                if key := request.text("turn"):
                    mask = partial(redaction.mask, config=request.config, always=True)
                    facts["details"] = await ask(Engine.details, scope.workspace, key, "", mask)
                else:
                    facts["turns"] = await ask(Engine.history, scope.workspace, MAX_TURNS)
                    facts["usage"] = await ask(Engine.usage, scope)
                    facts["others"] = [
                        w for w in await ask(Engine.workspaces) if w != scope.workspace
                    ]
        except CheckpointError:
            problems = self._checkpoints.problems
        return await request.show(
            "changes",
            workspace=scope.workspace if scope else "",
            state=self._backends.undo_state(own),
            problems=problems,
            headline=headline,
            encoded=_encoded,
            **facts,
        )

    async def _plan(self, request: PageRequest) -> web.Response:
        scope, path = await self._needed_scope(request), _decoded(request, "path")
        planned = await self._checkpoints.ask(Engine.preview, scope, request.text("turn"), path)
        facts = {"workspace": scope.workspace, "encoded": _encoded}
        return await request.show("rollback", rollback=planned, done=False, **facts)

    async def _roll_back(self, request: PageRequest) -> web.Response:
        scope = await self._needed_scope(request)
        order = Order(request.text("turn"), _decoded(request, "path"), request.number("last"))
        summary = await self._checkpoints.ask(Engine.summary, scope.workspace, order.turn)
        if summary is None:
            raise GatehouseError("That turn is no longer on record.")
        turn = f"console-{secrets.token_hex(8)}"
        caller = Caller(OWNER, Role.OWNER, _CONVERSATION, Surface.CHAT, turn)
        try:
            done = await self._rollbacks.carry_out(caller, scope, summary.turn.number, order)
        except Refused as refusal:
            raise GatehouseError(f"Not rolled back. {refusal.why}") from refusal
        return await request.show("rollback", rollback=done, done=True)

    async def _scope(self, request: PageRequest) -> Scope | None:
        """The owners' workspace, or another that has turns on record."""
        folder = self._backends.local_folder(self._backends.workspace(_CONVERSATION, Role.OWNER))
        if (wanted := _decoded(request, "workspace")) and wanted != str(folder):
            if wanted not in await self._checkpoints.ask(Engine.workspaces):
                raise GatehouseError("No turn on record has changed that workspace.")
            folder = Path(wanted)
        return await self._checkpoints.scope(folder) if folder else None

    async def _needed_scope(self, request: PageRequest) -> Scope:
        if (scope := await self._scope(request)) is None:
            raise GatehouseError("The workspace is not a folder of this machine.")
        return scope


def _encoded(path: str) -> str:
    """A file's name need not be text."""
    return quote(os.fsencode(path))


def _decoded(request: PageRequest, name: str) -> str:
    return os.fsdecode(unquote_to_bytes(request.text(name, MAX_PATH)))
