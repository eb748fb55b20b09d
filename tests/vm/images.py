"""The guest's disks, built once for each set of inputs, and this checkout packed for it."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import ROOT, need_root, program

CACHE = Path(os.environ.get("GATEHOUSE_VM_CACHE", "/var/cache/gatehouse-vm"))
RECIPES = Path(__file__).parent / "recipes"
CHECKS = "/srv/checks"  # Where the guest has tests/.


@dataclass(frozen=True)
class Images:
    system: Path
    python: Path


def build():
    """Skips where they cannot be built or run."""
    need_root()
    release = platform.freedesktop_os_release().get("VERSION_CODENAME")
    if (release, platform.machine()) != ("bookworm", "x86_64"):
        pytest.skip("needs Debian 12 on x86-64, whose apt sources and Python the guest shares")
    for name in ("qemu-system-x86_64", "qemu-img", "mmdebstrap", "mke2fs", "bwrap", "ssh"):
        program(name)
    compose = Path(program("docker-compose"))
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        return Images(*pool.map(_cached, ("system", "python"), (compose, ROOT / "requirements")))


def pack(images, scratch):
    """An archive for the guest's root: the wheel as pip installs it, and the tests."""
    stage, archive = scratch / "stage", scratch / "checkout.tar"
    checks = stage / CHECKS.lstrip("/")
    shutil.copytree(ROOT / "tests", checks / "tests", ignore=shutil.ignore_patterns("*cache*"))
    shutil.copy(ROOT / "pyproject.toml", checks)

    def python(*words):
        at_srv = ("bwrap", "--dev-bind", "/", "/", "--ro-bind", images.python / "srv", "/srv")
        _run(*at_srv, "/srv/gatehouse/bin/python", "-m", *words)

    python("hatchling", "build", "--target=wheel", f"--directory={scratch}")
    wheel = next(scratch.glob("*.whl"))
    python("pip", "install", "--no-deps", "--no-index", f"--root={stage}", wheel)
    python("compileall", "-q", checks)
    _run("tar", "-C", stage, "--mode=a+rX", "-cf", archive, "srv")
    return archive


def _cached(name, given):
    recipe, sources = RECIPES / f"{name}.sh", _sources()
    inputs = [recipe, *(sorted(given.iterdir()) if given.is_dir() else [given])]
    digest = hashlib.sha256(sources.encode() + b"".join(path.read_bytes() for path in inputs))
    folder = CACHE / f"{name}-{digest.hexdigest()[:12]}"
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            for old in sorted(CACHE.glob(f"{name}-*"), key=os.path.getmtime)[:-2]:
                shutil.rmtree(old)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                (made := Path(scratch, "made")).mkdir()
                Path(scratch, "sources.list").write_text(sources)
                # In a namespace of its own, a build that is killed leaves nothing mounted.
                bash = ("unshare", "--mount", "bash", "-euo", "pipefail")
                _run(*bash, recipe, scratch, given, cwd=made)
                made.rename(folder)
        folder.touch()
    return folder


def _sources():
    line = "deb $(REPO_URI) $(RELEASE) $(COMPONENT)"
    wanted = ("Origin: Debian", "Identifier: Packages")
    found = _run("apt-get", "indextargets", "--format", line, *wanted)
    assert found, "apt knows of no Debian source. Run `apt-get update`."
    return found


def _run(*argv, cwd=ROOT):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, umask=0o022)
    assert not done.returncode, f"{argv}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout
