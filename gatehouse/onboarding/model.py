"""Choosing the model."""

import asyncio

import click
from msgspec.structs import replace

from agent.models import endpoints
from agent.models.base import ModelError
from agent.models.providers import MAIN, PROVIDERS
from core.config.editing import set_env, set_value
from core.config.models import ModelSettings
from core.config.source import load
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
    while (provider := choose("Provider", [*MAIN, "custom", "skip"])) != "skip":
        known, url, key = PROVIDERS.get(provider), "", ""
        if known and known.keys:
            present = config.env.get(variable := _key_variable(provider))
            hint = f"; Enter keeps your {variable}" if present else ""
            key = ask_secret(f"API key{hint}", present or None)
        else:
            url = ask("Address of its OpenAI-compatible API", known.url if known else None)
            key = "" if known else ask_secret("API key, if it needs one", "")
        default = known.model if known else ""
        name = ask("Model" if default else "Model (Enter takes the server's first)", default)
        if configure(home, provider, "" if name == default else name, url, key):
            return
        click.echo("Nothing was saved. Try again, or choose skip.")


def configure(home: Home, provider: str, name: str, url: str, key: str) -> bool:
    """Save the model if it answers."""
    config, variable = load(home), _key_variable(provider)
    key = key or (config.env.get(variable, "") if variable != _OWN_KEY else "")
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
