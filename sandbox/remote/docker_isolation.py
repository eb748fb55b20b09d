"""Whether the operator's Docker settings leave the container a boundary. Doubt means no."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from core.config.terminal import TerminalSettings
from core.home import Home
from sandbox.base.folders import Folders, within

_HARMLESS_SWITCHES = {"--read-only", "--init", "--no-healthcheck", "--rm"}
_HARMLESS = {
    *("--add-host", "--cap-drop", "--cpu-shares", "--cpus", "--cpuset-cpus", "--dns"),
    *("--dns-option", "--dns-search", "--gpus", "--hostname", "--label", "-l", "--log-driver"),
    *("--log-opt", "--memory", "-m", "--memory-reservation", "--memory-swap", "--pids-limit"),
    *("--platform", "--pull", "--shm-size", "--stop-timeout", "--storage-opt", "--tmpfs"),
    *("--ulimit", "--user", "-u", "--workdir", "-w", "--env", "-e"),
}
#: A socket or a device works through a read-only mount.
_LIVE = ("/dev", "/proc", "/sys", "/tmp/.X11-unix")


def flags(settings: TerminalSettings) -> Iterator[tuple[str, str]]:
    """The extra arguments, as flags with their values."""
    words = iter(settings.docker_extra_args)
    for word in words:
        flag, joined, value = word.partition("=")
        yield flag, value if joined or flag in _HARMLESS_SWITCHES else next(words, "")


def is_isolated(settings: TerminalSettings, volumes: Iterable[str], home: Home) -> bool:
    private = [str(home.root), *_LIVE, *Folders.find(settings, home).stores()]
    named = [("--network", str(settings.docker_network)), *(("-v", each) for each in volumes)]
    return all(_is_harmless(flag, value, private) for flag, value in (*named, *flags(settings)))


def _is_harmless(flag: str, value: str, private: list[str]) -> bool:
    if flag in ("--network", "--net"):
        return value != "host" and not set(value) & set(":=,")
    if flag == "--runtime":
        return value in ("runc", "runsc", "kata", "kata-runtime")
    if flag in ("--volume", "-v"):
        source, *rest = value.split(":")
        if len(rest) != 2 or "ro" not in rest[1].split(","):
            return not rest  # A path alone is an empty volume of the container's own.
        if "/" not in source and not source.startswith("."):
            return True  # A named volume.
        real = os.path.realpath(Path("/", source))
        exposes = within(real, private) or any(within(folder, [real]) for folder in private)
        return not exposes and (os.path.isdir(real) or os.path.isfile(real))
    return flag in _HARMLESS | _HARMLESS_SWITCHES
