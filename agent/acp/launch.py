"""How the agent's program is started: in the sandbox, with one person's state folder."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from msgspec import structs

from approvals.actions import OUTSIDE_AGENT, Action, Kind, Place
from approvals.grant import Grant
from core.config.schema import Config
from core.config.terminal import TerminalSettings
from core.config.turns import AcpSettings
from core.errors import ConfigError
from core.people import Person
from core.redaction import is_gateway_secret
from sandbox.backends import Backends
from sandbox.base.backend import BackendError, Child, Process, Workspace
from sandbox.base.folders import safe_name
from sandbox.base.passage import Passage

# Copied inside the sandbox, where a link that the agent has left in its folder leads nowhere.
_SEED = 'cp -RLu "$0/." "$HOME" && exec "$@"'
_MODEL_KEYS = ("_API_KEY", "_AUTH_TOKEN", "_OAUTH_TOKEN")


@dataclass(frozen=True)
class Launch:
    """A process is kept only while an equal one would be started."""

    settings: AcpSettings
    terminal: TerminalSettings
    workspace: Workspace  # Its cache is the state folder, which no other sandbox is shown.
    env: dict[str, str]

    @classmethod
    def plan(cls, config: Config, workspace: Workspace, person: Person) -> Self:
        settings = config.agent.acp
        # Of the gate's secrets it gets placeholders, as any command does.
        names = [name for name in settings.env if name not in config.terminal.secrets]
        for name in names:
            if name not in config.env:
                raise ConfigError(f"agent.acp.env names {name}, which is not set. Put it in .env.")
            if is_gateway_secret(name, config) and not name.endswith(_MODEL_KEYS):
                raise ConfigError(f"{name} is the gateway's own. Take it out of agent.acp.env.")
        state = workspace.cache.parent / "acp" / safe_name(person.key)
        env = {name: config.env[name] for name in names}
        env |= dict.fromkeys(("HOME", *settings.state_env), str(state))
        own = Workspace(
            workspace.key, workspace.platform, workspace.root, workspace.temporary, state
        )
        # The gate reads these afresh for each connection, so an Always restarts nothing.
        terminal = structs.replace(config.terminal, allowed_hosts=(), denied_hosts=())
        return cls(settings, terminal, own, env)

    @property
    def action(self) -> Action:
        """The operator's own command line is what `approvals.deny` and the audit log see."""
        text = shlex.join([os.path.expanduser(self.settings.command), *self.settings.args])
        directory, arguments = str(self.workspace.root), {"argv": self._program()[0]}
        return Action(Kind.COMMAND, OUTSIDE_AGENT, text, directory, arguments=arguments)

    async def start(
        self, grant: Grant, backends: Backends, passage: Passage, stdin: IO[bytes], stderr: int
    ) -> Process:
        """Raises `GatehouseError`."""
        argv, readable = self._program()
        wanted = self.terminal.backend == "local" and self.terminal.sandbox != "off"
        if wanted and backends.site(self.workspace).place is Place.HOST:
            raise BackendError(
                "An outside agent needs the sandbox, and none works here. `gatehouse doctor` says "
                "why. To run it with all the gateway's rights, set terminal.sandbox to off."
            )
        # These would send the agent's state to the operator's folders, which it cannot write.
        elsewhere = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
        env = dict.fromkeys(elsewhere) | self.env
        child = Child(argv, stdin, stderr, env, readable, passage)
        return await backends.start_child(grant, self.workspace, child)

    def _program(self) -> tuple[list[str], list[str]]:
        """Its arguments, and the paths that it must be shown."""
        settings = self.settings
        argv = [os.path.expanduser(settings.command), *settings.args]
        if not settings.state:
            return argv, list(settings.readable)
        seed = str(Path.home() / os.path.expanduser(settings.state))
        return ["/bin/sh", "-c", _SEED, seed, *argv], [*settings.readable, seed]
