"""Which variables a child gets."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import structs

from core.config.schema import Config
from core.redaction import is_gateway_secret
from sandbox.base.backend import Workspace
from sandbox.base.folders import within
from sandbox.commands import unattended

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/snap/bin"

#: The credentials of the Buzz messaging platform. No list of names passes them on.
BUZZ_PREFIX = "BUZZ_"

_SUPERVISOR = re.compile(r"NOTIFY_SOCKET|WATCHDOG_.*|LISTEN_(FDS|PID|FDNAMES)")
#: The gateway's settings, and what would make a shell run something before the command.
_NOT_INHERITED = re.compile(
    r"(GATEHOUSE|HERMES|GATEWAY|TERMINAL|TELEGRAM|DISCORD|SLACK|WHATSAPP|BASH_FUNC)_.*"
    r"|BASH_ENV|ENV|SHELLOPTS|BASHOPTS|CDPATH|PWD|OLDPWD|VIRTUAL_ENV|CREDENTIALS_DIRECTORY"
    r"|MAKEFLAGS|MAKELEVEL|MFLAGS|LD_PRELOAD|LD_AUDIT"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|API_?KEY|_KEY$|_KEY_ID$|_PASS$", re.I)
_SECRET_FOR_CODE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|PASSWD|AUTH", re.I)
_SAFE_FOR_CODE = re.compile(r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|TZ|TMPDIR|LC_.*")
_FOR_QUERIES = re.compile(
    r"HOME|USER|LOGNAME|LANG|LC_.*|TZ|XDG_RUNTIME_DIR|DBUS_SESSION_BUS_ADDRESS|DOCKER_HOST"
)
_HOST_SERVICES = re.compile(
    r"SSH_AUTH_SOCK|GPG_AGENT_INFO|DBUS_.*|XDG_RUNTIME_DIR|(WAYLAND_)?DISPLAY|XAUTHORITY|TMUX"
)
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "NODE_PATH", "PERL5LIB", "RUBYLIB")


def shareable(config: Config, variables: Mapping[str, str]) -> dict[str, str]:
    """Without the gateway's own secrets, under their own names or copied into others."""
    return {
        name: value
        for name, value in variables.items()
        if not is_gateway_secret(name, config) and not _SUPERVISOR.fullmatch(name)
    }


def passed_through(config: Config, workspace: Workspace, *, terminal: bool) -> dict[str, str]:
    """What was asked for by name. A platform's own variables reach only its `terminal`."""
    wanted = {*config.terminal.env_passthrough, *workspace.passthrough}
    own = config.platform(workspace.platform).env_passthrough if terminal else ()
    reserved = _reserved(config)
    chosen = {
        name: value
        for name, value in config.env.items()
        if _matches(name, own) or (name in wanted and not _matches(name, reserved))
    }
    waits = (*unattended.VARIABLES, *unattended.OUTRANKING)
    passed = shareable(config, {name: chosen[name] for name in chosen if name not in waits})
    return passed | (_for_buzz_agent(config, workspace) if terminal else {})


def _for_buzz_agent(config: Config, workspace: Workspace) -> dict[str, str]:
    """A Buzz agent answers through the `buzz` program, which needs the platform's credentials."""
    # Only the harness that starts this process can say so: `.env` would speak for every process.
    is_agent = os.environ.get("BUZZ_MANAGED_AGENT") or workspace.platform == "buzz"
    if not is_agent or config.terminal.backend != "local":
        return {}
    if "buzz" in config.other_platforms:  # Then they count among the gateway's own secrets.
        others = {name: each for name, each in config.other_platforms.items() if name != "buzz"}
        config = structs.replace(config, other_platforms=others)
    return shareable(config, {k: v for k, v in config.env.items() if k.startswith(BUZZ_PREFIX)})


def inherited(config: Config) -> dict[str, str]:
    """What a local command keeps of the environment that the gateway was started in."""
    relays = (relay for relay in config.terminal.relays if not isinstance(relay, str))
    reserved = [*_reserved(config), *(name for relay in relays for name in relay.variables)]
    kept = {
        name: value
        for name, value in os.environ.items()
        if name not in config.env_file_names
        and not unattended.CHOOSES_HELPER.fullmatch(name)
        and not (_NOT_INHERITED.fullmatch(name) or _SECRET.search(name) or _matches(name, reserved))
    }
    return {"PATH": SYSTEM_PATH, **shareable(config, kept), **unattended.VARIABLES}


def for_code(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if _SAFE_FOR_CODE.fullmatch(name) and not _SECRET_FOR_CODE.search(name)
    } | unattended.VARIABLES


def for_query(env: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if _FOR_QUERIES.fullmatch(name)}
    return {**kept, **unattended.VARIABLES, "PATH": SYSTEM_PATH}


def for_sandbox(env: Mapping[str, str], temporary: str, cache: str) -> dict[str, str]:
    """Point the usual tools at folders they may write."""
    return {name: value for name, value in env.items() if not _HOST_SERVICES.fullmatch(name)} | {
        "TMPDIR": temporary,
        "XDG_CACHE_HOME": cache,
        "TAR_OPTIONS": "--no-same-owner",  # Root would try to chown, and fail.
    }


def for_host(env: Mapping[str, str], plantable: Sequence[str]) -> dict[str, str]:
    """Search for programs and libraries nowhere that a sandbox can write."""
    return {"PATH": SYSTEM_PATH, **without_folders(env, _SEARCH_PATHS, plantable)}


def without_folders(
    env: Mapping[str, str], names: Sequence[str], folders: Sequence[str]
) -> dict[str, str]:
    """Take relative entries, and those in the folders, out of the named search paths."""
    result = {name: value for name, value in env.items() if name not in names}
    for name in names:
        trusted = [
            entry
            for entry in env.get(name, "").split(":")
            if os.path.isabs(entry)
            and not (within(entry, folders) or within(os.path.realpath(entry), folders))
        ]
        if trusted:
            result[name] = ":".join(trusted)
    return result


def _reserved(config: Config) -> list[str]:
    names = (*config.platforms.__struct_fields__, *config.other_platforms)
    listed = (pattern for name in names for pattern in config.platform(name).env_passthrough)
    return [f"{BUZZ_PREFIX}*", *listed]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
