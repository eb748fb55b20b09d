"""What the operator should know about the settings in force."""

import os
import stat

from core.config.schema import Config
from core.home import Home
from sandbox.base.folders import Folders, gateway_code, within
from sandbox.base.mounts import refusal
from sandbox.base.view import writable_folders
from sandbox.commands.environment import BUZZ_PREFIX, shareable
from sandbox.local.availability import Availability
from sandbox.local.confinement import SIGNALS_ABI, SOCKETS_ABI, Mechanism

LOST = "THE SANDBOX HAS STOPPED WORKING"
MISSING = "NO SANDBOX"


def notice(config: Config, availability: Availability, fault: str) -> str:
    """For the owners' chats, when the sandbox is lost, missing or weaker than it was."""
    mechanism = availability.mechanism
    if fault:
        return _lost(fault)
    if mechanism.name == "none":
        return _missing(mechanism.trouble)
    if shortfall := mechanism.shortfall(config.terminal.network is True):
        return f"The sandbox is incomplete. {shortfall}"
    if mechanism.name == "Landlock" and availability.had_bubblewrap:
        return f"The sandbox is now Landlock, which is weaker than bubblewrap. {mechanism.trouble}"
    return ""


def _lost(fault: str) -> str:
    return (
        f"{LOST}, so every command asks to run on the host. {fault} gatehouse notices by itself "
        "when it is mended. To do without a sandbox, set terminal.sandbox to off."
    )


def _missing(why: str) -> str:
    return f"{MISSING}: commands can read and change all that this user can, tokens too. {why}"


def warnings(config: Config, home: Home, mechanism: Mechanism, fault: str) -> list[str]:
    settings = config.terminal
    platforms = (config.platform(name) for name in config.enabled_platforms())
    names = [*settings.env_passthrough, *(n for p in platforms for n in p.env_passthrough)]
    allowed = shareable(config, {name: config.env.get(name, "") for name in names})
    found = [
        f"{name} is the gateway's own and is not passed through to commands."
        for name in names
        if name not in allowed
    ]
    found += [
        f"terminal.env_passthrough: {name} is ignored, as only a Buzz agent's terminal gets it."
        for name in settings.env_passthrough
        if name.startswith(BUZZ_PREFIX)
    ]
    found += [
        f"terminal.credential_files: {name} is ignored, as {why}."
        for name in settings.credential_files
        if (why := refusal(home, name))
    ]
    if settings.backend != "local":
        return found
    if fault:
        return [_lost(fault), *found]
    if settings.sandbox == "off" or mechanism.name == "none":
        why = "terminal.sandbox is off." if settings.sandbox == "off" else mechanism.trouble
        return [_missing(why), *found]
    network = settings.network is True
    return [*_of_mechanism(mechanism, network), *_of_folders(config, home), *found]


def _of_mechanism(mechanism: Mechanism, network: bool) -> list[str]:
    if shortfall := mechanism.shortfall(network):
        return [f"The sandbox is incomplete. {shortfall}"]
    if mechanism.name == "Landlock" and os.geteuid() == 0:
        return [
            "Landlock cannot stop root from changing the modes of system files. Run gatehouse as "
            f"an ordinary user, or use bubblewrap. {mechanism.trouble}"
        ]
    if mechanism.name == "Landlock" and mechanism.abi < SOCKETS_ABI:
        return [
            "Under this kernel's Landlock, commands can use no Unix socket, not even their own, "
            f"and bubblewrap would be stronger. {mechanism.trouble}"
        ]
    if mechanism.name == "bubblewrap" and network and mechanism.abi < SIGNALS_ABI:
        return [
            "On this kernel the sandbox can reach abstract Unix sockets, such as an X server's. "
            "Linux 6.12 with Landlock closes that, as does `terminal.network: false`."
        ]
    return []


def _of_folders(config: Config, home: Home) -> list[str]:
    folders = Folders.find(config.terminal, home)
    writable = folders.expand(config.terminal.writable)
    plantable = writable_folders(folders, [str(folders.shared), *writable])
    found = []
    for path in (str(folders.shared), *writable):
        if within(str(folders.user_home), [path]):
            found.append(
                f"{path} holds your home folder. The sandbox can write only in the home's "
                "existing ordinary folders; a folder of its own makes a better workspace."
            )
        elif any(within(code, [path]) for code in gateway_code()):
            found.append(f"{path} holds gatehouse's own code, which the sandbox cannot change.")
        elif _closed_to_the_sandbox(path):
            found.append(
                f"The sandbox cannot write in {path}: its owner and mode forbid it, even to root. "
                "Run gatehouse as that folder's owner, or change the owner."
            )
    for path in (*writable, *folders.expand(config.terminal.readable)):
        if within(os.path.realpath(path), [str(home.root), str(folders.data)]):
            found.append(f"{path} is the gateway's own and stays hidden from the sandbox.")
        elif within(os.path.dirname(path), plantable):
            found.append(f"{path} is inside a writable folder, so listing it has no effect.")
        elif not os.path.exists(path):
            found.append(f"{path} is listed under terminal.writable or readable but is missing.")
    return found


def _closed_to_the_sandbox(path: str) -> bool:
    """Root has no privileges there, so `os.access` would answer wrongly."""
    try:
        status = os.stat(path)
    except OSError:
        return False
    if os.geteuid():
        return not os.access(path, os.W_OK)
    in_group = status.st_gid in (os.getegid(), *os.getgroups())
    needed = stat.S_IWUSR if status.st_uid == 0 else stat.S_IWGRP if in_group else stat.S_IWOTH
    return not status.st_mode & needed
