"""Where a job, a webhook or `gatehouse send` delivers."""

import re

from core.config.schema import Config
from core.database import Db
from core.errors import GatehouseError
from core.people import Chat
from gateway.access.owners import owners_to_tell
from pairing import ids

MAX_TARGETS = 10
NOWHERE = ("local", "log")
_WORDS = (*NOWHERE, "origin", "owners", "all")
_ADDRESS = re.compile(r"([A-Za-z][\w-]{0,63})(?::([^\s:]{1,320})(?::(\S{1,320}))?)?")
# Those whose chats are not all people, and so are not covered by `pairing.ids`.
_CHAT_IDS = {"telegram": r"-?[0-9]+|@\w+", "discord": r"[0-9]+", "slack": r"[A-Z][A-Z0-9]+"}
_FORMS = "Write PLATFORM:CHAT, PLATFORM:CHAT:THREAD, PLATFORM (its home channel), all or owners."


class TargetError(GatehouseError):
    """A target is misspelt, or leads nowhere."""


def split(text: str) -> list[str]:
    """Check the spelling of a comma-separated list. Raises `TargetError`."""
    targets = [each.strip() for each in text.split(",")]
    if len(targets) > MAX_TARGETS:
        raise TargetError(f"Give at most {MAX_TARGETS} targets.")
    for target in targets:
        if not (_ADDRESS.fullmatch(target) and target.isprintable()):
            raise TargetError(f"{target[:80]!r} is not a target. {_FORMS}")
    return [each.lower() if each.lower() in _WORDS else each for each in targets]


def resolve(db: Db, config: Config, text: str, origin: Chat | None = None) -> list[Chat]:
    """The chats that a list of targets names just now. Raises `TargetError`."""
    chats = (chat for each in split(text) for chat in _chats(db, config, each, origin))
    return list(dict.fromkeys(chats))


def _chats(db: Db, config: Config, target: str, origin: Chat | None) -> list[Chat]:
    enabled = config.enabled_platforms()
    if target in NOWHERE:
        return []
    if target == "origin":
        return [origin] if origin else []
    if target == "owners":
        owners = owners_to_tell(db, config)
        return [Chat.direct(owner.platform, owner.id) for owner in owners]
    if target == "all":
        homes = [_address(config, name) for name in enabled if config.platform(name).home_channel]
        if not homes:
            raise TargetError("No platform has a home channel. Set one, or write PLATFORM:CHAT.")
        return homes
    return [_address(config, target)]


def _address(config: Config, target: str) -> Chat:
    platform, _, rest = target.partition(":")
    platform, enabled = platform.lower(), config.enabled_platforms()
    if platform not in enabled:
        raise TargetError(
            f"{platform!r} is not an enabled platform (enabled: {', '.join(enabled) or 'none'}). "
            + _FORMS
        )
    chat, _, thread = (rest or config.platform(platform).home_channel).partition(":")
    if not chat:
        raise TargetError(
            f"{platform} has no home channel. Set platforms.{platform}.home_channel, "
            f"or write {platform}:CHAT."
        )
    chat, pattern = ids.normalize(platform, chat), _CHAT_IDS.get(platform)
    if not re.fullmatch(pattern, chat) if pattern else ids.fault(platform, chat):
        raise TargetError(
            f"{chat!r} is not the id of a chat on {platform}. Use its id, not a name."
        )
    return Chat(platform, chat, thread)
