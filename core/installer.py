"""Running pip or uv on gatehouse's own virtual environment, and on no other."""

import asyncio
import fcntl
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from importlib import metadata
from importlib.util import find_spec

from core import controls, programs
from core.config.terminal import TerminalSettings
from core.errors import GatehouseError
from core.redaction import mask

DISTRIBUTION = "gatehouse-gateway"
MAX_SECONDS = 900
MAX_ERROR_CHARS = 2000
# From the process's environment, never from `.env`: the operator's mirror, and none of our keys.
_HANDED_ON = re.compile(
    r"PATH|HOME|LANG|LC_.*|TMPDIR|XDG_.*|NETRC|SSH_AUTH_SOCK|GIT_SS[HL].*|SSL_CERT_.*|.*_CA_BUNDLE"
    r"|(?i:(?:https?|all|no)_proxy)"
    r"|(?:PIP|UV)_(?!(?:TARGET|PREFIX|ROOT|USER|PYTHON|SYSTEM_PYTHON)$).*"
)


def pins() -> list[str]:
    """Every installed package, at its present version."""
    versions: dict[str, str] = {}
    for each in metadata.distributions():
        if each.name and not each.read_text("direct_url.json"):
            versions.setdefault(re.sub(r"[-_.]+", "-", each.name).lower(), each.version)
    return [f"{name}=={version}" for name, version in versions.items()]


def own_needs() -> list[str]:
    """The versions that gatehouse itself requires."""
    own = metadata.distributions(name=DISTRIBUTION)
    return [need for each in own for need in each.requires or () if "extra ==" not in need]


def require_own_environment() -> None:
    if sys.prefix == sys.base_prefix:
        raise GatehouseError(
            "gatehouse is not in a virtual environment, and it never changes the system's Python. "
            "Install it with pipx, with `uv tool`, or in a venv."
        )
    if not os.access(sys.prefix, os.W_OK):
        raise GatehouseError(
            f"{sys.prefix} is read-only for this process. Do it as that folder's owner or, "
            "in a container, build a new image."
        )


async def install(
    arguments: Sequence[str],
    constraints: Sequence[str] = (),
    terminal: TerminalSettings | None = None,
) -> None:
    """`pip install`, with arguments that uv takes too. Raises `GatehouseError` with its words."""
    require_own_environment()
    async with _one_at_a_time():
        # Not in /tmp, where a sandboxed command may be able to write.
        with tempfile.NamedTemporaryFile("w", dir=sys.prefix, suffix=".txt") as file:
            file.write("\n".join(constraints))
            file.flush()
            command = await _command(terminal or TerminalSettings())
            await run([*command, "--quiet", "--constraint", file.name, *arguments])


async def run(argv: Sequence[str]) -> str:
    """Run a program without the gateway's secrets, and return what it printed."""
    if not shutil.which(argv[0]):
        raise GatehouseError(f"{argv[0]} was not found. Install it.")
    process = await asyncio.create_subprocess_exec(
        *argv,
        cwd="/",  # uv and Python would read settings and modules from the current folder.
        env={name: value for name, value in os.environ.items() if _HANDED_ON.fullmatch(name)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(MAX_SECONDS):
            output = controls.plain((await process.communicate())[0]).strip()
    except TimeoutError:
        raise GatehouseError(f"It took over {MAX_SECONDS} s. Check the network.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
    if process.returncode:
        raise GatehouseError(f"It failed with:\n{mask(output, always=True)[-MAX_ERROR_CHARS:]}")
    return output


async def _command(terminal: TerminalSettings) -> list[str]:
    python = [sys.executable, "-I", "-m"]
    if not find_spec("pip"):  # As in an environment that uv made.
        # A service's PATH lacks the folders where uv's installer puts it.
        usual = map(os.path.expanduser, ("~/.local/bin", "~/.cargo/bin"))
        if uv := programs.find("uv", terminal, (*os.get_exec_path(), *usual)):
            return [uv, "pip", "install", "--python", sys.executable]
        if not find_spec("ensurepip"):
            raise GatehouseError("Neither pip nor uv was found. Put uv on the PATH.")
        await run([*python, "ensurepip"])
    return [*python, "pip", "install", "--no-input", "--disable-pip-version-check"]


@asynccontextmanager
async def _one_at_a_time() -> AsyncIterator[None]:
    """Every profile's process installs into this one environment."""
    try:
        folder = os.open(sys.prefix, os.O_RDONLY)
        try:
            async with asyncio.timeout(MAX_SECONDS):
                await _lock(folder)
            yield
        finally:
            os.close(folder)
    except OSError as error:
        why = error.strerror or "another install has not finished"
        raise GatehouseError(f"Cannot install into {sys.prefix}: {why}.") from None


async def _lock(descriptor: int) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            await asyncio.sleep(0.2)
