"""`/changes`, `/rollback` and the Undo button."""

import re
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

from approvals.requests import sql as requests
from approvals.requests.refusals import Refused
from core import redaction
from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError
from core.events import Message, Press
from core.people import Conversation, Role
from core.replies import Block, File, Reply
from core.store import Store
from core.times import clock
from gateway.chat import rollbacks
from gateway.chat.confirmations import Confirmations
from gateway.chat.conversations import Conversations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.delivery.inbox import Inbox
from sandbox.backends import Backends
from sandbox.checkpoints import scopes
from sandbox.checkpoints.diff import shown_path
from sandbox.checkpoints.engine import Engine, Which
from sandbox.checkpoints.entries import Scope
from sandbox.checkpoints.recording import undo_button
from sandbox.checkpoints.reports import Listing, Rollback, headline
from sandbox.checkpoints.service import BEHIND
from sandbox.checkpoints.turns import Order, Turn

LISTED_FILES = 20
LISTED_LINE = 200
DIFF_IN_MESSAGE = 1500  # Characters. A longer one is sent as a file.
_SETTING = "destructive_slash_confirm"
_KEY = re.compile(r"@([0-9a-f]{24})")
_CUT_OFF = (
    "The gateway restarted during that rollback. If it had begun, it has now been finished. "
    "/changes shows what was done last."
)


class _Waiting(NamedTuple):
    conversations: Conversations
    conversation: Conversation

    def waiting(self, on_a_person: bool) -> None:
        self.conversations.set_waiting(self.conversation, on_a_person)


class ChangeCommands:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        inbox: Inbox,
        backends: Backends,
        conversations: Conversations,
        confirmations: Confirmations,
        restorer: rollbacks.Rollbacks,
    ) -> None:
        self._store, self._source, self._inbox, self._backends = store, source, inbox, backends
        self._conversations, self._confirmations = conversations, confirmations
        self._restorer, self._checkpoints = restorer, backends.checkpoints

    def commands(self) -> tuple[Command, ...]:
        return (
            Command("changes", "a turn's changes to files: [N] [path]", self._changes, True),
            Command("rollback", "take them back: [N] [path]", self._rollback, True),
        )

    def press(self, db: Db, press: Press, _role: Role) -> str:
        """As if the presser had typed it, so it reaches only what they may."""
        key = f"@{press.data.partition(':')[2]}"
        if not _KEY.fullmatch(key):
            return "That button is not known here."
        typed = Message(
            key=f"undo/{press.key}",
            chat=press.chat,
            sender=press.sender,
            shared=press.shared,
            sent_at=time.time(),
            text=f"/rollback {key}",
        )
        self._inbox.accept(db, typed)
        return "Looking at what changed."

    async def _changes(self, call: Invocation, arguments: str) -> None:
        scope = await self._scope(call, arguments)
        which, path = _chosen(arguments, scope)
        mask = partial(redaction.mask, config=self._source.current, always=True)
        found = await self._checkpoints.ask(Engine.details, scope.workspace, which, path, mask)
        usage = await self._checkpoints.ask(Engine.usage, scope)
        (turn, tally), file = found.summary, None
        blocks = [
            Block("plain", f"{self._title(turn)}\n{headline(tally)}."),
            *self._listed("", found.files),
        ]
        data = found.diff.encode()
        if len(found.diff) > DIFF_IN_MESSAGE and len(data) <= call.limits.file_bytes:
            file = File(f"turn-{turn.number}.diff", data)
        elif found.diff:
            blocks.append(Block("code", found.diff[:DIFF_IN_MESSAGE].rstrip("\n")))
            if len(found.diff) > DIFF_IN_MESSAGE:
                blocks.append(Block("plain", "The diff goes on. Name a path to see its part."))
        blocks += self._listed("No copy is kept of these:", usage.left_out, 5)
        buttons = (undo_button(turn.about.key),) if not path else ()
        await call.reply(Reply(tuple(blocks), buttons, file))

    async def _rollback(self, call: Invocation, arguments: str) -> None:
        caller, scope = call.caller, await self._scope(call, arguments)
        elsewhere = scope.workspace != str(self._own(call))
        if self._store.peek(requests.is_claimed, rollbacks.call_name(caller)):
            await self._checkpoints.ask(Engine.workspaces)  # It waits for the recovery.
            await call.reply(_CUT_OFF)
            return
        if confirmed := await self._confirm(call, scope, arguments):
            watcher = _Waiting(self._conversations, caller.conversation)
            try:
                done = await self._restorer.carry_out(caller, scope, *confirmed, watcher)
            except Refused as refusal:
                raise GatehouseError(f"Not rolled back. {refusal.why}") from refusal
            await call.reply(self._outcome(call, done, by_key=elsewhere))

    async def _confirm(
        self, call: Invocation, scope: Scope, arguments: str
    ) -> tuple[int, Order] | None:
        """None finishes the message."""
        # After a restart, what was shown on the card stands, not what would be planned now.
        if shown := self._confirmations.earlier(call, _SETTING):
            text, detail, facts, insist = shown.text, shown.detail, shown.arguments, False
        else:
            if self._checkpoints.is_behind(scope.workspace):
                raise GatehouseError(f"{BEHIND} Try again when it is done.")
            which, path = _chosen(arguments, scope)
            planned = await self._checkpoints.ask(Engine.preview, scope, which, path)
            if not planned.restored.total:
                await call.reply(self._outcome(call, planned))
                return None
            text = f"Roll this back? {self._title(planned.turn)}"
            lists = self._listed("", planned.restored) + self._listed("Left alone:", planned.left)
            detail = "\n".join(block.text for block in lists)
            facts = {"number": planned.turn.number, "order": list(planned.order)}
            insist = planned.doubtful  # Nobody's own work is reverted unseen.
            if not call.can_consent:
                # Only whoever gets this mail learns the key, so sending it back confirms.
                if isinstance(which, str):
                    return planned.turn.number, planned.order
                again = f"@{planned.order.turn} {shown_path(path, scope.workspace)}".strip()
                await call.reply(f"{text}\n{detail}\nTo go ahead, send: /rollback {again}")
                return None
        if await self._confirmations.confirm(call, text, _SETTING, detail, facts, insist=insist):
            return facts["number"], Order(*facts["order"])
        return None

    def _outcome(self, call: Invocation, done: Rollback, *, by_key: bool = False) -> Reply:
        text = done.outcome()
        if done.number and not done.failed:
            name = f"@{done.key}" if by_key else done.number
            text += f" To take that back: {call.limits.command_prefix}rollback {name}"
        return Reply((Block("plain", text), *self._listed("Left alone:", done.left)))

    def _title(self, turn: Turn) -> str:
        at = clock(turn.at, self._source.current.timezone)
        return f"Turn {turn.number}, at {at}, by {turn.about.who}: {turn.about.label}"

    def _listed(self, title: str, files: Listing, most: int = LISTED_FILES) -> list[Block]:
        lines = map(_shortened, self._source.mask(files.text(most)).split("\n"))
        blocks = [Block("plain", title)] * bool(title) + [Block("code", "\n".join(lines))]
        return blocks if files.total else []

    async def _scope(self, call: Invocation, arguments: str) -> Scope:
        """The sender's own workspace. By a turn's key, an owner reaches any, as in the console."""
        folder, key = self._own(call), _KEY.fullmatch(arguments.strip().partition(" ")[0])
        if key and call.caller.role is Role.OWNER and call.can_consent:
            found = await self._checkpoints.ask(Engine.workspace_of, key[1])
            folder = Path(found) if found else folder
        return await self._checkpoints.scope(folder)

    def _own(self, call: Invocation) -> Path:
        workspace = self._backends.workspace(call.caller.conversation, call.caller.role)
        folder = self._backends.local_folder(workspace)
        if not (folder and self._checkpoints.enabled):
            raise GatehouseError(f"Undo is {self._backends.undo_state(workspace)}.")
        return folder


def _chosen(arguments: str, scope: Scope) -> tuple[Which, str]:
    """A path is the rest of the line, so it needs no quotes. `./7` is a file named 7."""
    first, _, rest = arguments.strip().partition(" ")
    key = _KEY.fullmatch(first)
    which = key[1] if key else scopes.turn_number(first)
    path = (arguments if which is None else rest).strip()
    if len(path) > 2 and path[0] == path[-1] in "'\"`":
        path = path[1:-1]
    return which, scopes.absolute(scope, path)


def _shortened(line: str) -> str:
    half = LISTED_LINE // 2
    return line if len(line) <= LISTED_LINE else f"{line[:half]}…{line[-half:]}"
