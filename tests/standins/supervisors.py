"""Stands in for systemctl, loginctl and launchctl. It records each call, and runs a service's
own command line with its own environment. Everything it knows is kept in one folder."""

import json
import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path


class Supervisors:
    def __init__(self, folder, units, **env):
        self.folder = folder
        folder.mkdir()
        (folder / "setup.json").write_text(json.dumps({"units": str(units), "env": env}))
        (folder / "calls").touch()
        for name in ("systemctl", "loginctl", "launchctl"):
            words = shlex.join([sys.executable, "-I", "-S", __file__, str(folder), name])
            (folder / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
            (folder / name).chmod(0o755)
        self.path = f"{folder}:{os.defpath}"

    @property
    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def refuse(self, verb):
        (self.folder / f"refuse-{verb}").touch()

    def close(self):
        stop(self.folder)


def running(folder):
    """The id of the process that `start` began, while it lives."""
    try:
        pid = int((folder / "pid").read_text())
        return pid if b"gatehouse" in Path(f"/proc/{pid}/cmdline").read_bytes() else None
    except OSError:
        return None


def start(folder, argv, env):
    if not running(folder):
        with (folder / "output").open("ab") as output:
            process = subprocess.Popen(
                argv,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        (folder / "pid").write_text(str(process.pid))


def stop(folder):
    if pid := running(folder):
        os.kill(pid, signal.SIGTERM)
    while running(folder):
        time.sleep(0.02)
    (folder / "pid").unlink(missing_ok=True)


def unit_words(unit, key):
    return shlex.split(re.search(rf"(?m)^{key}=(.*)", unit)[1].replace("%%", "%"))


def main(folder, program, *words):
    with (folder / "calls").open("a") as calls:
        print(program, *words, file=calls)
    setup = json.loads((folder / "setup.json").read_text())
    verb, *rest = (word for word in words if not word.startswith("--"))
    if (folder / f"refuse-{verb}").exists():
        sys.exit("Access denied")
    if verb == "start":
        unit = Path(setup["units"], rest[0]).read_text()
        env = dict(word.split("=", 1) for word in unit_words(unit, "Environment"))
        start(folder, unit_words(unit, "ExecStart"), setup["env"] | env)
    elif verb == "bootstrap":
        job = plistlib.loads(Path(rest[1]).read_bytes())
        start(folder, job["ProgramArguments"], setup["env"] | job["EnvironmentVariables"])
    elif verb in ("stop", "disable", "bootout"):
        stop(folder)
    elif verb in ("is-active", "print"):
        print("state = running") if running(folder) else sys.exit(3)
    elif verb in ("enable", "enable-linger"):
        (folder / verb).touch()
    elif verb == "is-enabled":
        sys.exit(not (folder / "enable").exists())
    elif verb == "show-user":
        print(f"Linger={'yes' if (folder / 'enable-linger').exists() else 'no'}")
    elif verb != "daemon-reload":
        sys.exit(f"Unknown command verb {verb}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
