"""Reading a SKILL.md: YAML between two `---` lines, then instructions."""

import json
import re
from dataclasses import dataclass
from typing import Any

from core.errors import GatehouseError
from core.textfiles import TextError, decode, guess_encoding
from core.visible import cut

MANIFEST = "SKILL.md"
MAX_MANIFEST_BYTES = 100_000
MAX_HEADER_CHARACTERS = 10_000
MAX_NAME, MAX_DESCRIPTION = 64, 1024

_OPENING = re.compile(r"\s*---[^\S\n]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[^\S\n]*$", re.MULTILINE)
#: Authors often write a colon in a description without quoting it.
_BARE_DESCRIPTION = re.compile(r"^description:[ \t]+([^\s\"'|>].*)$", re.MULTILINE)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class SkillError(GatehouseError):
    pass


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    body: str
    variables: tuple[str, ...] = ()
    credential_files: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()


def parse(data: bytes, folder_name: str) -> Manifest:
    """Raises `SkillError`. With no header, its folder names it and its title describes it."""
    if len(data) > MAX_MANIFEST_BYTES:
        raise SkillError(f"{MANIFEST} is over {MAX_MANIFEST_BYTES:,} bytes. Shorten it.")
    try:
        header, body = _split(decode(data))
    except TextError as error:
        raise SkillError(f"{MANIFEST}: {error}") from error
    if not body and not header:
        raise SkillError(f"{MANIFEST} is empty.")
    name = "-".join((_text(header, "name") or folder_name).lower().split())
    if not re.fullmatch(rf"\w[\w.-]{{0,{MAX_NAME - 1}}}", name):
        raise SkillError(
            f"{MANIFEST}: the name {name[:80]!r} must be up to {MAX_NAME} letters, digits, dots "
            "and dashes."
        )
    description = _text(header, "description") or body.partition("\n")[0].strip("# ")
    older = header.get("prerequisites")
    older = older if isinstance(older, dict) else {}
    variables = _names(header, "required_environment_variables") + _names(older, "env_vars")
    if odd := next((each for each in variables if not _VARIABLE.fullmatch(each)), None):
        raise SkillError(f"{MANIFEST}: {odd[:80]!r} is not the name of a variable.")
    credential_files = _names(header, "required_credential_files", "path")
    if guess_encoding(data) == "cp1252" and not "".join(credential_files).isascii():
        raise SkillError(f"{MANIFEST} names a credential file, but not in UTF-8. Save it as UTF-8.")
    return Manifest(
        name,
        cut(description, MAX_DESCRIPTION),
        body,
        tuple(dict.fromkeys(variables)),
        credential_files,
        _names(older, "commands"),
        tuple(each.lower() for each in _names(header, "platforms")),
    )


def _split(text: str) -> tuple[dict[str, Any], str]:
    import yaml

    if not (opening := _OPENING.match(text)):
        return {}, text.strip()
    closing = _CLOSING.search(text, opening.end())
    if not closing or closing.start() > MAX_HEADER_CHARACTERS:
        raise SkillError(
            f"{MANIFEST}: end the header with a `---` line, within its first "
            f"{MAX_HEADER_CHARACTERS:,} characters."
        )
    # Blank lines stand in for what came before, so that an error names the right line.
    source = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    source = source.replace("\xa0", " ").expandtabs(2)
    try:
        try:
            header = yaml.load(source, yaml.BaseLoader)  # It builds only text, lists and maps.
        except yaml.YAMLError:
            source = _BARE_DESCRIPTION.sub(
                lambda m: f"description: {json.dumps(m[1], ensure_ascii=False)}", source
            )
            header = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" line {mark.line + 1}" if mark else ""
        why = getattr(error, "problem", None) or "it cannot be read"
        raise SkillError(f"{MANIFEST}{where}: the header is not YAML: {why}.") from error
    if not isinstance(header or {}, dict):
        raise SkillError(f"{MANIFEST}: the header must be `key: value` lines.")
    return {key.lower(): value for key, value in (header or {}).items()}, text[
        closing.end() :
    ].strip()


def _text(header: dict[str, Any], key: str) -> str:
    if not isinstance(value := header.get(key, ""), str):
        raise SkillError(f"{MANIFEST}: {key} must be text. Put it in quotes.")
    return " ".join(value.split())


def _names(header: dict[str, Any], key: str, field: str = "name") -> tuple[str, ...]:
    """A list of names or of maps that hold one; or one name, or several between commas."""
    value = header.get(key) or []
    if value in ("null", "~"):
        return ()
    items = (
        value.split(",")
        if isinstance(value, str)
        else [value]
        if isinstance(value, dict)
        else value
    )
    names = [item.get(field) if isinstance(item, dict) else item for item in items]
    if not all(isinstance(name, str) for name in names):
        raise SkillError(f"{MANIFEST}: each of {key} must be a {field}, or have `{field}:`.")
    return tuple(filter(None, (str(name).strip() for name in names)))
