"""`gatehouse config`: read, check and change the settings."""

import json
import os
from typing import TYPE_CHECKING, Any

import click

from core.errors import ConfigError, GatehouseError
from core.home import Home
from gatehouse.commands import TAKES_ANY_TEXT

if TYPE_CHECKING:
    from core.config.loading import Texts
    from core.config.schema import Config

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("config")
def command() -> None:
    """Read, check and change config.yaml and .env."""


def _settings(home: Home) -> dict[str, dict[str, Any]]:
    """Dotted key -> its masked value and its source."""
    from core.config import changes, keys, source

    config = source.load(home)
    return {
        key: {
            "value": changes.shown(key, value, config),
            "source": config.sources.get(key, "default"),
        }
        for key, value in keys.flatten(config).items()
    }


def _print(rows: dict[str, dict[str, Any]], as_json: bool) -> None:
    from core.visible import visible_line

    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    for key, row in rows.items():
        value = json.dumps(row["value"], ensure_ascii=False)
        click.echo(visible_line(f"{key}: {value}  # {row['source']}"))


def _is_variable(key: str) -> bool:
    return key.isupper() and "." not in key


def _refusal(home: Home, config: "Config") -> str:
    from gatehouse import misspellings, preflight

    slips = (each.text for each in misspellings.found(config) if each.is_sure)
    return preflight.fault(home, config) or " ".join(slips)


def _fault(home: Home, texts: "Texts") -> str:
    """What is wrong with these two files, or nothing."""
    from core.config import loading

    try:
        config = loading.build(home, texts, os.environ)
    except ConfigError as error:
        return str(error)
    return _refusal(home, config)


@command.command()
@click.option("--all", "everything", is_flag=True, help="Include keys left at their defaults.")
@_json_option
def show(everything: bool, as_json: bool) -> None:
    """Show each setting and where it comes from, with secrets masked."""
    rows = _settings(Home.find())
    rows = {key: row for key, row in rows.items() if everything or row["source"] != "default"}
    if not rows and not as_json:
        click.echo("Every setting has its default. Add --all to list them.")
    _print(rows, as_json)


@command.command()
@click.argument("key")
@_json_option
def get(key: str, as_json: bool) -> None:
    """Print a key, a section or a VARIABLE, with secrets masked."""
    from core.config import changes, editing, source

    if _is_variable(key):
        config = source.load(Home.find())
        if key not in config.env:
            raise GatehouseError(f"{key} is not set. Set it with `gatehouse config set {key}`.")
        value = changes.shown(key, config.env[key], config)
    else:
        key = ".".join(editing.resolve(key))
        rows = _settings(Home.find())
        if inside := {name: row for name, row in rows.items() if name.startswith(f"{key}.")}:
            _print(inside, as_json)
            return
        value = rows.get(key, {}).get("value")
    click.echo(value if isinstance(value, str) and not as_json else json.dumps(value))


@command.command("set", context_settings=TAKES_ANY_TEXT)
@click.argument("key")
@click.argument("value", required=False)
def set_(key: str, value: str | None) -> None:
    """Set a key in config.yaml, or a VARIABLE in .env. An empty VALUE means the default.

    Without VALUE it is asked for unseen, which keeps a secret out of your shell's history.
    """
    from core.config import editing, source
    from core.visible import visible_line
    from gatehouse import misspellings, preflight

    home = Home.find()
    if value is None and "=" in key:
        key, _, value = key.partition("=")
    path = () if _is_variable(key) else editing.resolve(key)
    if value is None:
        value = click.prompt(key, hide_input=os.isatty(0), err=True)
    if path:
        _set_key(home, path, value)
    else:
        editing.set_env(home, key, value or None)
        click.echo(f"Saved {key} in {home.env}.")
    # Not refused: a route takes several steps to write, and a token must always be removable.
    config = source.load(home)
    for slip in misspellings.found(config):
        click.echo(f"warning: {visible_line(slip.text)}", err=True)
    if fault := preflight.fault(home, config):
        click.echo(f"warning: the gateway will not start until this is mended. {fault}", err=True)


def _set_key(home: Home, path: tuple[str, ...], value: str | None) -> None:
    from core import times
    from core.config import editing, keys, source, values
    from core.config.documents import Entry, parse_inline

    key = ".".join(path)
    if key == "timezone" and (fault := times.fault(value or "")):
        raise ConfigError(f"Nothing was saved: {fault}")
    kind = keys.find(path)
    assert kind
    entry = Entry(value or "", "the value")
    if values.is_list(kind):
        entry = Entry(values.list_items(entry, path), entry.where)
    elif str(value).startswith("{") and "mapping" in values.describe(kind):
        entry = parse_inline(entry)
    editing.set_value(home, key, entry.unwrapped() if value else None)
    click.echo(f"Saved {key} in {home.config}.")
    config = source.load(home)
    if not (winner := config.sources.get(key, home.config.name)).startswith(home.config.name):
        click.echo(f"It has no effect while {winner} is set.", err=True)
    if path[0] == "terminal" and (fault := config.terminal.network_fault):
        click.echo(f"warning: no command will run. {fault}", err=True)
    for warning in config.warnings:
        if path[-1] in warning and not warning.startswith("Ignored"):
            click.echo(f"warning: {warning}", err=True)


@command.command()
@click.option("--env", "variables", is_flag=True, help="Edit .env instead.")
def edit(variables: bool) -> None:
    """Open a copy of config.yaml in $EDITOR, and save it once it is valid."""
    import tempfile
    from pathlib import Path

    from core import settings_text
    from core.config import editing, loading
    from core.config.documents import MAX_FILE_BYTES
    from core.textfiles import write_atomically

    home = Home.find()
    editing.create_home(home)
    texts = loading.read(home)
    path, was = (home.env, texts.env) if variables else (home.config, texts.config)
    # In the home, where sandboxed commands cannot read it.
    descriptor, name = tempfile.mkstemp(prefix="draft-", suffix=path.name, dir=home.path)
    os.close(descriptor)
    write_atomically(draft := Path(name), settings_text.encode(was or ""))
    while True:
        try:
            click.edit(filename=name)
            if (text := settings_text.read(draft, MAX_FILE_BYTES)) != was:
                edited = texts._replace(env=text) if variables else texts._replace(config=text)
                # One that was there already may need an edit of the other file.
                if (fault := _fault(home, edited)) and fault != _fault(home, texts):
                    raise ConfigError(f"Nothing was saved: {fault}")
                editing.replace_file(home, path, text, was)
            break
        except (GatehouseError, click.ClickException) as error:
            if not os.isatty(0) or not click.confirm(f"{error}\nEdit it again?", default=True):
                raise ConfigError(f"{error} Your edit is kept in {draft}.") from None
    draft.unlink()
    click.echo("Nothing changed." if text == was else f"Saved {path}.")


@command.command()
@_json_option
def check(as_json: bool) -> None:
    """Check both files. Exits with status 78 for a fault or a misspelt value."""
    from approvals import advice
    from core.config.source import load
    from core.visible import visible_line
    from gatehouse import misspellings
    from gateway.access.access_warnings import about_entries

    home = Home.find()
    try:
        config = load(home)
        if fault := _refusal(home, config):
            raise ConfigError(fault)
    except ConfigError as error:
        if as_json:
            click.echo(json.dumps({"ok": False, "error": str(error), "warnings": []}))
        raise
    doubts = (
        *config.warnings,
        *advice.warnings(config),
        *about_entries(config),
        config.terminal.network_fault,
        *(each.text for each in misspellings.found(config)),
    )
    warnings = list(filter(None, doubts))
    if as_json:
        click.echo(json.dumps({"ok": True, "error": "", "warnings": warnings}))
        return
    for warning in warnings:
        click.echo(f"warning: {visible_line(warning)}")
    click.echo(f"The config in {home.path} is valid.")
