"""Choosing the model."""

import asyncio
import textwrap

import click
from msgspec.structs import replace

from agent.models import endpoints
from agent.models.base import ModelError
from agent.models.providers import MAIN, PROVIDERS
from core.config.editing import set_env, set_value
from core.config.models import ModelSettings
from core.config.schema import Config
from core.config.source import load
from core.config.spelling import suggestion
from core.errors import ConfigError
from core.home import Home
from gatehouse.onboarding.questions import ask, ask_secret, choose, heading, passed
from gateway.services.doctor import parts

_OWN_KEY = "MODEL_API_KEY"  # For a server that has no variable of its own.


def interview(home: Home) -> None:
    heading("1. The model")
    config = load(home)
    if _saved_model(home):
        works = passed(asyncio.run(parts.model(config)), config)
        if click.confirm("Keep this model?", default=works):
            return
    while (provider := _choose_provider()) != "skip":
        known, url, key = PROVIDERS.get(provider), "", ""
        is_hosted = known is not None and not known.url.startswith("http://")
        if not (is_hosted and known and known.url):
            usual = known and (config.env.get(known.url_variable) or known.url)
            url = ask("Address of its OpenAI-compatible API", usual or None)
        if is_hosted:
            present, variable = endpoints.key_of(config, provider)
            hint = f"; Enter keeps your {variable}" if present else ""
            key = ask_secret(f"API key{hint}", present or None)
        elif not known or known.keys:
            key = ask_secret("API key, if it needs one", "")
        default = known.model if known else ""
        name = ask("Model" if default else "Model (Enter takes the server's first)", default)
        if configure(home, provider, "" if name == default else name, url, key):
            return
        click.echo("Nothing was saved. Try again, or choose skip.")


def named(text: str) -> str:
    """The provider that a flag or an answer names, perhaps by an alias."""
    provider = endpoints.provider_named(Config(), text)
    if provider in (None, "auto"):
        guess = suggestion(endpoints.nearest_provider(Config(), text) if not provider else None)
        raise click.UsageError(
            f"There is no provider {text[:80]!r}.{guess} Use one of {', '.join(PROVIDERS)}, custom."
        )
    return str(provider)


def _choose_provider() -> str:
    others = ", ".join(name for name in PROVIDERS if name not in MAIN)
    more = textwrap.fill(
        f"Or by name: {others}",
        78,
        initial_indent="  ",
        subsequent_indent="  ",
        break_on_hyphens=False,
    )
    return choose("Provider", [*MAIN, "custom", "skip"], more, named)


def configure(home: Home, provider: str, name: str, url: str, key: str) -> bool:
    """Save the model if it answers."""
    config, variable = load(home), _key_variable(provider)
    key = key or endpoints.key_of(config, provider)[0]
    settings = ModelSettings(default=name, provider=provider, base_url=url, api_key=key)
    trial = replace(config, model=settings)
    click.echo("Calling the model...")
    if not passed(asyncio.run(parts.model(trial)), trial):
        return False
    if key:
        set_env(home, variable, key)
    values = {
        "provider": provider,
        "default": name,
        "base_url": url,
        "api_key": f"${{{variable}}}" if key and variable == _OWN_KEY else "",
        # These described the model that is being replaced.
        "api_mode": None,
        "context_length": None,
        "max_tokens": None,
    }
    for setting, value in values.items():
        if value or f"model.{setting}" in config.sources:
            set_value(home, f"model.{setting}", value or None)
    return True


def _saved_model(home: Home) -> bool:
    """Whether the files name a model. A key that is only in this shell would be lost."""
    try:
        config = load(home, {})
        return endpoints.choose(config, config.model, "model") is not None
    except (ConfigError, ModelError):
        return True


def _key_variable(provider: str) -> str:
    known = PROVIDERS.get(provider)
    return known.keys[0] if known and known.keys else _OWN_KEY
