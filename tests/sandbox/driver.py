"""Drives a real `Machine` as the gate would, with every action granted."""

import asyncio
import json
from contextlib import asynccontextmanager

from approvals.actions import Action, Kind
from approvals.grant import Grant
from core.config.source import ConfigSource
from core.people import Chat, Conversation, Role
from sandbox.machine import Machine

BOT_TOKEN = "123456:decoy-bot-token-for-tests"


def conversation(user="1001", platform="telegram"):
    return Conversation(Chat(platform, user), user)


def configure(home, terminal, env=None, **sections):
    home.config.write_text(json.dumps({"terminal": terminal, **sections}))
    lines = {"TELEGRAM_BOT_TOKEN": BOT_TOKEN, **(env or {})}
    home.env.write_text("".join(f"{name}={json.dumps(value)}\n" for name, value in lines.items()))
    home.env.chmod(0o600)


class Driver:
    def __init__(self, machine, source, workspace):
        self.machine, self.source, self.workspace = machine, source, workspace

    def of(self, user, role=Role.USER, platform="telegram"):
        """The same machine, for someone else."""
        workspace = self.machine.workspace(conversation(user, platform), role)
        return Driver(self.machine, self.source, workspace)

    @property
    def site(self):
        return self.machine.site(self.workspace)

    def grant(self, text, kind=Kind.COMMAND, place=None, directory=None, query=False, **arguments):
        site = self.site
        place, directory = place or site.place, directory or site.directory
        action = Action(kind, "test", text, directory, place, arguments=arguments)
        return Grant(action, host_query=query)

    async def run(self, text, timeout=90, **how):
        return await self.machine.run(self.grant(text, **how), self.workspace, timeout=timeout)

    async def output(self, text, **how):
        """Of a command that must succeed."""
        outcome = await self.run(text, **how)
        assert outcome.status == 0, outcome.text
        return outcome.output.strip()

    async def read(self, path, limit=1 << 20, place=None):
        grant = self.grant("read", Kind.READ, place, path=str(path))
        return await self.machine.read_file(grant, self.workspace, limit)

    async def write(self, path, data, place=None):
        grant = self.grant("write", Kind.WRITE, place, path=str(path))
        await self.machine.write_file(grant, self.workspace, data)

    async def until(self, command):
        """Wait for a command to succeed."""
        async with asyncio.timeout(60):
            while (await self.run(command)).status:
                await asyncio.sleep(0.05)


@asynccontextmanager
async def driving(home, terminal=None, env=None, **sections):
    """An owner's driver. `terminal` and `sections` go in config.yaml, and `env` in .env."""
    configure(home, terminal or {}, env, **sections)
    source = ConfigSource(home)
    machine = Machine(source)
    await machine.start()
    try:
        yield Driver(machine, source, machine.workspace(conversation(), Role.OWNER))
    finally:
        await machine.close()
