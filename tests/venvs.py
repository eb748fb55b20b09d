"""Throwaway environments that run this checkout, and can install from local wheels only."""

import ensurepip
import importlib
import os
import subprocess
import venv
import zipfile
from pathlib import Path

from tests.support import ROOT, clean_env, program

_BORROWED = ("click", "dotenv", "msgspec", "packaging", "structlog", "yaml")


def wheel(folder, name, version, code="", requires=()):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{module}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{each},,\n" for each in (*files, f"{info}/RECORD"))
    path = folder / f"{module}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as archive:
        for each, text in files.items():
            archive.writestr(each, text)
    return path


class Venv:
    """`kind` is "pipx" (pip is lent by a .pth file), "uv" (no pip) or "bare" (no uv either)."""

    def __init__(self, home, kind):
        self.path, self.wheels = home.path.parent / "venv", home.path.parent / "wheels"
        self.wheels.mkdir()
        venv.create(self.path, symlinks=True)
        (self.site,) = self.path.glob("lib/*/site-packages")
        for name in _BORROWED:
            (self.site / name).symlink_to(Path(importlib.import_module(name).__file__).parent)
        lent = [ROOT, *([_pip_wheel()] if kind == "pipx" else [])]
        (self.site / "lent.pth").write_text("\n".join(map(str, lent)))
        tools = home.path.parent / "tools"
        tools.mkdir()
        for name in ("git", "sed", "basename", "uname", *(["uv"] if kind == "uv" else [])):
            (tools / name).symlink_to(program(name))
        self.env = clean_env(
            home,
            PATH=str(tools),
            PIP_CONFIG_FILE=os.devnull,
            PIP_NO_INDEX="1",
            PIP_FIND_LINKS=str(self.wheels),
            UV_NO_CONFIG="1",
            UV_OFFLINE="1",
            UV_FIND_LINKS=str(self.wheels),
        )

    def python(self, *args, **env):
        return subprocess.run(
            [self.path / "bin/python", *args],
            env={**self.env, **env},
            cwd=self.wheels,
            capture_output=True,
            text=True,
            timeout=100,
        )

    def gatehouse(self, *args, **env):
        return self.python("-m", "gatehouse", *args, **env)

    def install(self, *args):
        code = "import asyncio, sys, core.installer as i; asyncio.run(i.install(sys.argv[1:]))"
        result = self.python("-c", code, *args)
        assert result.returncode == 0, result.stderr


def _pip_wheel():
    folders = (Path(ensurepip.__file__).with_name("_bundled"), Path("/usr/share/python-wheels"))
    return next(path for folder in folders for path in folder.glob("pip-*.whl"))
