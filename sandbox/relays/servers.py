"""Which servers a login is for, going by its own files. Everything here blocks."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import yaml

from approvals.classifier.hosts import stays_in_sandbox
from core import host_patterns
from sandbox.base import settings_files
from sandbox.relays.logins import BUILT_IN, TOKEN_PLUGINS, Login

_PORTS = {"http": 80, "ssh": 22, "tcp": 2376}


class Servers:
    def __init__(self, user_home: str, env: Mapping[str, str]) -> None:
        self._home, self._env = user_home, env

    def of(self, program: str, login: Login) -> tuple[str, ...]:
        """Written as in `allowed_hosts`."""
        found: Iterable[str] = ()
        if program == "git":
            found = (*self._over_http(), *self._over_ssh())
        elif program == "gh":
            found = (each + name for name in self._github() for each in ("", "api.", "uploads."))
        elif program == "glab":
            found = self._gitlab()
        elif program in ("kubectl", "helm"):
            found = (str(_at(each, "cluster", "server")) for each in self._kube("clusters"))
        elif program == "aws":
            found = re.findall(r"endpoint_url\s*=\s*(\S+)", self._text(".aws/config"))
            found = [*found, self._env.get("AWS_ENDPOINT_URL", "")]
        elif program == "gcloud":
            found = (v for k, v in self._env.items() if k.startswith("CLOUDSDK_API_ENDPOINT_"))
        elif program == "az":  # Of clouds that the operator has registered.
            endpoint = r"^endpoint_(?:resource_manager|active_directory)\s*=\s*(\S+)"
            found = re.findall(endpoint, self._text(".azure/clouds.config"), re.M)
        elif program.startswith("docker"):
            auths = _at(self._yaml(".docker/config.json"), "auths") or ()
            found = (self._env.get("DOCKER_HOST", ""), *auths)
        return (*login.hosts, *filter(None, map(entry, found)))

    def completed(self, program: str, login: Login) -> Login:
        """With the logins of the programs that a kubeconfig runs for its tokens."""
        for user in self._kube("users") if program in ("kubectl", "helm") else ():
            if other := TOKEN_PLUGINS.get(os.path.basename(_at(user, "user", "exec", "command"))):
                login = login.plus(BUILT_IN[other])
        return login

    def known(self, program: str) -> dict[str, str]:
        """For the judge: where a call lands unless it says otherwise."""
        if program not in ("kubectl", "helm"):
            return {}
        name = next(filter(None, (_at(each, "current-context") for each in self._kubes())), "")
        current = next((each for each in self._kube("contexts") if _at(each, "name") == name), None)
        namespace = _at(current, "context", "namespace") or "default"
        return {"server": f"context {name}, namespace {namespace}"} if name else {}

    def git_has_login(self, address: str) -> bool:
        """For an HTTP address. If not, git may as well reach it from the caller's sandbox."""
        wanted = entry(address)
        if not wanted or re.match(r"\w+://[^/@]*:[^/@]*@", address):  # It brings its own.
            return False
        if wanted in map(entry, self._over_http()):
            return True
        unlisted = re.search(r"^\s*helper\s*=\s*(?!store\b|.*auth git-cred)\S", self._git(), re.M)
        return bool(unlisted) and not stays_in_sandbox(host_patterns.one_host(wanted)[0])

    def _over_http(self) -> Iterator[str]:
        yield from (self._text(".git-credentials") + self._text(".config/git/credentials")).split()
        yield from re.findall(r"\bmachine\s+(\S+)", self._text(".netrc"))
        yield from re.findall(r'\[(?:credential|http) "([^"]+)"', self._git())

    def _over_ssh(self) -> Iterator[str]:
        named = re.findall(r"^[^\s#|@]+", self._text(".ssh/known_hosts"), re.M)
        for name in ",".join(named).split(","):
            yield "ssh://" + re.sub(r"^\[([^:]+)\]", r"\1", name)
        yield from (f"ssh://{name}" for name in (*self._github(), *self._gitlab()))

    def _github(self) -> list[str]:
        folder = self._env.get("GH_CONFIG_DIR", ".config/gh")
        by_token = "github.com" * bool({"GH_TOKEN", "GITHUB_TOKEN"} & self._env.keys())
        named = (*self._yaml(f"{folder}/hosts.yml"), self._env.get("GH_HOST", by_token))
        return [str(name) for name in named if name]

    def _gitlab(self) -> Iterator[str]:
        for name, host in dict(_at(self._yaml(".config/glab-cli/config.yml"), "hosts")).items():
            yield from (str(name), str(_at(host, "api_host")))
        yield self._env.get("GITLAB_HOST", "gitlab.com" * ("GITLAB_TOKEN" in self._env))

    def _kubes(self) -> list[dict[str, Any]]:
        return [self._yaml(path) for path in self._env.get("KUBECONFIG", ".kube/config").split(":")]

    def _kube(self, section: str) -> list[Any]:
        return [each for config in self._kubes() for each in _at(config, section)]

    def _git(self) -> str:
        return self._text(".gitconfig") + self._text(".config/git/config")

    def _text(self, name: str) -> str:
        return (settings_files.read(os.path.join(self._home, name)) or b"").decode(errors="replace")

    def _yaml(self, name: str) -> dict[str, Any]:
        return _parsed(self._text(name))


def entry(address: str) -> str:
    """`host:port`, or nothing if it names no host."""
    with suppress(ValueError):
        parts = urlsplit(address if "://" in address else f"https://{address}")
        port = parts.port or _PORTS.get(parts.scheme, 443)
        return host_patterns.with_port(
            *host_patterns.one_host(host_patterns.with_port(parts.hostname or "", port))
        )
    return ""


@lru_cache(maxsize=32)
def _parsed(text: str) -> dict[str, Any]:
    """A faulty file names no server, and its program says what is wrong with it."""
    try:
        found = yaml.load(text.replace("\t", " "), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    except yaml.YAMLError:
        return {}
    return found if isinstance(found, dict) else {}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key, "") if isinstance(value, dict) else ""
    return "" if value == "null" else value
