"""Showing, with a real command, whether the gateway's keys are out of a command's reach."""

import os

from core.checks import Check
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.people import Chat, Conversation, Role
from sandbox.base.backend import Workspace
from sandbox.base.folders import Folders
from sandbox.base.workspaces import Workspaces
from sandbox.local.availability import Availability
from sandbox.local.backend import LocalBackend

_NAME = "sandbox"


def makes_no_folder(source: ConfigSource) -> bool:
    """Whether an owner's command has run here before, as this user."""
    temporary = _workspace(source).temporary
    mine = os.path.isdir(temporary) and temporary.stat().st_uid == os.geteuid()
    return mine and source.current.terminal.backend == "local"


async def read_the_keys(source: ConfigSource) -> Check:
    """Have a command try to open `.env`, where an owner's unasked commands run."""
    config, home = source.current, source.home
    settings = config.terminal
    if settings.backend != "local":
        detail = f"commands run on the {settings.backend} backend, so none was tried here"
        return Check(_NAME, "ok", detail)
    if (owner := home.root.stat().st_uid) != os.geteuid():
        # It would show nothing of their sandbox, and leave folders that they cannot write.
        detail = f"no test command was tried, as this home belongs to uid {owner}"
        return Check(_NAME, "warning", detail, "Run `gatehouse setup` again as that user.")
    availability = Availability(home)
    await availability.probe()
    await availability.remember()  # A service that then lacks what was shown here has a fault.
    backend = LocalBackend(config, home, availability)
    trouble = availability.mechanism.trouble
    if backend.fault:
        detail = f"the sandbox has stopped working, and an approved command can read {home.env}"
        return Check(_NAME, "failure", detail, backend.fault)
    try:
        await backend.probe()
        opened = await backend.can_open(_workspace(source), home.env)
    except (GatehouseError, OSError) as error:
        return Check(_NAME, "failure", "a test command could not run", str(error))
    if not opened:
        detail = f"a test command could not read the keys in {home.env} ({backend.label})"
        return Check(_NAME, "ok", detail, trouble and f"bubblewrap would be stronger. {trouble}")
    detail = f"a test command CAN read the keys in {home.env}"
    if settings.sandbox == "off":
        fix = "Run `gatehouse config set terminal.sandbox auto`."
        return Check(_NAME, "warning", f"{detail}, as terminal.sandbox is off", fix)
    why = "in spite of the sandbox" if backend.sandboxed else "as no sandbox works here"
    return Check(_NAME, "failure", f"{detail}, {why}", trouble)


def _workspace(source: ConfigSource) -> Workspace:
    owner = Conversation(Chat("terminal", "trial"), "trial")
    return Workspaces().get(owner, Role.OWNER, Folders.find(source.current.terminal, source.home))
