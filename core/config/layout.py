"""Bringing every way to write a setting into the one place that the schema has for it."""

from collections.abc import Sequence
from dataclasses import replace

from core.config import hermes, keys, spelling
from core.config.documents import Entry
from core.config.platforms import Platforms
from core.config.schema import Config
from core.config.values import with_aliases

PLUGIN_GROUP = "gatehouse.adapters"


def section(entry: Entry | None) -> dict[str, Entry]:
    """A copy of a mapping's entries. Raises ConfigError if it is not a mapping."""
    if entry is None or entry.blank:
        return {}
    if not isinstance(entry.value, dict):
        raise entry.error(
            f"`{'.'.join(entry.path)}` must be a mapping: indented `key: value` lines, "
            "with a space after each colon."
        )
    return dict(entry.value)


def get(top: Entry, path: Sequence[str]) -> Entry | None:
    entry: Entry | None = top
    for name in path:
        entry = entry.value.get(name) if entry and isinstance(entry.value, dict) else None
    return entry


def put(top: Entry, path: Sequence[str], entry: Entry | None) -> Entry:
    """A new tree with one entry set, or removed. Aliases share entries, so none is changed."""
    given = section(top)
    name = path[0]
    if len(path) > 1:
        entry = put(given.get(name) or Entry({}, (entry or top).where), path[1:], entry)
    if entry is None:
        given.pop(name, None)
    else:
        given[name] = entry
    return replace(top, value=given, plain=False)


def arrange(top: Entry, warnings: list[str], ignored: list[str]) -> Entry:
    top = _merge_platforms(top, warnings, ignored)
    if (model := get(top, ["model"])) and isinstance(model.value, str):
        top = put(top, ["model"], replace(model, value={"default": model}, plain=False))
    if (switch := get(top, ["checkpoints"])) and isinstance(switch.value, str) and not switch.blank:
        top = put(top, ["checkpoints"], replace(switch, value={"enabled": switch}, plain=False))
    for old, new in hermes.MOVED.items():
        entry = get(top, old.split("."))
        if entry and keys.find(old.split(".")) is None:
            top = put(top, old.split("."), None)
            if (own := get(top, new.split("."))) and not own.blank:
                note_override(new, entry, own, warnings)
            else:
                top = put(top, new.split("."), entry)
    return _legacy_providers(top)


def note_override(key: str, weak: Entry | None, strong: Entry, warnings: list[str]) -> None:
    if weak and not weak.blank and _text(weak) != _text(strong) and "${" not in _text(weak):
        warnings.append(f"`{key}` is set twice: {strong.where} wins over {weak.where}.")


def _text(entry: Entry) -> str:
    if isinstance(entry.value, list):
        return ",".join(map(_text, entry.value))
    return entry.value.replace(" ", "").lower() if isinstance(entry.value, str) else ""


def _legacy_providers(top: Entry) -> Entry:
    fallback, listed = get(top, ["fallback_model"]), get(top, ["fallback_providers"])
    if fallback and not fallback.blank and (not listed or listed.blank or not listed.value):
        models = fallback.value if isinstance(fallback.value, list) else [fallback]
        top = put(top, ["fallback_providers"], replace(fallback, value=models))
        top = put(top, ["fallback_model"], None)
    if (custom := get(top, ["custom_providers"])) and isinstance(custom.value, list):
        for provider in custom.value:
            if (name := get(provider, ["name"])) and not get(top, ["providers", str(name.value)]):
                top = put(top, ["providers", str(name.value)], put(provider, ["name"], None))
        top = put(top, ["custom_providers"], None)
    return top


def _merge_platforms(top: Entry, warnings: list[str], ignored: list[str]) -> Entry:
    built_in = keys.fields(keys.type_of(Platforms))
    blocks: list[tuple[str, Entry]] = []  # Weakest first.
    for path in (["gateway", "platforms"], ["platforms"]):
        if holder := get(top, path):
            blocks += section(holder).items()
            top = put(top, path, None)
    names = {*built_in, *hermes.PLATFORM_ALIASES, *(name for name, _ in blocks)}
    for parent in (["gateway"], []):
        for name in sorted(names):
            if (block := get(top, [*parent, name])) and keys.find([*parent, name]) is None:
                blocks.insert(len(blocks) if not parent else 0, (name, block))
                top = put(top, [*parent, name], None)
    merged: dict[str, Entry] = {}
    for written, block in blocks:
        name = hermes.PLATFORM_ALIASES.get(written, written)
        if name not in built_in:
            spelling.check_unknown(("platforms", name), block, built_in)
            if name in hermes.PLATFORMS and not is_installed(name):
                ignored.append(".".join(block.path))
                continue
        settings = section(merged.get(name))
        extra = section(settings.get("extra"))
        for key, entry in _platform_keys(name, block, extra, name in built_in):
            if not entry.blank or key not in settings:
                note_override(f"platforms.{name}.{key}", settings.get(key), entry, warnings)
                settings[key] = entry
        if extra:
            settings["extra"] = replace(block, value=extra, path=(*block.path, "extra"))
        merged[name] = replace(block, value=settings, plain=False)
    return put(top, ["platforms"], Entry(merged, top.where)) if merged else top


def _platform_keys(
    name: str, block: Entry, extra: dict[str, Entry], built_in: bool
) -> list[tuple[str, Entry]]:
    """One block's keys, weakest first. What only its adapter may know goes into `extra`."""
    known = keys.fields(keys.find(["platforms", name]) or keys.type_of(Config))
    own = with_aliases(section(block), known)
    nested = with_aliases(section(own.pop("extra", None)), known)
    found = []
    for key, entry in (*nested.items(), *own.items()):
        if key == "home_channel" and isinstance(entry.value, dict):
            entry = entry.value.get("chat_id", entry)
        if key in known or (built_in and key in own):
            found.append((key, entry))
            continue
        if built_in or spelling.SECURITY_WORDS.search(spelling.closest(key, known) or ""):
            spelling.check_unknown(("platforms", name, key), entry, known)
        extra[key] = entry
    return found


def is_installed(platform: str) -> bool:
    from importlib.metadata import entry_points

    return bool(entry_points(group=PLUGIN_GROUP, name=platform))
