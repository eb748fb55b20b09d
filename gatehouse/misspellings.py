"""Settings that take any text, and whose value names nothing.

The gateway starts in spite of them, since each costs only its own part.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agent.models import endpoints
from core import advisories, times
from core.config.schema import Config
from core.config.spelling import closest, suggestion
from core.config.web import SEARCH_BACKENDS, search_backend

_NETWORKS = ("true", "false", "none", "host", "bridge")


class Misspelling(NamedTuple):
    key: str
    text: str
    #: False if it may work as written, or may name something that only Hermes has.
    is_sure: bool


def found(config: Config) -> list[Misspelling]:
    return [
        each._replace(text=f"{_where(config, each.key)}`{each.key}`: {each.text}")
        for each in (*_providers(config), *_others(config))
    ]


def _where(config: Config, key: str) -> str:
    return f"{config.sources[key]}: " if key in config.sources else ""


def _providers(config: Config) -> Iterator[Misspelling]:
    for section, settings in endpoints.sections(config):
        if endpoints.provider_named(config, name := settings.provider):
            continue
        key, meant = f"{section}.provider", endpoints.nearest_provider(config, name)
        text = f"{name[:80]!r} is no provider that gatehouse knows.{suggestion(meant)}"
        if not settings.base_url.strip():
            fix = "" if meant else f" Name another, or set {section}.base_url."
            yield Misspelling(key, text + fix, bool(meant))
        elif meant:  # Any name will do for a server with an address.
            yield Misspelling(key, f"{text} As it is, {meant}'s key may not be sent.", False)


def _others(config: Config) -> Iterator[Misspelling]:
    if fault := times.fault(config.timezone):
        yield Misspelling("timezone", fault, True)
    web = config.web
    for key, name in (("backend", web.backend), ("search_backend", web.search_backend)):
        if name and search_backend(name) not in SEARCH_BACKENDS:
            is_used = key == "search_backend" or not web.search_backend
            is_sure = is_used and bool(closest(name, SEARCH_BACKENDS, 0.7))
            text = _not_among(name, "search backend", SEARCH_BACKENDS)
            yield Misspelling(f"web.{key}", text, is_sure)
    ids = [each.id for each in advisories.CATALOGUE]
    for name in config.security.acked_advisories:
        if name not in ids:
            yield Misspelling("security.acked_advisories", _not_among(name, "advisory", ids), False)
    network = str(config.terminal.docker_network).lower()
    if (meant := closest(network, _NETWORKS, 0.75)) and meant != network:
        text = f"{network[:80]!r} is taken as a Docker network's name.{suggestion(meant)}"
        yield Misspelling("terminal.docker_network", text, False)
    for name, provider in config.providers.items():
        if (variable := provider.key_env) and not (provider.api_key or variable in config.env):
            text = f"{variable[:80]} is not set.{suggestion(closest(variable, config.env))}"
            yield Misspelling(f"providers.{name}.key_env", text, False)


def _not_among(name: str, what: str, known: Iterable[str]) -> str:
    fix = suggestion(closest(name, known, 0.7)) or f" Use one of {', '.join(known)}."
    return f"{name[:80]!r} is no {what} that gatehouse knows.{fix}"
