"""From the text of the two files to a `Config`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from core import settings_text, textfiles
from core.config import hermes, keys, layout, unsupported, variables
from core.config.documents import MAX_FILE_BYTES, Entry, parse_env, parse_yaml
from core.config.platforms import Platforms, PlatformSettings
from core.config.schema import Config
from core.config.values import Converter
from core.errors import ConfigError
from core.home import Home

MAX_IGNORED_SHOWN = 300


class Texts(NamedTuple):
    """The two files. None is a file that does not exist."""

    config: str | None
    env: str | None


def read(home: Home) -> Texts:
    return Texts(_read(home.config), _read(home.env))


def _read(path: Path) -> str | None:
    try:
        return settings_text.read(path, MAX_FILE_BYTES)
    except textfiles.TextError as error:
        raise ConfigError(str(error)) from None
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not path.is_symlink():
            return None
        raise ConfigError(
            f"{path} cannot be read: {error.strerror}. Check its owner, its mode and any link."
        ) from None


def build(home: Home, texts: Texts, environ: Mapping[str, str]) -> Config:
    """Raises ConfigError, which names the file, the line and the fix."""
    try:
        return _build(texts, environ)
    except ConfigError as error:
        if str(error).startswith((home.config.name, home.env.name)):
            raise ConfigError(f"{home.path}/{error}") from None
        raise


def _build(texts: Texts, environ: Mapping[str, str]) -> Config:
    warnings: list[str] = []
    ignored: list[str] = []
    from_file = parse_env(texts.env, environ, warnings) if texts.env else {}
    entries = {name: Entry(value, f"environment ({name})") for name, value in environ.items()}
    # A line left blank in a template must not wipe out what the service manager supplies.
    entries |= {k: v for k, v in from_file.items() if not v.blank or k not in entries}
    env = {name: str(entry.value) for name, entry in entries.items()}

    top = layout.arrange(parse_yaml(texts.config or ""), warnings, ignored)
    top = variables.overlay(top, entries, warnings, ignored)
    top = unsupported.leave_out(top, warnings)
    if (cwd := layout.get(top, ["terminal", "cwd"])) and cwd.value in hermes.NO_FOLDER:
        top = layout.put(top, ["terminal", "cwd"], replace(cwd, value=""))

    converter = Converter(env, warnings, ignored)
    others = {}
    for name, block in layout.section(layout.get(top, ["platforms"])).items():
        if name not in Platforms.__struct_fields__:
            others[name] = converter.convert(
                block, keys.type_of(PlatformSettings), ("platforms", name)
            )
            top = layout.put(top, ["platforms", name], None)
    config: Config = converter.convert(top, keys.type_of(Config), ())

    sources = {key: where for key, where in converter.sources.items() if key}
    if config.gateway.allow_all_users:
        warnings.append(
            f"allow_all_users is on, from {sources['gateway.allow_all_users']}: "
            "anyone who can reach a bot may talk to it."
        )
    if ignored:
        listed = sorted(set(ignored))
        warnings.append(
            "Ignored, since gatehouse has no such setting: "
            + ", ".join(name[:80] for name in listed[:MAX_IGNORED_SHOWN])
            + (", and more." if len(listed) > MAX_IGNORED_SHOWN else ".")
        )
    return structs.replace(
        config,
        env=env,
        env_file_names=frozenset(from_file),
        other_platforms=others,
        sources=sources,
        warnings=tuple(dict.fromkeys(warnings)),
    )
