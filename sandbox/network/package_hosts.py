"""Asking the installed package managers where they fetch from. None is made to fetch anything."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

from core import host_patterns, hosts
from core.config.schema import Config
from core.home import Home
from sandbox.base.folders import Folders
from sandbox.base.view import writable_folders
from sandbox.commands import environment

ANSWER_SECONDS = 20
MAX_HOSTS = 20  # Of one manager.

# No command of pip's names the host from which its default index serves files.
_PIP = """
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options = create_command("download").parse_args([])[0]
for url in (options.index_url, *options.extra_index_urls, *options.find_links):
    print(url, "https://" + PyPI.file_storage_domain if url.startswith(PyPI.url) else "")
"""
_UV = "uv pip compile --offline --no-cache --no-header --emit-index-url --emit-find-links -"
#: The question, and the lines of its answer that say where packages come from.
_QUESTIONS = {
    "pip": (["python3", "-c", _PIP], r".+"),
    "uv": (_UV.split(), r"^--.+"),
    "npm": (["npm", "config", "list", "--json"], r'^ *"(?:@[^"]+:)?registry": .+'),
    "pnpm": (["pnpm", "config", "get", "registry"], r".+"),
    "go": (["go", "env", "GOPROXY", "GOSUMDB"], r".+"),
}
_OFFLINE = {
    "COREPACK_ENABLE_NETWORK": "0",
    "GOTOOLCHAIN": "local",
    "npm_config_update_notifier": "false",
}
_URL = re.compile(r"""https?://[^\s"',|]+""")
_CHECKSUM_DATABASE = re.compile(r"^(?=[\w-]+\.[\w.-]+$)", re.M)  # Go gives it as a bare name.


def find(config: Config, home: Home) -> dict[str, list[str]]:
    """Entries for `allowed_hosts`, each with the managers that fetch from it. Blocks.

    They are asked outside every workspace, so that nothing a command has left there has a say.
    """
    folders = Folders.find(config.terminal, home)
    writable = [str(folders.data), str(folders.shared), *folders.expand(config.terminal.writable)]
    env = environment.for_host(environment.inherited(config), writable_folders(folders, writable))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as threads:
        env |= _OFFLINE | dict.fromkeys(("XDG_CACHE_HOME", "npm_config_cache"), scratch)
        answers = list(threads.map(lambda manager: _ask(manager, env), _QUESTIONS))
    found: dict[str, list[str]] = {}
    for manager, answer in zip(_QUESTIONS, answers, strict=True):
        for entry in list(dict.fromkeys(entries(answer)))[:MAX_HOSTS]:
            found.setdefault(entry, []).append(manager)
    return found


def unlisted(config: Config, found: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Those on which the operator has not yet decided."""
    settings = config.terminal

    def is_listed(entry: str) -> bool:
        address = urlsplit(f"//{entry}")
        where = address.hostname or "", address.port or 443
        return bool(
            host_patterns.allowing(settings.allowed_hosts, *where)
            or host_patterns.denying(settings.denied_hosts, *where)
        )

    return {entry: managers for entry, managers in found.items() if not is_listed(entry)}


def entries(answer: str) -> Iterator[str]:
    """Only a host and its port are kept of each address, so never a login."""
    for url in _URL.findall(answer):
        with suppress(ValueError):
            parts = urlsplit(url)
            host, port = hosts.canonical(parts.hostname or ""), parts.port or 443
            address = hosts.as_address(host)
            # In the sandbox, these mean the sandbox itself.
            own = host.split(".")[-1] == "localhost" or (address and address.is_loopback)
            if not (own or hosts.is_metadata(host)):
                entry = host_patterns.with_port(host, port)
                yield entry.removesuffix(":443").removesuffix(":80")


def _ask(manager: str, env: Mapping[str, str]) -> str:
    """Empty if it is not installed, or does not answer."""
    (name, *words), lines = _QUESTIONS[manager]
    if not (program := shutil.which(name, path=env["PATH"])):
        return ""
    try:
        done = subprocess.run(
            [program, *words],
            input=b"",
            capture_output=True,
            cwd="/",
            env=env,
            timeout=ANSWER_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    answer = "\n".join(re.findall(lines, done.stdout.decode(errors="replace"), re.M))
    return _CHECKSUM_DATABASE.sub("https://", answer)
