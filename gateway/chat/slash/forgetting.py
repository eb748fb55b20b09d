"""Commands that forget a turn or a whole conversation."""

from agent import history
from agent.base import Agent
from approvals.gate import Gate
from approvals.standing import grants
from core.config.source import ConfigSource, variable
from core.database import Db
from core.store import Store
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
from gateway.runtime.lifetime import Lifetime
from sandbox.processes import Processes


class ForgettingCommands:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        gate: Gate,
        processes: Processes,
        agent: Agent,
        confirmations: Confirmations,
        lifetime: Lifetime,
    ) -> None:
        self._store, self._source, self._gate = store, source, gate
        self._processes, self._agent, self._confirmations = processes, agent, confirmations
        self._lifetime = lifetime

    def commands(self) -> tuple[Command, ...]:
        return (
            Command("new", "start a new conversation", self._new, in_turn=True),
            Command("clear", "the same as new", self._new, in_turn=True),
            Command("reset", "the same as new", self._new, in_turn=True),
            Command("undo", "forget the last turn", self._undo, in_turn=True),
            Command("quit", "leave: [--delete]", self._quit, in_turn=True, platform="terminal"),
            Command("exit", "the same as quit", self._quit, in_turn=True, platform="terminal"),
        )

    async def _new(self, call: Invocation, _: str) -> None:
        if await self._confirmed(call, "Forget this conversation and start a new one?"):
            await self._forget(call, "A new conversation has begun.")

    async def _undo(self, call: Invocation, _: str) -> None:
        key = call.caller.conversation.key
        turn = self._store.peek(history.last_turn, key)
        if turn is None:
            await call.reply("There is nothing to undo.")
        elif await self._confirmed(
            call,
            "Forget the last turn? What its commands did stays done; /rollback restores files.",
        ):

            def undo(db: Db) -> None:
                history.forget_turn(db, key, turn)
                call.finish(db, "The last turn is forgotten.")

            await self._store.write(undo)

    async def _quit(self, call: Invocation, arguments: str) -> None:
        if arguments not in ("", "--delete"):
            await call.reply("Write /quit, or /quit --delete to forget this conversation too.")
            return
        if not arguments:
            await call.reply(None)
        elif await self._confirmed(call, "Forget this conversation and leave?"):
            await self._forget(call, "The conversation is forgotten.")
        else:
            return
        self._lifetime.stop()

    async def _confirmed(self, call: Invocation, question: str) -> bool:
        in_terminal = call.message.chat.platform == "terminal"
        no_confirm = variable(self._source.current, "TUI_NO_CONFIRM") or ""
        if in_terminal and no_confirm.lower() in ("1", "true", "yes", "on"):
            return True
        return await self._confirmations.confirm(call, question, "destructive_slash_confirm")

    async def _forget(self, call: Invocation, reply: str) -> None:
        key = call.caller.conversation.key

        def forget(db: Db) -> None:
            history.forget(db, key)
            grants.end_session(db, key)
            call.finish(db, reply)

        if self._gate.yolo.get(key):  # One that was switched off stays off.
            del self._gate.yolo[key]
        await self._processes.stop_all(key)
        await self._agent.reset(call.caller)
        await self._store.write(forget)
