"""Commands that forget a turn, or end a conversation."""

from agent import history, sessions
from core.config.source import ConfigSource, variable
from core.database import Db
from core.store import Store
from gateway.chat import shares
from gateway.chat.confirmations import Confirmations
from gateway.chat.invocation import Invocation
from gateway.chat.resets import Resets
from gateway.chat.slash.base import Command, kept_for_owners
from gateway.runtime.lifetime import Lifetime


class ForgettingCommands:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        resets: Resets,
        confirmations: Confirmations,
        lifetime: Lifetime,
    ) -> None:
        self._store, self._source, self._resets = store, source, resets
        self._confirmations, self._lifetime = confirmations, lifetime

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
        def end(db: Db) -> None:
            text = "A new conversation has begun."
            if number := sessions.end(db, call.caller.conversation.history_key):
                text += f" {call.limits.command_prefix}resume {number} returns to the last one."
            call.finish(db, text)

        if await kept_for_owners(call, "start a new one"):
            return
        if await self._confirmed(call, "End this conversation and start a new one?"):
            await self._resets.reset(call.caller, end)

    async def _undo(self, call: Invocation, _: str) -> None:
        key = call.caller.conversation.history_key
        turn = self._store.peek(history.last_turn, key)
        if turn is None:
            await call.reply("There is nothing to undo.")
            return
        own = self._store.peek(shares.is_own_turn, call.caller.conversation, turn)
        if not own and await kept_for_owners(call, "undo someone else's turn"):
            return
        if await self._confirmed(
            call,
            "Forget the last turn? What its commands did stays done; /rollback restores files.",
        ):

            def undo(db: Db) -> None:
                history.forget_turn(db, key, turn)
                call.finish(db, "The last turn is forgotten.")

            await self._store.write(undo)

    async def _quit(self, call: Invocation, arguments: str) -> None:
        def forget(db: Db) -> None:
            history.forget(db, call.caller.conversation.history_key)
            call.finish(db, "The conversation is forgotten.")

        if arguments not in ("", "--delete"):
            await call.reply("Write /quit, or /quit --delete to forget this conversation too.")
            return
        if not arguments:
            await call.reply(None)
        elif await self._confirmed(call, "Forget this conversation and leave?"):
            await self._resets.reset(call.caller, forget)
        else:
            return
        self._lifetime.stop()

    async def _confirmed(self, call: Invocation, question: str) -> bool:
        in_terminal = call.message.chat.platform == "terminal"
        no_confirm = variable(self._source.current, "TUI_NO_CONFIRM") or ""
        if in_terminal and no_confirm.lower() in ("1", "true", "yes", "on"):
            return True
        return await self._confirmations.confirm(call, question, "destructive_slash_confirm")
