"""Drives a real `Backends` as the gate would, with every action granted."""

import asyncio
import json
import os
import tempfile
from contextlib import asynccontextmanager

from approvals.actions import Action, Caller, Kind, Surface
from approvals.grant import Grant
from core.config.source import ConfigSource
from core.people import Chat, Conversation, Person, Role
from sandbox.backends import Backends
from sandbox.base.backend import Child
from sandbox.commands.helpers import collect

BOT_TOKEN = "123456:decoy-bot-token-for-tests"


def conversation(user="1001", platform="telegram"):
    return Conversation(Chat(platform, user), user)


def caller_of(user, role, platform="telegram"):
    return Caller(Person(platform, user), role, conversation(user, platform), Surface.CHAT, "turn")


def configure(home, terminal, env=None, **sections):
    home.config.write_text(json.dumps({"terminal": terminal, **sections}))
    lines = {"TELEGRAM_BOT_TOKEN": BOT_TOKEN, **(env or {})}
    home.env.write_text("".join(f"{name}={json.dumps(value)}\n" for name, value in lines.items()))
    home.env.chmod(0o600)


class Driver:
    def __init__(self, backends, source, workspace, caller=None):
        self.caller = caller or caller_of("1001", Role.OWNER)
        self.backends, self.source, self.workspace = backends, source, workspace

    def of(self, user, role=Role.USER, platform="telegram"):
        """The same machine, for someone else."""
        workspace = self.backends.workspace(conversation(user, platform), role)
        return Driver(self.backends, self.source, workspace, caller_of(user, role, platform))

    @property
    def site(self):
        return self.backends.site(self.workspace)

    def grant(self, text, kind=Kind.COMMAND, place=None, directory=None, query=False, **arguments):
        site = self.site
        place, directory = place or site.place, directory or site.directory
        action = Action(kind, "test", text, directory, place, arguments=arguments)
        return Grant(action, self.caller, host_query=query)

    async def run(self, text, timeout=90, **how):
        return await self.backends.run(self.grant(text, **how), self.workspace, timeout=timeout)

    async def output(self, text, **how):
        """Of a command that must succeed."""
        outcome = await self.run(text, **how)
        assert outcome.status == 0, outcome.text
        return outcome.output.strip()

    async def read(self, path, limit=1 << 20, place=None):
        grant = self.grant("read", Kind.READ, place, path=str(path))
        return await self.backends.read_file(grant, self.workspace, limit)

    async def write(self, path, data, place=None):
        grant = self.grant("write", Kind.WRITE, place, path=str(path))
        await self.backends.write_file(grant, self.workspace, data)

    async def child(self, script, given=b"", **how):
        """Run a script as an outside agent is run. Returns its output and its errors."""
        ours, theirs = os.pipe()
        with tempfile.TemporaryFile() as stdin, open(ours) as errors:
            stdin.write(given)
            stdin.seek(0)
            with open(theirs, "w"):
                child = Child(["sh", "-c", script], stdin, theirs, **how)
                grant = self.grant(script, argv=child.argv)
                process = await self.backends.start_child(grant, self.workspace, child)
            return (await collect(process, 90)).decode(), errors.read()

    async def until(self, command):
        """Wait for a command to succeed."""
        async with asyncio.timeout(60):
            while (await self.run(command)).status:
                await asyncio.sleep(0.05)


@asynccontextmanager
async def driving(home, terminal=None, env=None, connections=None, **sections):
    """An owner's driver. `terminal` and `sections` go in config.yaml, and `env` in .env."""
    configure(home, terminal or {}, env, **sections)
    source = ConfigSource(home)
    backends = Backends(source, connections)
    await backends.start()
    try:
        yield Driver(backends, source, backends.workspace(conversation(), Role.OWNER))
    finally:
        await backends.close()
