"""A policy for the proxy's own tests: the listed hosts pass, and the test answers for the rest."""

import asyncio
import shlex
from contextlib import asynccontextmanager

from approvals.connections import Answer, Reach
from core import host_patterns
from tests.sandbox.driver import driving


class Judge:
    def __init__(self):
        self.listed = []
        self.granted = set()  # Each as (conversation, target, reach).
        self.cards = []  # The attempts that a person would have been asked about.
        self.answer = False  # What that person says; or None, and they wait for `reply`.
        self.blocks, self.reports = [], []
        self._open = []

    def reply(self, allowed):
        self._open.pop(0).set_result(allowed)

    async def ask(self, attempt):
        if await self.allows(attempt):
            return Answer(True)
        self.cards.append(attempt)
        if (allowed := self.answer) is None:
            self._open.append(reply := asyncio.get_running_loop().create_future())
            with attempt.origin.clock.paused():
                allowed = await reply
        if allowed and not attempt.secrets:
            self.granted.add(_key(attempt))
        return Answer(allowed, "Ana said no", waited=self.answer is None)

    async def allows(self, attempt):
        entries = host_patterns.allowing(tuple(self.listed), attempt.host, attempt.port)
        listed = any(entry.exact or attempt.reach is Reach.PUBLIC for entry in entries)
        return not attempt.secrets and (listed or _key(attempt) in self.granted)

    def expect_again(self, origin, missed):
        """Every yes here lasts for the conversation anyway."""

    async def blocked(self, attempt, finding):
        self.blocks.append((attempt.target, finding.rule))

    async def finished(self, attempt, sent, received):
        self.reports.append((attempt.target, sent, received))


def _key(attempt):
    return attempt.origin.caller.conversation, attempt.target, attempt.reach


@asynccontextmanager
async def behind_gate(home, *listed, env=None, terminal=None, **sections):
    """An owner's `Driver`, with its `judge`."""
    judge = Judge()
    judge.listed += listed
    settings = {"network": "ask", **(terminal or {})}
    async with driving(home, settings, env, connections=judge, **sections) as box:
        box.judge = judge
        yield box


def python(script):
    """A command that no classifier could read."""
    return f"/usr/bin/python3 -c {shlex.quote(script)}"
