"""Putting the hook into a coding program's settings file, and taking it out."""

import math
import re
import shlex
import sys
import tomllib
from pathlib import Path
from typing import Any

from core import settings_text, textfiles
from core.errors import GatehouseError
from core.home import Home
from gatehouse.hooks import json_edits
from gatehouse.hooks.programs import CODEX, GEMINI, Program
from gatehouse.hooks.run import MARGIN_SECONDS

MAX_FILE_BYTES = 4 * 1024 * 1024
#: Node fires a timer of over 24 days at once, and the program would then go ahead.
MAX_WAIT_SECONDS = 7 * 86400
_REVIEW_SECONDS = 30  # What the gate may take before the card's own time starts.
# Covers a hook that is killed or cannot start. Braces would not parse in every login shell.
_OTHERWISE = "/bin/sh -c 'echo gatehouse did not allow this call. >&2; exit 2'"


def entry(program: Program, home: Home, card_seconds: float, url: str = "") -> dict[str, Any]:
    """The matcher group that runs the hook."""
    wait = min(math.ceil(card_seconds), MAX_WAIT_SECONDS) + _REVIEW_SECONDS
    # -E and -P: neither the project's variables nor its files choose what Python imports.
    words = [sys.executable, "-EP", "-m", "gatehouse", "hook", program.name]
    words += ["--home", str(home.path), "--timeout", str(wait), *(["--url", url] if url else [])]
    # Gemini fills in `$NAME` even between quotes.
    command = shlex.join(words).replace("$", "$''")
    handler: dict[str, Any] = {"type": "command", "command": f"{command} || {_OTHERWISE}"}
    if program is GEMINI:
        handler |= {"timeout": (wait + MARGIN_SECONDS) * 1000, "name": "gatehouse"}
    else:
        handler |= {"timeout": wait + MARGIN_SECONDS, "onFailure": "block"}
    return {"matcher": f"^({'|'.join(program.tools)})$", "hooks": [handler]}


def _codex_switch(path: Path) -> str:
    try:
        text = settings_text.read(path, MAX_FILE_BYTES)
        features = tomllib.loads(text).get("features")
    except (OSError, ValueError):
        return ""  # There is none, or Codex itself will refuse it.
    for key in ("hooks", "codex_hooks"):  # The second is its older name.
        if isinstance(features, dict) and features.get(key) is False:
            return f"`features.{key} = false` in {path}"
    return ""


class Settings:
    """One program's file. Nothing changes on disk before `save`."""

    def __init__(self, program: Program, path: Path | None = None) -> None:
        self._program = program
        self._keys = ("hooks", program.event)
        self.path = path or Path(program.settings()[0])
        try:
            self._saved = textfiles.read_bytes(self.path, MAX_FILE_BYTES)
        except FileNotFoundError:
            self._saved = b""
        except OSError as error:
            raise GatehouseError(f"{self.path} cannot be read: {error.strerror}.") from None
        try:
            self._text = settings_text.decode(self._saved)
            if not json_edits.without_comments(self._text).strip():
                self._text = f"{self._text.rstrip()}\n{{}}\n".lstrip()
            self._check()
        except (ValueError, RecursionError) as error:
            raise GatehouseError(
                f"{self.path}: {str(error).rstrip('.')}. Correct that and try again. "
                "Nothing was changed."
            ) from None

    def _check(self) -> None:
        if line := settings_text.unknown_line(json_edits.without_comments(self._text)):
            raise ValueError(f"line {line} is not UTF-8, and its encoding is never guessed")
        if self._program is not GEMINI and json_edits.without_comments(self._text) != self._text:
            raise ValueError(f"it has comments, which {self._program.title} does not allow")
        values = json_edits.parse(self._text)
        if not isinstance(values, dict):
            raise ValueError("it must hold one JSON object")
        if not isinstance(values.get("hooks"), dict | None):
            raise ValueError("`hooks` must be an object")
        if not isinstance((values.get("hooks") or {}).get(self._program.event), list | None):
            raise ValueError(f"`hooks.{self._program.event}` must be a list")

    @property
    def switched_off(self) -> str:
        """The setting that keeps the hook from running, and its file, if there is one."""
        if self._program is CODEX:
            return _codex_switch(self.path.with_name("config.toml"))
        return (key := self._switch()) and f"`{key}` in {self.path}"

    def _switch(self) -> str:
        values = json_edits.parse(self._text)
        options = values.get("hooksConfig")
        if isinstance(options, dict) and options.get("enabled") is False:
            return "hooksConfig.enabled"
        if isinstance(options, dict) and "'gatehouse'" in repr(options.get("disabled")):
            return "hooksConfig.disabled"
        return "disableAllHooks" if values.get("disableAllHooks") else ""

    @property
    def commands(self) -> list[str]:
        """What each of this hook's entries runs."""
        groups = self._groups()
        return [groups[group]["hooks"][handler]["command"] for group, handler in self._ours()]

    def add(self, group: dict[str, Any]) -> None:
        groups, ours = self._groups(), self._ours()
        # In place if possible, because Codex records its trust in a hook by position.
        if len(ours) == 1 and len(groups[index := ours[0][0]]["hooks"]) == 1:
            if groups[index] != group:
                self._text = json_edits.put(self._text, (*self._keys, index), group)
            return
        self.remove()
        if groups := self._groups():
            self._text = json_edits.put(self._text, (*self._keys, len(groups)), group)
        elif (hooks := json_edits.parse(self._text).get("hooks")) is None:
            self._text = json_edits.put(self._text, ["hooks"], {self._program.event: [group]})
        elif hooks.get(self._program.event) is None:
            self._text = json_edits.put(self._text, self._keys, [group])
        else:
            self._text = json_edits.put(self._text, (*self._keys, 0), group)

    def remove(self) -> bool:
        """Take out the hook, and whatever held nothing else. Returns whether it was there."""
        ours = self._ours()
        for group, handler in reversed(ours):
            alone = len(self._groups()[group]["hooks"]) == 1
            keys = (*self._keys, group) if alone else (*self._keys, group, "hooks", handler)
            self._text = json_edits.remove(self._text, keys)
        for holder in (self._keys, self._keys[:1]):
            if ours and json_edits.is_bare(self._text, holder):
                self._text = json_edits.remove(self._text, holder)
        return bool(ours)

    def save(self) -> bool:
        """As UTF-8 with no mark, which all three read. Returns whether the file changed."""
        self._check()
        windows = b"\r\n" in self._saved.replace(b"\0", b"")
        data = settings_text.encode(self._text.replace("\n", "\r\n") if windows else self._text)
        if data == self._saved:
            return False
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            textfiles.write_atomically(self.path, data)
        except OSError as error:
            raise GatehouseError(f"{self.path} cannot be written: {error.strerror}.") from None
        return True

    def _groups(self) -> list[Any]:
        return (json_edits.parse(self._text).get("hooks") or {}).get(self._program.event) or []

    def _ours(self) -> list[tuple[int, int]]:
        """The position of each group and handler that runs this hook, however it was written."""
        ours = re.compile(rf"gatehouse['\"]? (?:(?:-p|--profile) \S+ )?hook {self._program.name}\b")
        return [
            (group, handler)
            for group, each in enumerate(self._groups())
            if isinstance(each, dict) and isinstance(each.get("hooks"), list)
            for handler, fields in enumerate(each["hooks"])
            if isinstance(fields, dict) and ours.search(str(fields.get("command")))
        ]
