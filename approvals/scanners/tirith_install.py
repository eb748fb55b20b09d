"""Installing tirith from its makers' releases. This runs only when the operator asks for it."""

import asyncio
import hashlib
import os
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from core import proxies
from core.errors import GatehouseError
from core.home import Home

VERSION = "v0.4.2"
_PROJECT = "https://github.com/sheeki03/tirith"
RELEASE = f"{_PROJECT}/releases/download/{VERSION}"
MAX_BYTES = 200 * 2**20  # Of a download, and of the program inside it.
_SECONDS = 300
_SUMS = "checksums.txt"
_SYSTEMS = {"Linux": "unknown-linux-gnu", "Darwin": "apple-darwin"}
_MACHINES = {"x86_64": "x86_64", "amd64": "x86_64", "aarch64": "aarch64", "arm64": "aarch64"}


class InstallError(GatehouseError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"tirith was not installed: {cause}. Try again, or install it from {_PROJECT}."
        )


def target() -> str:
    """The name of the build for this machine; empty if there is none."""
    machine, system = _MACHINES.get(platform.machine().lower()), _SYSTEMS.get(platform.system())
    return f"{machine}-{system}" if machine and system else ""


def installed_path(home: Home) -> Path:
    return home.path / "bin" / "tirith"


async def install(home: Home, release: str = RELEASE) -> Path:
    """Download, verify and install it. Raises `InstallError`, leaving any old copy as it was.

    The checksum is always verified; its signature is too, where cosign is installed.
    """
    if not target():
        raise InstallError(f"it has no build for {platform.system()} on {platform.machine()}")
    archive, program, cosign = (
        f"tirith-{target()}.tar.gz",
        installed_path(home),
        shutil.which("cosign"),
    )
    try:
        home.create()
        program.parent.mkdir(mode=0o700, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=program.parent) as temporary:
            folder = Path(temporary)
            signatures = [f"{_SUMS}.sig", f"{_SUMS}.pem"] if cosign else []
            await _download(release, [_SUMS, *signatures, archive], folder)
            if cosign:
                await _verify_signature(cosign, folder)
            await asyncio.to_thread(_unpack, folder / archive, program)
    except (OSError, EOFError, tarfile.TarError) as error:
        raise InstallError(str(error) or "it took too long") from error
    return program


async def _download(release: str, names: list[str], folder: Path) -> None:
    import aiohttp

    timeout = aiohttp.ClientTimeout(total=_SECONDS, sock_connect=20)
    server = urlsplit(release)
    way = proxies.through(proxies.from_variables(os.environ, server.scheme, server.netloc))
    async with aiohttp.ClientSession(timeout=timeout, **way) as session:
        for name in names:
            body = bytearray()
            try:
                async with session.get(f"{release}/{name}", raise_for_status=True) as response:
                    async for chunk in response.content.iter_any():
                        body += chunk
                        if len(body) > MAX_BYTES:
                            raise InstallError(f"{name} is over {MAX_BYTES} bytes")
            except aiohttp.ClientError as error:
                raise InstallError(f"{name} could not be downloaded ({error})") from error
            await asyncio.to_thread((folder / name).write_bytes, body)


async def _verify_signature(cosign: str, folder: Path) -> None:
    process = await asyncio.create_subprocess_exec(
        cosign,
        "verify-blob",
        f"--signature={_SUMS}.sig",
        f"--certificate={_SUMS}.pem",
        f"--certificate-identity={_PROJECT}/.github/workflows/release.yml@refs/tags/{VERSION}",
        "--certificate-oidc-issuer=https://token.actions.githubusercontent.com",
        _SUMS,
        cwd=folder,
        env={"PATH": os.defpath, "HOME": str(folder)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
    )
    try:
        if await asyncio.wait_for(process.wait(), _SECONDS):
            raise InstallError("cosign did not accept the signature of the checksums")
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()


def _unpack(archive: Path, program: Path) -> None:
    lines = archive.with_name(_SUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    published = [words[0] for line in lines if (words := line.split())[1:] == [archive.name]]
    if published != [hashlib.sha256(archive.read_bytes()).hexdigest()]:
        raise InstallError(f"{archive.name} does not match its published checksum")
    with tarfile.open(archive, "r:gz") as bundle:
        # Only this one member is read, so no name in the archive decides where anything goes.
        member = next((m for m in bundle if m.name in ("tirith", "./tirith") and m.isfile()), None)
        if not member or member.size > MAX_BYTES or not (source := bundle.extractfile(member)):
            raise InstallError(f"{archive.name} does not hold the program")
        fresh = archive.with_name("tirith")
        with fresh.open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
    fresh.chmod(0o755)
    fresh.replace(program)
