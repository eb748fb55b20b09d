"""Hermes settings that gatehouse can neither honour nor ignore. Each costs only its own part."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from core.config import hermes, layout
from core.config.documents import Entry
from core.config.platforms import Platforms
from core.config.spelling import closest

#: Names what a part uses that gatehouse lacks, or gives "".
Check = Callable[[Entry], str]


def leave_out(top: Entry, warnings: list[str]) -> Entry:
    """The settings without those parts. A slip of the pen is left in, for the loader to refuse."""

    def is_kept(name: str, part: Entry, check: Check) -> bool:
        if lacking := check(part):
            warnings.append(
                f"{part.where}: `{name}` is left out, since gatehouse has no {lacking}. "
                "Change or remove that setting."
            )
        return not lacking

    if (main := layout.get(top, ["model"])) and not is_kept("model", main, _model):
        # A provider that nobody knows. With none, chats would go to any that has a key.
        unknown = Entry(_word(main, "api_mode"), main.where)
        top = layout.put(top, ["model"], replace(main, value={"provider": unknown}))
    for path, check in list(_parts(top)):
        if (part := layout.get(top, path)) and not is_kept(".".join(path), part, check):
            top = layout.put(top, path, None)
    if (models := layout.get(top, ["fallback_providers"])) and isinstance(models.value, list):
        listed = enumerate(models.value)
        kept = [each for n, each in listed if is_kept(f"fallback_providers.{n}", each, _model)]
        top = layout.put(top, ["fallback_providers"], replace(models, value=kept))
    return top


def _parts(top: Entry) -> Iterator[tuple[tuple[str, ...], Check]]:
    for path, check in (
        (("auxiliary",), _model),
        (("providers",), _model),
        (("mcp_servers",), _mcp_server),
        (("platforms", "webhook", "routes"), _route),
    ):
        if (holder := layout.get(top, path)) and isinstance(holder.value, dict):
            yield from (((*path, name), check) for name in holder.value)


def _word(part: Entry, *path: str) -> str:
    entry = layout.get(part, path)
    if entry is None or entry.blank or not isinstance(entry.value, str):
        return ""
    return entry.value.strip().lower()


def _model(part: Entry) -> str:
    mode = _word(part, "api_mode")
    return f"`api_mode: {mode}`" if mode in hermes.API_MODES else ""


def _mcp_server(part: Entry) -> str:
    if _word(part, "command") and _word(part, "url"):  # Hermes takes the address.
        return "servers with both `command` and `url`"
    auth = _word(part, "auth")
    known = auth in ("", "none", "header", "oauth") or "${" in auth
    meant = closest(auth, ("none", "header", "oauth"), 0.7)
    guess = f" (did you mean `{meant}`?)" if meant else ""
    return "" if known else f"such `auth`{guess}, only `oauth` or a token in `headers`"


def _route(part: Entry) -> str:
    for key in ("script", "filters"):  # Without them, the route would take what they hold back.
        if (entry := layout.get(part, [key])) and not entry.blank and entry.value:
            return f"`{key}` for routes"
    target = _word(part, "deliver")
    lacking = target in hermes.PLATFORMS and target not in Platforms.__struct_fields__
    if target == "github_comment" or (lacking and not layout.is_installed(target)):
        return f"`deliver: {target}`"
    extras = (
        _word(part, "deliver_extra", k) for k in ("chat_id", "thread_id", "message_thread_id")
    )
    is_template = any("{" in text.replace("${", "") for text in extras)
    return "`deliver_extra` that a payload fills in" if is_template else ""
