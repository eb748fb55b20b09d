"""What differs between two configs, and which differences let more happen."""

import json
from dataclasses import dataclass
from typing import Any

from core.config import keys
from core.config.directions import Edit, loosens, missing
from core.config.schema import Config
from core.config.secrets import mask
from core.secret_shapes import MASK
from core.visible import shortened

MAX_SHOWN_CHARS = 400


@dataclass(frozen=True)
class Change:
    lines: tuple[str, ...] = ()  # One for each key that changed, with secrets masked.
    loosened: tuple[str, ...] = ()  # Those of `lines` that may let more happen.
    error: str = ""  # Why the files were not taken; the last good config stays in force.


def shown(key: str, value: Any, *configs: Config) -> Any:
    """A value that is safe to print."""
    if isinstance(value, dict):
        return {name: shown(name, item, *configs) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [shown(key, item, *configs) for item in value]
    if value and not isinstance(value, bool) and keys.is_secret_name(key):
        return MASK
    if isinstance(value, str):
        for config in configs:
            value = mask(value, config, always=True)
    return value


def snapshot(config: Config) -> dict[str, Any]:
    """Every key's value, safe to store."""
    return {key: shown(key, value, config) for key, value in keys.flatten(config).items()}


def since(stored: dict[str, Any], config: Config) -> Change:
    """What differs from an earlier `snapshot`. One secret in place of another does not show."""
    after = snapshot(config)
    # A key that came with an upgrade had its default until then.
    defaults = {key: value for key, value in snapshot(Config()).items() if key in after}
    return _between(defaults | stored, after, config, config)


def compare(old: Config, new: Config) -> Change:
    return _between(keys.flatten(old), keys.flatten(new), old, new)


def _written(key: str, value: Any) -> str:
    """As JSON, but for the entries that an answer of Always saves, which nobody typed."""
    if key != "command_allowlist" or not isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, list):
        return f"[{', '.join(_written(key, each) for each in value)}]"
    words = f"exactly {_written(key, value.get('literal'))}"
    words += " on the host" if value.get("place") == "host" else " in the sandbox"
    rest = (name for name in value if name not in ("literal", "place"))
    return words + "".join(f"; {name}: {_written('', value[name])}" for name in rest)


def _between(before: dict[str, Any], after: dict[str, Any], old: Config, new: Config) -> Change:
    lines, loosened = [], []
    # A section with nothing in it is no key.
    before, after = (
        {key: value for key, value in each.items() if value != {} and key != "fallback_providers"}
        for each in (before, after)
    )

    def text(key: str, value: Any) -> str:
        if isinstance(value, list):  # No more can fit, and each is searched for every secret.
            value = value[:MAX_SHOWN_CHARS]
        return shortened(_written(key, shown(key, value, old, new)), MAX_SHOWN_CHARS)

    for key in {**before, **after}:
        was, now = before.get(key), after.get(key)
        if was == now:
            continue
        if isinstance(was or [], list) and isinstance(now or [], list) and (was or now):
            moves = (("added", missing(now, was)), ("removed", missing(was, now)))
            what = ", ".join(f"{verb} {text(key, items)}" for verb, items in moves if items)
        else:
            what = f"{text(key, was)} -> {text(key, now)}"
        unstated = "no longer set" if key in before else "not set, so the default"
        lines.append(f"{key}: {what or 'reordered'} ({new.sources.get(key, unstated)})")
        if loosens(Edit(key, before, after)):
            loosened.append(lines[-1])
    return Change(tuple(lines), tuple(loosened))
