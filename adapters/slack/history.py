"""Reading back what was said on Slack while the bot was away."""

from functools import partial

import structlog

from adapters.backfill import MAX_MISSED, Bookmark, patiently, read_all
from adapters.base import Permanent, Sink
from adapters.slack.api import Api, Json, MissingScope
from adapters.slack.incoming import microseconds, timestamp

MAX_CHATS = 50  # Channels and DMs, and as many threads. Slack allows about 50 reads a minute.
PAGE = 200

log = structlog.get_logger()


async def missed(api: Api, bookmark: Bookmark, sink: Sink) -> list[Json]:
    """Messages after the bookmark, oldest first. It names chats as `channel/thread`."""

    async def read(chat: str) -> list[Json]:
        channel, _, thread = chat.partition("/")
        method = "conversations.replies" if thread else "conversations.history"
        oldest = timestamp(bookmark.position)
        get = partial(api.get, method, channel=channel, ts=thread, oldest=oldest, limit=PAGE)
        found: list[Json] = []
        cursor = ""
        while len(found) < MAX_MISSED:
            try:
                page = await patiently(partial(get, cursor=cursor))
            except MissingScope as error:  # A group DM, which must not stop the other chats.
                raise Permanent(str(error)) from None
            found += [raw | {"channel": channel} for raw in page["messages"]]
            if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                return found
        sink.warn(f"Only {MAX_MISSED} of the messages missed in Slack's {channel} were read.")
        return found

    used = list(bookmark.chats)
    channels = dict.fromkeys([*(chat.partition("/")[0] for chat in used), *await _joined(api)])
    if len(channels) > MAX_CHATS:
        log.info("history not read", chats=len(channels) - MAX_CHATS, reason="too many chats")
    found = await read_all(read, list(channels)[:MAX_CHATS])
    threads = [chat for chat in used if not chat.endswith("/")]
    threads += [f"{raw['channel']}/{raw['ts']}" for raw in found if raw.get("reply_count")]
    found += await read_all(read, list(dict.fromkeys(threads))[:MAX_CHATS])
    # A thread's first message comes with its replies, however old it is.
    by_time = {(microseconds(raw["ts"]), raw["channel"]): raw for raw in found}
    return [by_time[key] for key in sorted(by_time) if key[0] > bookmark.position]


async def _joined(api: Api) -> list[str]:
    """The bot's channels and DMs, with those of allowed people first."""
    types = "public_channel,private_channel,im"
    get = partial(api.get, "users.conversations", types=types, exclude_archived=1, limit=999)
    try:
        joined = (await patiently(get))["channels"]
    except (MissingScope, Permanent) as error:  # Its scopes are optional.
        log.info("chats not listed", reason=str(error))
        return []
    allowed = api.settings.allow_from
    joined.sort(key=lambda chat: (chat.get("user") not in allowed, "user" in chat))
    return [chat["id"] for chat in joined]
