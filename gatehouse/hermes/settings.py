"""config.yaml and `.env`: copied with their comments, and changed only to keep their meaning."""

import io
import json
import os
import re
from collections.abc import Collection
from pathlib import Path

from dotenv.parser import parse_stream

from agent.models.base import ModelError
from agent.models.endpoints import choose, unused_keys
from approvals.advice import doubt
from approvals.classifier.rules import RULE_KEYS, SAME_RULE
from approvals.standing.allowlist import PROGRAM
from approvals.standing.allowlist_aliases import OLD_NAMES
from core.config import keys, layout, loading, variables
from core.config.documents import Entry, check_env_encoding, escape, parse_yaml
from core.config.editing import starter
from core.config.loading import Texts
from core.config.platforms import WebhookRoute
from core.config.rewriting import Document
from core.config.schema import Config
from core.errors import ConfigError, GatehouseError
from core.home import Home
from core.settings_text import encode
from gatehouse.hermes.move import Move
from gateway.services.openai_api import server as completions
from gateway.services.webhooks import graph
from gateway.services.webhooks import routes as webhooks
from pairing import ids

#: Ignored like any other key that we lack, but these held something back.
_RESTRICTIONS = (
    *("agent.disabled_toolsets", "platform_toolsets", "skills.disabled", "hooks"),
    "skills.platform_disabled",
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9_]*")
_UNNEEDED = ("description", "created_at")  # Of a webhook subscription.


class Settings:
    def __init__(self, move: Move) -> None:
        self._move, self._report = move, move.report
        texts = loading.read(Home(move.source))
        self._yaml, self._env = texts.config or "", texts.env or ""
        try:
            check_env_encoding(self._env)
            self._top = layout.arrange(parse_yaml(self._yaml), [], [])
        except ConfigError as error:
            raise ConfigError(f"{move.source}/{error}") from None

    def carry(self, paired: Collection[tuple[str, str]], owners: Collection[str]) -> Config:
        """Returns the settings that the home then has. Raises `GatehouseError`."""
        self._move_variables()
        self._unlist(paired)
        self._narrow_allowlist()
        self._leave_old_workspace()
        self._add_routes()
        if owners := list(owners) or json.loads(self._move.recall("owners") or "[]"):
            self._move.remember("owners", json.dumps(owners))
            self._set(("gateway", "owners"), owners)
        texts = self._save()
        try:
            config = loading.build(self._move.home, texts, os.environ)
        except ConfigError as error:
            raise ConfigError(
                f"{error} The gateway will not start until that is mended in the copy here "
                "(gatehouse config edit). Then import again, for the rest."
            ) from None
        self._review(config)
        return config

    def _save(self) -> Texts:
        """The two go together, since tokens must not arrive without their policy."""
        move, present = self._move, loading.read(self._move.home)
        new = {"config.yaml": self._yaml, ".env": self._env}
        new = {name: text if text.strip() else _blank(name) for name, text in new.items()}
        edited = [
            name
            for name, text in zip(new, present, strict=True)
            if not (text == new[name] or _is_untouched(name, text)) and move.is_ours(name)
        ]
        if edited and not move.replace:
            if move.recall("file:.env") is None:
                raise GatehouseError(
                    f"{move.home.path} has settings of its own. Add --replace to back them up "
                    "and use Hermes's, or import into a new profile."
                )
            self._report.review.clear()  # It tells of changes to a copy that is not made.
            if not all(move.came_before(name, encode(text)) for name, text in new.items()):
                self._report.left.append(
                    f"Changes to the settings, since {' and '.join(edited)} changed here too. "
                    "--replace takes Hermes's."
                )
            return present
        written = [name for name in new if move.write(name, encode(new[name]))]
        self._report.carried += [name for name in written if new[name] != _blank(name)]
        return Texts(*new.values())

    def _move_variables(self) -> None:
        """Hermes reads a plain top-level value as a variable, unless `.env` has that too."""
        in_env = {each.key for each in parse_stream(io.StringIO(self._env))}
        for name, entry in layout.section(parse_yaml(self._yaml)).items():
            if not (_VARIABLE.fullmatch(name) and isinstance(entry.value, str)):
                continue
            document = Document(self._yaml)
            document.remove(name)
            self._yaml = document.text()
            if name not in in_env and not entry.blank:
                self._env = f"{self._env.rstrip()}\n{name}=\n".lstrip()
                self._set_variable(name, entry.value)
                self._report.review.append(f"{name} has moved from config.yaml to .env.")

    def _unlist(self, paired: Collection[tuple[str, str]]) -> None:
        """Hermes adds whoever it pairs to the allowlist, which would make them owners here."""
        for name, path in variables.names().items():
            if path[-1] != "allow_from":
                continue
            platform = path[1]
            listed = [each.strip() for each in self._variable(name).split(",") if each.strip()]
            kept = [e for e in listed if (platform, ids.normalize(platform, e)) not in paired]
            if kept == listed:
                continue
            self._set_variable(name, ",".join(kept))
            self._report.review.append(
                f"{name} no longer lists {', '.join(e for e in listed if e not in kept)}: they "
                "are admitted as paired users, and being listed would make them owners."
            )
            own = (*path[:2], "unauthorized_dm_behavior")
            if not (kept or self._given(own) or self._given(own[-1:])):
                self._set(own, "ignore")
                self._report.review.append(
                    f"{'.'.join(own)} is now ignore, as it was in effect while there was a list. "
                    "Set it to pair to give strangers a pairing code."
                )

    def _narrow_allowlist(self) -> None:
        given = self._given(("command_allowlist",))
        if not (given and isinstance(given.value, list)):
            return
        old = [each.value for each in given.value if isinstance(each.value, str)]
        new = list(dict.fromkeys(meant for entry in old for meant in self._meaning(entry)))
        if new != old:
            document = Document(self._yaml)
            document.set_items(("command_allowlist",), new)
            self._yaml = document.text()
        if rules := [entry for entry in new if _is_rule(entry)]:
            self._report.review.append(
                "As in Hermes, these command_allowlist entries let a whole class of commands run "
                f"unasked, even on the host: {'; '.join(rules)}. "
                "See `gatehouse approvals grants`, and revoke those that you do not need."
            )

    def _meaning(self, entry: str) -> tuple[str, ...]:
        """Entries that cover what this one covered in Hermes. Here a bare name covers more."""
        text = entry.strip()
        if text in OLD_NAMES:
            return OLD_NAMES[text]
        if PROGRAM.fullmatch(text) and not _is_rule(text):
            exact = f"[{text[0]}]{text[1:]}"
            self._report.review.append(
                f"The command_allowlist entry `{text}` is now `{exact}`, which matches it only "
                f"without arguments, as Hermes did. Write `{text}` to allow every use of it."
            )
            return (exact,)
        if problem := doubt(entry):
            self._report.review.append(f"The command_allowlist entry `{text}` {problem}")
        return (entry,)

    def _leave_old_workspace(self) -> None:
        """Hermes's home holds its tokens, so no sandbox may work in it."""
        old = self._given(("terminal", "cwd"))
        folders = {"": str(old.value) if old else "", "env": self._variable("TERMINAL_CWD")}
        for place, folder in folders.items():
            if not self._in_old_home(folder):
                continue
            if place:
                self._set_variable("TERMINAL_CWD", "")
            else:
                self._set(("terminal", "cwd"), "")
            self._report.left.append(
                f"The workspace {folder}, which is inside Hermes's home. The default one is used "
                "instead: move your files there, or elsewhere and set terminal.cwd."
            )

    def _add_routes(self) -> None:
        path = self._move.source / "webhook_subscriptions.json"
        routes = self._move.read_json(path) or {}
        if not isinstance(routes, dict) or not all(isinstance(r, dict) for r in routes.values()):
            raise GatehouseError(f"{path} should map each route's name to its settings. Mend it.")
        for name, route in routes.items():
            key = ("platforms", "webhook", "routes", name)
            off = {"enabled": False} if route.get("enabled") is False else {}
            route = {k: v for k, v in route.items() if v and k not in _UNNEEDED} | off
            if lacking := sorted(route.keys() - set(WebhookRoute.__struct_fields__)):
                self._report.left.append(f"Webhook {name}: no equivalent of {', '.join(lacking)}.")
            elif not self._given(key):
                holder = self._given(key[:3])  # Two spellings of `routes` would not be merged.
                texts = {k: escape(v) if isinstance(v, str) else v for k, v in route.items()}
                self._set((*holder.path, name) if holder and holder.path else key, texts)
        switch = ("platforms", "webhook", "enabled")
        has_routes = routes or self._given(("platforms", "webhook", "routes"))
        if has_routes and not (self._given(switch) or self._variable("WEBHOOK_ENABLED")):
            self._set(switch, False)  # Here a route alone would open the port.
            self._report.review.append("Webhooks stay off, as they were: set WEBHOOK_ENABLED.")

    def _review(self, config: Config) -> None:
        report = self._report
        for warning in config.warnings:
            (report.left if warning.startswith("Ignored") else report.review).append(warning)
        for key in _RESTRICTIONS:
            entry = self._given(tuple(key.split(".")))
            if entry and entry.value and not keys.find(key.split(".")):
                report.review.append(f"{key} is NOT enforced: gatehouse has no such setting.")
        for key, value in keys.flatten(config).items():
            values = value if isinstance(value, list | tuple) else str(value).split(":")
            if any(self._in_old_home(str(each)) for each in values):
                report.review.append(f"{key} still names a path in Hermes's home. Move it out.")
        try:
            webhooks.binding(self._move.db, config)
            completions.binding(config)
        except ConfigError as error:
            report.errors.append(f"{error} The gateway will not start until that is mended.")
        try:
            graph.binding(self._move.db, config)
        except ConfigError as error:
            report.review.append(f"{error} It will not listen until that is mended.")
        try:
            choose(config, config.model, "model")
        except ModelError as error:
            report.review.append(f"No model will answer yet. {error}")
        report.review += unused_keys(config)
        if graph.enabled(config) and "platforms.msgraph_webhook.host" not in config.sources:
            report.review.append(
                "msgraph_webhook listens on 127.0.0.1, where Hermes listened on every address. "
                "Set MSGRAPH_WEBHOOK_HOST if its proxy is on another machine."
            )
        if config.platforms.whatsapp.active and not config.platforms.whatsapp.token:
            report.review.append("WhatsApp works through Meta's Cloud API only, not the bridge.")

    def _in_old_home(self, text: str) -> bool:
        text = text.replace("${HOME}", "~").replace("${HERMES_HOME}", str(self._move.source))
        if not text.startswith(("/", "~")) or "\0" in text:
            return False
        path = Path(os.path.realpath(os.path.expanduser(text)))
        homes = (Home(self._move.source).root, Path.home().resolve() / ".hermes")
        return any(map(path.is_relative_to, homes))

    def _given(self, path: tuple[str, ...]) -> Entry | None:
        entry = layout.get(self._top, path)
        return None if entry is None or entry.blank else entry

    def _set(self, path: tuple[str, ...], value: object) -> None:
        document = Document(self._yaml)
        document.set(path, value)
        self._yaml = document.text()

    def _variable(self, name: str) -> str:
        values = {each.key: each.value for each in parse_stream(io.StringIO(self._env))}
        return values.get(name) or ""

    def _set_variable(self, name: str, value: str) -> None:
        quoted = value.replace("\\", "\\\\").replace('"', '\\"')
        self._env = "".join(
            f'{name}="{quoted}"\n' if each.key == name else each.original.string
            for each in parse_stream(io.StringIO(self._env))
        )


def _blank(name: str) -> str:
    """For a file that Hermes's home lacks. A move changes nobody's access, so it sets nothing."""
    return re.sub(r"(?m)^(?=[^#\n])( *)(?:# )?", r"# \1", starter(name))


def _is_untouched(name: str, text: str | None) -> bool:
    """Whether it is as this version began it, or as earlier ones did, with only its comments."""
    return text == starter(name) or set((text or "").splitlines()) <= set(_blank(name).splitlines())


def _is_rule(entry: str) -> bool:
    return entry in RULE_KEYS or entry in SAME_RULE or entry == "execute_code"
