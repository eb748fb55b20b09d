"""What the Discord application needs, and checks that it has it."""

import re

import discord

from adapters.base import COMMANDS, SendError
from adapters.diagnosis import cause_and_fix, failure, misplaced_names
from adapters.discord.api import NO_CONTENT_INTENT, Api, Json
from core.checks import Check
from core.config.platforms import DiscordSettings

PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    create_public_threads=True,
    read_message_history=True,
    attach_files=True,
)
ENDPOINT_SET = (
    "The application has an Interactions Endpoint URL, so buttons and slash commands go there. "
    "Clear it in the Developer Portal under General Information."
)
_ID = re.compile("[0-9]+")


def invite_url(application: Json) -> str:
    return discord.utils.oauth_url(application["id"], permissions=PERMISSIONS)


def has_content_intent(application: Json) -> bool:
    flags = discord.ApplicationFlags._from_value(application.get("flags", 0))
    return flags.gateway_message_content or flags.gateway_message_content_limited


def needs_content_intent(settings: DiscordSettings) -> bool:
    """Whether the settings promise an answer to messages that do not mention the bot."""
    return not settings.require_mention or bool(settings.free_response_channels)


async def register_commands(api: Api, application: Json) -> None:
    arguments = {"type": 3, "name": "arguments", "description": "What follows the command"}
    commands = [
        {"name": name, "description": description[:100], "options": [arguments]}
        for name, description in COMMANDS
    ]
    await api.call("PUT", "/applications/{id}/commands", commands, id=application["id"])


async def diagnose(api: Api) -> list[Check]:
    fix = "Turn on Settings > Advanced > Developer Mode, then right-click and choose Copy ID."
    checks = misplaced_names("discord", api.settings, _ID, fix)
    try:
        application = await api.call("GET", "/oauth2/applications/@me")
        checks.append(Check("discord token", "ok", f"logged in as {api.bot['username']}"))
        checks.append(_intent(api.settings, application))
        if application.get("interactions_endpoint_url"):
            checks.append(Check("discord buttons", "failure", *cause_and_fix(ENDPOINT_SET)))
        checks += _servers(await api.call("GET", "/users/@me/guilds"), invite_url(application))
    except SendError as error:
        checks.append(failure("discord token", error))
    return checks


def _intent(settings: DiscordSettings, application: Json) -> Check:
    if has_content_intent(application):
        return Check("discord intents", "ok", "Message Content is on")
    detail, fix = cause_and_fix(NO_CONTENT_INTENT)
    needed = needs_content_intent(settings)
    return Check("discord intents", "failure" if needed else "warning", detail, fix)


def _servers(guilds: list[Json], invite: str) -> list[Check]:
    if not guilds:
        detail = "the bot is in no server, so nobody can reach it"
        return [Check("discord servers", "warning", detail, f"Invite it: {invite}")]
    checks = [Check("discord servers", "ok", f"in {len(guilds)}; invite it to more: {invite}")]
    for guild in guilds:
        held = discord.Permissions(int(guild["permissions"]))
        missing = [name for name, needed in PERMISSIONS if needed and not getattr(held, name)]
        if missing and not held.administrator:
            detail = f"in server {guild['id']} the bot lacks {', '.join(missing)}"
            checks.append(Check("discord permissions", "warning", detail, f"Invite it: {invite}"))
    return checks
