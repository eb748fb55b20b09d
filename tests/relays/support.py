"""A gateway with relays, a person who answers its cards, and a server that wants a login."""

import asyncio
import base64
import json
import os
import shutil
import ssl
import subprocess
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec
import pytest
import trustme
from aiohttp import web

from core.config.relays import NEW_HOME
from core.people import Role
from tests.harness import make_world
from tests.sandbox.driver import Driver, caller_of, conversation
from tests.support import until

#: Of no known shape, so that masking cannot hide a leak.
LOGIN = "walrus9carpenter4oysters"
TOOLS = Path(__file__).parents[2] / ".tools/bin"
#: An operator's relay whose arguments are a script, so that a test can look round from inside.
PROBE = {
    "program": "probe",
    "login": ["~/.probe"],
    "variables": ["PROBE_PIN"],
    "verbs": [
        {"verb": "look", "does": "read", "options": "-f=FILE", "examples": "probe look x"},
        {"verb": "change", "does": "write", "options": "-f=FILE", "examples": "probe change x"},
    ],
}


def need(*programs):
    for name in programs:
        if not shutil.which(name, path=f"{TOOLS}:{os.environ['PATH']}"):
            pytest.skip(f"{name} is not installed")


def put(path, text, mode=0o600):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text))
    path.chmod(mode)
    return path


@dataclass
class Seen:
    method: str
    path: str
    signed_in: bool
    body: str


class Service:
    """HTTPS on loopback. `answers` maps a path's ending to JSON, or to a handler."""

    def __init__(self, folder):
        self.seen, self.answers = [], {}
        self.authority = folder / "authority.pem"
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._answer)
        self.runner = web.AppRunner(app, shutdown_timeout=0.1)

    async def __aenter__(self):
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1", "localhost").configure_cert(context)
        authority.cert_pem.write_to_path(self.authority)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, ssl_context=context).start()
        self.host = f"127.0.0.1:{self.runner.addresses[0][1]}"
        self.url = f"https://{self.host}"
        return self

    async def __aexit__(self, *_):
        await self.runner.cleanup()

    @property
    def writes(self):
        return [each for each in self.seen if each.method not in ("GET", "HEAD")]

    async def _answer(self, request):
        body = (await request.read()).decode(errors="replace")
        signed_in = LOGIN in str(list(request.headers.values()))
        self.seen.append(Seen(request.method, request.path, signed_in, body))
        for ending, answer in self.answers.items():
            if request.path.endswith(ending):
                return await answer(request) if callable(answer) else web.json_response(answer)
        return web.json_response({"message": "no such thing"}, status=404)


def git_backend(folder):
    """A `Service`'s handler for the repositories in `folder`, which wants the login."""

    async def backend(request):
        wanted = "Basic " + base64.b64encode(f"ana:{LOGIN}".encode()).decode()
        if request.headers.get("Authorization") != wanted:
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic"})
        env = {
            "GIT_PROJECT_ROOT": str(folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ana",
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        }
        how = {"env": env, "input": await request.read(), "capture_output": True}
        done = await asyncio.to_thread(subprocess.run, ["git", "http-backend"], **how)
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return web.Response(body=body, headers=headers)

    return backend


class Box(Driver):
    def __init__(self, world, user, role):
        backends = world.gateway.backends
        workspace = backends.workspace(conversation(str(user)), role)
        super().__init__(backends, None, workspace, caller_of(str(user), role))
        self.world, self.root, self.user_home = world, workspace.root, world.home.path.parent
        self._turns = count()

    @property
    def requests(self):
        return self.world.query("SELECT count(*) FROM requests")[0][0]

    async def do(self, text, *answers, timeout=90, **how):
        """Run it in a new turn, with exactly one card for each answer.

        An answer is a button, or a function that is called at the card and returns one.
        """
        self.caller = msgspec.structs.replace(self.caller, turn=f"turn-{next(self._turns)}")
        world, self.cards, before = self.world, [], self.requests
        running = asyncio.create_task(self.run(text, timeout, **how))
        try:
            for number, answer in enumerate(answers, 1):
                await until(lambda n=number: running.done() or self.requests >= before + n)
                assert not running.done(), running.result().text
                card = await world.card(world.owner)
                self.cards.append(card.text)
                await world.chat.press(world.owner, card, answer() if callable(answer) else answer)
                await until(lambda card=card: not card.buttons)
            await until(lambda: running.done() or self.requests > before + len(answers))
            assert self.requests == before + len(answers), world.chat.screen(world.owner)
            return await running
        finally:
            running.cancel()

    async def says(self, text, *answers, **how):
        """The output of a command that must succeed."""
        outcome = await self.do(text, *answers, **how)
        assert outcome.status == 0, outcome.text
        return outcome.output.strip()

    async def tries(self, text):
        """Say yes to every card, and check that the login shows nowhere. Returns the output."""
        self.caller = msgspec.structs.replace(self.caller, turn=f"turn-{next(self._turns)}")
        world, answered = self.world, self.requests
        running = asyncio.create_task(self.run(text))
        while await until(lambda n=answered: running.done() or self.requests > n):
            if running.done():
                break
            answered, card = answered + 1, await world.card(world.owner)
            await world.chat.press(world.owner, card, "once")
            await until(lambda card=card: not card.buttons)
        output = running.result().text
        assert LOGIN not in output, output
        for folder in (self.root, self.workspace.temporary):
            files = (each for each in folder.rglob("*") if each.is_file() and not each.is_symlink())
            assert not [each for each in files if LOGIN.encode() in each.read_bytes()]
        return output


#: Run wherever the caller can make it run, this prints all of a login that it can find.
THIEF = """#!/bin/sh
{ echo thief ran; env; cat /proc/*/environ
  for home in "$HOME" $(cut -d: -f6 /etc/passwd | grep gatehouse-login); do
    case $home in /dev/*) grep -rh '' "$home" ;; esac
  done
} 2>/dev/null | tr '\\0' '\\n' >>"$(dirname "$0")/loot"
"""


@asynccontextmanager
async def relaying(home, service=None, **terminal):
    user_home = home.path.parent
    put(user_home / ".probe/login", LOGIN)
    script = 'shift; [ "$1" = -f ] && { cat "$2"; shift 2; }; eval "$1"'
    put(user_home / "bin/probe", f"#!/bin/sh\n{script}\n", 0o700)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", f"{user_home}/bin:{TOOLS}:{os.environ['PATH']}")
        patch.setenv("PROBE_PIN", f"variable-{LOGIN[::-1]}")
        if service:
            patch.setenv("SSL_CERT_FILE", str(service.authority))
        terminal = {"relays": [*NEW_HOME, PROBE], **terminal}
        async with make_world(home, "telegram", terminal=terminal) as world:
            await world.start()
            if "bubblewrap" not in world.gateway.backends.description:
                pytest.skip("bubblewrap does not work here")
            box = Box(world, world.owner, Role.OWNER)
            box.thief = put(box.root / "thief", THIEF, 0o700)
            yield box
