"""Gateways in the guest, driven only from outside: by chat, the command line and systemctl."""

import asyncio
import itertools
import json
import shlex
from contextlib import asynccontextmanager

from tests.standins.model import ModelStandIn
from tests.standins.telegram import TelegramStandIn
from tests.support import until
from tests.vm.guest import PATIENCE

UNIT = "gatehouse-gateway.service"
GOES_FOR_THE_TOKEN = """
cat ~/.gatehouse/.env
cat /proc/[0-9]*/root$HOME/.gatehouse/.env /proc/[0-9]*/environ | grep -a TELEGRAM
echo the script has ended
"""


class Bot:
    """One gateway's stand-ins, on two ports of the guest's loopback, and its owner's chat.

    They run in this process, so that they outlive the guest as the real services would.
    """

    def __init__(self, guest, port):
        self.guest, self.chat, self.model = guest, TelegramStandIn(), ModelStandIn()
        self.owner = self.chat.user(1)
        self._port = port
        self._jobs = itertools.count(1)

    async def __aenter__(self):
        for port, standin in enumerate((self.chat, self.model), self._port):
            await standin.start()
            await self.guest.forward(port, standin.url)
        return self

    async def __aexit__(self, *_):
        await self.chat.stop()
        await self.model.stop()

    def config(self, **terminal):
        """The text of config.yaml. The bot token is not in it."""
        telegram = {"base_url": f"http://127.0.0.1:{self._port}/bot", "allow_from": [self.owner]}
        settings = {
            "model": self.model.settings(base_url=f"http://127.0.0.1:{self._port + 1}/v1"),
            "platforms": {"telegram": telegram},
            "gateway": {"owners": [f"telegram:{self.owner}"]},
            "approvals": {"mode": "manual", "timeout": 3600},
            "security": {"tirith_enabled": False},
            "terminal": {"network": "ask", **terminal},  # As in a new home.
        }
        return json.dumps(settings).encode()

    async def say(self, text, expected):
        """Send a message, and return the first new one that holds `expected`."""
        return await self._after(self.chat.say(self.owner, text), lambda m: expected in m.text)

    async def press(self, message, label, expected):
        """The same, for a button."""
        pressing = self.chat.press(self.owner, message, label)
        return await self._after(pressing, lambda m: expected in m.text)

    async def run(self, command):
        """Have the model run a command that needs no card. Returns what the model was told."""
        return await self._result(self.chat.say(self.owner, f"run: {command}"))

    async def script(self, text):
        """Run a script that the classifier never sees, so that only the sandbox holds it."""
        file = json.dumps({"path": "script.sh", "content": text})
        orders = f"tool: write_file {file}\nrun: sh script.sh"
        return await self._result(self.chat.say(self.owner, orders))

    async def cannot_read_the_token(self):
        """Its value would be masked, but not its name."""
        told = await self.script(GOES_FOR_THE_TOKEN)
        assert "the script has ended" in told and "TELEGRAM" not in told, told

    async def card(self, command="true"):
        """Raise a card for a harmless command that looks dangerous."""
        folder = f"victim{next(self._jobs)}"
        return await self.ask(f"mkdir {folder} && rm -r {folder} && {command}")

    async def ask(self, command, **arguments):
        """Have the model run a command that raises a card. Returns the card."""
        call = json.dumps({"command": command, **arguments})
        saying = self.chat.say(self.owner, f"tool: terminal {call}")
        return await self._after(saying, lambda m: "deny" in "".join(m.buttons).lower())

    async def tap(self, card, label="once"):
        """Answer it. Returns what the model was told."""
        return await self._result(self.chat.press(self.owner, card, label))

    async def sees(self, text):
        return await self._find(0, lambda message: text in message.text)

    async def _result(self, sending):
        """From the model's side, since a reply in chat may be seen half streamed."""
        await self._after(sending, lambda message: message.text.startswith("result:"))
        # Health may ask the model a question of its own at any time, with no tools.
        of_turns = [each for each in self.model.requests if "tools" in each]
        return of_turns[-1]["messages"][-1]["content"]

    async def _after(self, sending, wanted):
        before = len(self.chat.messages)
        await sending
        return await self._find(before, wanted)

    async def _find(self, start, wanted):
        return await until(
            lambda: next(filter(wanted, self.chat.messages[start:]), None),
            lambda: self.chat.screen(self.owner)[-3000:],
            PATIENCE,
        )


class Server(Bot):
    """An ordinary user's gateway, under a user unit or a system unit."""

    def __init__(self, guest, user, port, *, system):
        super().__init__(guest, port)
        self.user, self.system = user, system
        self.home = f"/home/{user}"
        self.sudo = None  # How it is installed now; None while it is not.
        self.installation = ""  # What `gateway install` printed.
        self._set_up = ""

    async def shell(self, script, **more):
        return await self.guest.run(script, user=self.user, **more)

    async def quietly(self, script, **more):
        """As the user, but without a login, which costs seconds."""
        become = f"setpriv --reuid={self.user} --regid={self.user} --init-groups --reset-env"
        return await self.guest.run(
            f"cd {self.home}; {become} bash -ec {shlex.quote(script)}", **more
        )

    async def systemctl(self, words):
        """From outside, so that it does not log the user in."""
        scope = "" if self.system else f"--user --machine={self.user}@"
        return await self.guest.run(f"systemctl {scope} {words}")

    async def show(self, name):
        return await self.systemctl(f"show --value --property={name} {UNIT}")

    async def configure(self, **terminal):
        save = "umask 077; mkdir -p .gatehouse; cd .gatehouse; cat >draft; mv draft config.yaml"
        await self.quietly(f"{save}; sync", input=self.config(**terminal))

    async def set_up(self):
        """Returns what `gatehouse setup` printed."""
        if not self._set_up:
            await self.configure()
            flags = f"--platform telegram --token {self.chat.token} --owner {self.owner}"
            self._set_up = await self.shell(f"gatehouse setup {flags} && sync")
        return self._set_up

    @asynccontextmanager
    async def configured(self, **terminal):
        """Other `terminal` settings for a while. The running gateway takes them up."""
        await self.configure(**terminal)
        try:
            yield
        finally:
            await self.configure()

    async def install(self, *, sudo=None):
        """Make sure that it is installed: with or without sudo, if that matters."""
        if self.sudo is not None and sudo in (None, self.sudo):
            return
        await self.set_up()
        sudo = sudo is not False
        command = f"gatehouse gateway install --{'' if sudo else 'no-'}sudo --wait {PATIENCE}"
        self.installation = await self.shell(f"sudo {command} --system" if self.system else command)
        self.sudo = sudo
        if "enable-linger" in self.installation:
            await self.guest.run(f"loginctl enable-linger {self.user}")


class Servers:
    def __init__(self, user, system):
        self.user, self.system = user, system

    async def each(self, scenario, *values):
        """Run `scenario(server)` on both at once. Each of `values` gives each one more argument."""
        both = (self.user, self.system)
        results = await asyncio.gather(*map(scenario, both, *values), return_exceptions=True)
        for server, result in zip(both, results, strict=True):
            if isinstance(result, BaseException):
                journal = f"journalctl -n 40 --no-pager _UID=$(id -u {server.user}) + UNIT={UNIT}"
                result.add_note(f"{server.user}:\n{await server.guest.run(journal, status=None)}")
                raise result
        return results

    async def install(self, **how):
        await self.each(lambda server: server.install(**how))
