"""Connecting a chat platform."""

import asyncio

import click
from msgspec.structs import replace

from core.config.editing import set_env, set_value
from core.config.source import load
from core.errors import GatehouseError
from core.home import Home
from gatehouse.onboarding.questions import ask_secret, choose, heading, passed
from gatehouse.service.base import TEMPLATES
from gateway.services.doctor import parts

_DIRECTIONS = {
    "telegram": "In Telegram, send /newbot to @BotFather and copy the token.",
    "discord": "At https://discord.com/developers/applications, create an application. Under Bot, "
    "turn on Message Content Intent and copy the token.",
    "slack": f"At https://api.slack.com/apps, create an app from {TEMPLATES}/slack-manifest.yaml "
    "and install it. You need its bot token (xoxb-), and an app-level token (xapp-) that has "
    "connections:write.",
}


def interview(home: Home) -> str | None:
    """Returns the platform that now works, if any."""
    heading("2. The chat platform")
    config = load(home)
    for name in config.enabled_platforms():
        settings = config.platform(name)
        works = passed(asyncio.run(parts.platform(name, settings)), config)
        if works and not click.confirm(f"{name} works. Add or change a platform?", default=False):
            return name
    while (name := choose("Platform", [*_DIRECTIONS, "skip"])) != "skip":
        click.echo(_DIRECTIONS[name])
        token = ask_secret("Bot token")
        if configure(home, name, token, ask_secret("App token") if name == "slack" else ""):
            return name
        click.echo("Nothing was saved. Try again, or choose skip.")
    return None


def configure(home: Home, name: str, token: str, app_token: str) -> bool:
    """Save the tokens if the platform takes them. One that is left out keeps its value."""
    config = load(home)
    tokens = {"token": token or config.platform(name).token}
    if name == "slack":
        tokens["app_token"] = app_token or config.platforms.slack.app_token
    if missing := [key for key, value in tokens.items() if not value]:
        raise GatehouseError(f"{name} needs --{missing[0].replace('_', '-')}.")
    trial = replace(config.platform(name), **tokens)
    click.echo(f"Calling {name}...")
    secretive = replace(config, platforms=replace(config.platforms, **{name: trial}))
    if not passed(asyncio.run(parts.platform(name, trial)), secretive):
        return False
    # The bot token goes last, since it is what turns the platform on in a running gateway.
    for key, value in reversed(tokens.items()):
        set_env(home, f"{name}_{'bot_token' if key == 'token' else key}".upper(), value)
    if trial.enabled is False:
        set_value(home, f"platforms.{name}.enabled", True)
    return True
