"""One relayed call, from the shim's first word to the program's end."""

import asyncio
import json
import os
import re
import secrets
import shutil
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from approvals.actions import Site
from approvals.classifier.relays.relay import Relay
from approvals.connections import Origin
from approvals.execution import Ending
from approvals.relayed import RelayedCall, RelayPolicy, Verdict
from core.people import Role
from sandbox.base import settings_files
from sandbox.base.passage import Passage
from sandbox.base.view import View
from sandbox.commands import unattended
from sandbox.commands.script import is_plain_path
from sandbox.relays import git_transport, own_processes, pinning, shims
from sandbox.relays.channel import Channel, NotRelayed
from sandbox.relays.inside import wire
from sandbox.relays.inside.back import AWAY
from sandbox.relays.inside.shim import FORWARDED
from sandbox.relays.logins import Login, login_of
from sandbox.relays.program import Program, start_held
from sandbox.relays.second import CACHE, EMPTY, TEMPORARY, Builder, Plan
from sandbox.relays.servers import Servers

_GENERAL = r"USER|LOGNAME|LANG|LANGUAGE|LC_\w+|TZ|SSL_CERT_(FILE|DIR)|(?i:(https?|all|no)_proxy)"


@dataclass(frozen=True)
class Equipment:
    """What the relays have under one version of the settings."""

    relays: Mapping[str, Relay]
    programs: Mapping[str, str]  # Name -> the real file, of those that are installed.
    shims: Path
    folder: Path  # Out of every sandbox's sight.
    env: Mapping[str, str]  # The gateway's. Its PATH has no folder that a sandbox can write.
    bubblewrap: str


@dataclass(frozen=True)
class Setting:
    """What a call needs of the command that it comes from."""

    origin: Origin
    equipment: Equipment
    policy: RelayPolicy
    site: Callable[[], Site]
    view: Callable[[], Awaitable[View]]
    network: Callable[[Origin], Awaitable[Passage]]
    hold: Callable[[int], None]  # Puts a process under the command's limits.
    note: Callable[[str], None]
    variables: dict[str, str]  # Those that the command began with.
    cache: Path


class InPlace(Exception):
    """The call gets no login. Its caller runs the program, after printing the text."""


class Call:
    def __init__(self, channel: Channel, setting: Setting, cleanup: AsyncExitStack) -> None:
        self._channel, self._setting, self._cleanup = channel, setting, cleanup
        self._equipment = setting.equipment
        self._folder = setting.equipment.folder / f"call-{secrets.token_hex(8)}"
        self._servers = Servers(setting.site().user_home, setting.equipment.env)
        self._streams: list[int] = []  # Input, output, errors, and the way back to the caller.
        self._program: Program | None = None
        self._pins: pinning.Pins | None = None
        cleanup.push_async_callback(self._tidy)

    async def serve(self) -> int:
        """The exit status. Raises `NotRelayed`, `InPlace` or `ConnectionError`."""
        directory, argv = await self._hear()
        relay = self._equipment.relays[argv[0]]
        login = self._servers.completed(argv[0], login_of(relay.settings))
        pins = self._pins = pinning.Pins(self._channel, self._folder, directory)
        plan = Plan(argv, self._equipment.programs[argv[0]], directory, login, self._env(login))
        if argv[0] == "git":
            git_transport.check(argv[1:])
            if argv[1] == "has-login":
                return self._answer_git(argv[2])
            await git_transport.prepare(plan, pins, self._folder)
        elif not _voiding(login, argv):
            shown_at = "" if login.unconfined else pinning.FILES
            plan.argv = await pins.arguments(argv, pinning.places(relay, argv[1:]), shown_at)
        running = asyncio.create_task(self._run(argv, directory, plan, pins))
        listening = asyncio.create_task(self._listen())
        try:
            await asyncio.wait([running, listening], return_when=asyncio.FIRST_COMPLETED)
            return (running if running.done() else listening).result()
        finally:
            running.cancel()
            listening.cancel()
            await asyncio.gather(running, listening, return_exceptions=True)

    async def _hear(self) -> tuple[str, list[str]]:
        kind, packet = await self._channel.receive(self._streams)
        directory, *argv = os.fsdecode(packet).split("\0")
        if kind != wire.CALL or len(self._streams) != 4 or not argv:
            raise NotRelayed("That is not a call.")
        variables = os.fsdecode((await self._channel.receive())[1]).split("\0")
        if argv[0] not in self._equipment.programs:
            raise NotRelayed("That program is not relayed.")
        if argv[0] == "git":
            return _checked(directory, argv)
        relay = self._equipment.relays[argv[0]]
        if relay.is_local(argv[1:]):
            raise InPlace
        if argv[0] == "ps" and await asyncio.to_thread(
            own_processes.are_meant, argv, self._channel.peer
        ):
            raise InPlace
        began = self._setting.variables
        pairs = (each.partition("=") for each in variables)
        changed = [name for name, _, value in pairs if value != began.get(name, "")[: wire.VALUE]]
        if steering := ", ".join(relay.steered_by(changed)):
            raise NotRelayed(
                f"Not run: a relayed {argv[0]} takes no variable from its caller, so it would "
                f"ignore {steering}. Say the same with an option, or run it with host: true."
            )
        return _checked(directory, argv)

    def _answer_git(self, address: str) -> int:
        """Others than owners would meet a card even to read what is public."""
        owner = self._setting.origin.caller.role is Role.OWNER
        if not (owner and self._servers.git_has_login(address)):
            raise InPlace
        return 0

    async def _listen(self) -> int:
        while True:
            kind, number = await self._channel.receive()
            if self._program and kind == wire.SIGNAL and number and number[0] in FORWARDED:
                self._program.signal(number[0])

    async def _run(self, argv: list[str], directory: str, plan: Plan, pins: pinning.Pins) -> int:
        setting = self._setting
        call = RelayedCall(setting.origin, tuple(argv), directory, self._servers.known(argv[0]))
        verdict = await setting.policy.ask(call, setting.site)
        if not verdict.allowed:
            why = f"{' '.join(argv[:3])[:80]} was not run. {verdict.why}"
            setting.note(why)
            raise NotRelayed(why)
        if option := _voiding(plan.login, argv):
            verdict.run.end(Ending.HANDED_OVER)
            raise InPlace(f"with {option}, {argv[0]} runs without its login, unless on the host")
        with verdict.run:
            status = await self._execute(plan, pins, verdict)
            verdict.run.end(Ending.EXITED, status)
        if argv[:2] == ["git", "fetch"]:
            shallow = git_transport.shallow_commits(self._folder)
            for start in range(0, len(shallow), wire.PIECE):
                await self._channel.send(wire.DATA, shallow[start : start + wire.PIECE])
        return status

    async def _execute(self, plan: Plan, pins: pinning.Pins, verdict: Verdict) -> int:
        verdict.run.on_error = Ending.NOT_STARTED
        self._settle(plan, pins, reads=verdict.reads)
        streams = self._streams[:3]
        with ExitStack() as files:
            if pins.stdin:
                streams[0] = files.enter_context(pins.stdin.open("rb")).fileno()
            if plan.login.unconfined:
                self._program = Program([plan.program, *plan.argv[1:]], streams, env=plan.env)
                self._setting.hold(self._program.pid)
            else:
                self._program = await self._confined(plan, pins, streams, files)
        self._close_streams()  # A reader must see the end when the program closes its output.
        verdict.run.on_error = Ending.STOPPED  # Its caller has gone, so it is killed.
        await self._channel.send(wire.STARTED)
        return await self._program.wait()

    def _env(self, login: Login) -> dict[str, str]:
        source, wanted = self._equipment.env, f"{_GENERAL}|{login.variables}"
        env = {name: source[name] for name in source if re.fullmatch(wanted, name)}
        env |= {
            name: text.format(cache=CACHE, uid=os.getuid()) for name, text in login.fixed.items()
        }
        # Python would import from the directory, which is the caller's.
        return env | {"PATH": source["PATH"], "PYTHONSAFEPATH": "1"} | unattended.VARIABLES

    def _settle(self, plan: Plan, pins: pinning.Pins, *, reads: bool) -> None:
        """Keep each program from the files in the caller's directory that it would obey."""
        name = plan.argv[0]
        if plan.login.unconfined:
            return
        plan.env |= {"TMPDIR": TEMPORARY, "XDG_CACHE_HOME": CACHE}
        if name != "git":
            back = [shims.BACK_GIT, *[shims.BACK_SHELL] * plan.login.shell_goes_back]
            plan.env["PATH"] = ":".join([*back, plan.env["PATH"]])
            plan.env[wire.BACK] = str(self._streams[3])
        if name == "helm":
            del plan.env["XDG_CACHE_HOME"]  # The lists of its repositories are in the login.
        if name == "glab" or pins.lacking:  # glab would read .git/glab-cli/config.yml.
            plan.directory, plan.env[AWAY] = EMPTY, "1"
        if pins.alone:
            plan.copies = pins.folder
        if name == "docker":  # Compose fills variables into paths, so none may name the login.
            plan.home_option = "--config", ".docker"
        if name == "docker" and reads and pinning.is_compose(plan.argv):
            # Its files can name others, whose lines it quotes in errors.
            plan.replaced = _docker_without_passwords(self._setting.site().user_home)

    async def _confined(
        self, plan: Plan, pins: pinning.Pins, streams: list[int], files: ExitStack
    ) -> Program:
        setting, equipment, login = self._setting, self._equipment, plan.login
        way = await self._way_out(plan)
        view = (await setting.view()).through(way)
        view = replace(view, network=way.opened or login.machine_network)
        own = {
            name: value for name, value in plan.env.items() if re.fullmatch(login.variables, name)
        }
        plan.env = way.variables(plan.env) | own
        plan.mounts += ["--ro-bind", str(equipment.shims), wire.SHIMS]
        plan.mounts += ["--ro-bind-try", str(pins.folder), pinning.FILES]
        builder = Builder(plan, view, files)
        words = await asyncio.to_thread(
            builder.arguments, equipment.env, setting.cache / plan.argv[0]
        )

        def start(arguments: int) -> Program:
            argv = [*view.namespace, equipment.bubblewrap, "--args", str(arguments), "--"]
            keep = [arguments, self._streams[3], *builder.descriptors]
            depth = 1 if login.processes else 2
            return Program([*argv, *builder.argv], streams, env={}, keep=keep, depth=depth)

        program = await start_held(start, words, setting.hold)
        way.started(program.pid)
        return program

    async def _way_out(self, plan: Plan) -> Passage:
        """Behind the network gate its own servers pass, and any other host asks as usual."""
        servers = self._servers.of(plan.argv[0], plan.login)
        if not (servers or plan.login.remote):
            return Passage()
        way = await self._setting.network(replace(self._setting.origin, servers=servers))

        def leave() -> None:
            self._setting.note(way.notes)
            way.leave(stopped=True)

        self._cleanup.callback(leave)
        return way

    def _close_streams(self) -> None:
        while self._streams:
            os.close(self._streams.pop())

    async def _tidy(self) -> None:
        self._close_streams()
        if self._program:
            await self._program.kill()
        if self._pins and self._pins.has_any:
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)


def _checked(directory: str, argv: list[str]) -> tuple[str, list[str]]:
    if not is_plain_path(directory) or re.search(r"[\ud800-\udfff]", "".join(argv)):
        raise NotRelayed("Its directory or an argument holds characters that no card could show.")
    return directory, argv


def _voiding(login: Login, argv: list[str]) -> str:
    names = (word.partition("=")[0] for word in argv[1:] if word.startswith("--"))
    return next((name for name in names if re.fullmatch(login.voided_by, name)), "")


def _docker_without_passwords(user_home: str) -> dict[str, bytes]:
    name = ".docker/config.json"
    if (text := settings_files.read(f"{user_home}/{name}")) is None:
        return {}
    kept = {}
    with suppress(ValueError, AttributeError):
        settings = json.loads(text).items()
        kept = {key: value for key, value in settings if key.startswith(("currentC", "cliPlugins"))}
    return {name: json.dumps(kept).encode()}
