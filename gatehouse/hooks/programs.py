"""The coding programs: where each keeps its settings, and what its tool calls would do."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from core.errors import GatehouseError

Fields = Mapping[str, Any]
_PATCH_HEADER = r"(?m)^[^\S\n]*\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)$"


class Deed(NamedTuple):
    kind: str  # As in the approval API: command, write or action.
    text: str
    directory: str
    detail: str = ""


class Program(NamedTuple):
    name: str
    title: str
    event: str
    #: By tool name: what a call would do, from its arguments and the working directory.
    tools: Mapping[str, Callable[[Fields, str], list[Deed]]]
    variable: str  # Moves the settings...
    default: str  # ...from here.
    files: tuple[str, ...]  # The one that holds the hook, then others that can switch it off.
    patience: int  # Seconds that it waits for a hook whose settings name no timeout.

    @property
    def token(self) -> str:
        return f"hook-{self.name}"

    def settings(self) -> list[str]:
        folder = os.path.expanduser(os.environ.get(self.variable) or self.default)
        return [os.path.abspath(os.path.join(folder, name)) for name in self.files]

    def workspace(self, cwd: str) -> str:
        """The project's folder. In Claude Code and Codex, the model can move a call's `cwd`."""
        if self is CODEX:
            return os.getcwd()
        return os.environ.get("CLAUDE_PROJECT_DIR", cwd) if self is CLAUDE else cwd

    def allowing(self, call: Fields, reason: str) -> Fields:
        """What passes a person's yes on. Codex rejects an allow here, and Gemini ignores one."""
        # The card did not say that the command would leave Claude Code's own sandbox.
        if self is not CLAUDE or call["tool_input"].get("dangerouslyDisableSandbox"):
            return {}
        said = {"permissionDecision": "allow", "permissionDecisionReason": f"gatehouse: {reason}"}
        return {"hookSpecificOutput": {"hookEventName": self.event, **said}}


def text_of(fields: Fields, key: str, default: str | None = None) -> str:
    value = default if fields.get(key) is None else fields[key]
    if not isinstance(value, str):
        raise GatehouseError(f"The call's `{key}` is missing, or is not text.")
    return value


def _shell(fields: Fields, directory: str) -> list[Deed]:
    where = text_of(fields, "dir_path", "")
    return [Deed("command", text_of(fields, "command"), os.path.join(directory, where))]


def _monitor(fields: Fields, directory: str) -> list[Deed]:
    """It follows either a command or a WebSocket."""
    return [] if "ws" in fields and "command" not in fields else _shell(fields, directory)


def _powershell(fields: Fields, directory: str) -> list[Deed]:
    """The gate reads only POSIX shell, so a person must."""
    return [Deed("action", f"In {directory}, PowerShell:\n{text_of(fields, 'command')}", directory)]


def _write(fields: Fields, directory: str) -> list[Deed]:
    return [Deed("write", text_of(fields, "file_path"), directory, _change(fields))]


def _notebook(fields: Fields, directory: str) -> list[Deed]:
    cell = f"{fields.get('edit_mode', 'replace')} cell {fields.get('cell_id', '')}"
    detail = f"{cell}\n{_change(fields)}"
    return [Deed("write", text_of(fields, "notebook_path"), directory, detail)]


def _change(fields: Fields) -> str:
    marks = {"old_string": "-", "new_string": "+", "content": "+", "new_source": "+"}
    return "\n".join(
        mark + text.replace("\n", f"\n{mark}")
        for edit in (fields, *(fields.get("edits") or ()))
        for key, mark in marks.items()
        if (text := text_of(edit, key, ""))
    )


def _gemini_write(fields: Fields, directory: str) -> list[Deed]:
    """Gemini may drop a leading `@` and decode `%2e`, so each reading of the path is judged."""
    [deed] = _write(fields, directory)
    paths = [deed.text, re.sub(r"^@[\\/]*", "", deed.text)]
    if "%" in deed.text:
        from urllib.parse import unquote

        paths += [unquote(path) for path in paths]
    return [deed._replace(text=path) for path in dict.fromkeys(paths)]


def _gemini_replace(fields: Fields, directory: str) -> list[Deed]:
    path = text_of(fields, "file_path")
    # Gemini would search the workspace for a file of that name, and change what it found.
    if fields.get("old_string") and not os.path.exists(os.path.join(directory, path)):
        raise GatehouseError(f"There is no file {path}. Give its full path.")
    return _gemini_write(fields, directory)


def _patch(fields: Fields, directory: str) -> list[Deed]:
    """One write for each path that the patch names, with its own part of the patch."""
    patch = text_of(fields, "command")
    found = list(re.finditer(_PATCH_HEADER, patch))
    if not found:
        raise GatehouseError("The patch names no file.")
    ends = [*(each.start() for each in found[1:]), len(patch)]
    return [
        Deed("write", each[1].strip(), directory, patch[each.start() : end].strip())
        for each, end in zip(found, ends, strict=True)
    ]


def _codex_shell(fields: Fields, directory: str) -> list[Deed]:
    """A patch may come as `apply_patch <<EOF`. Codex reports only its simplest forms as edits."""
    [command] = _shell(fields, directory)
    before, _, patch = command.text.partition("*** Begin Patch")
    if not (patch and re.search("apply_?patch", before) and re.search(_PATCH_HEADER, patch)):
        return [command]
    moved = re.match(r"""\s*cd\s+(?:"([^"]*)"|'([^']*)'|([^\s&]+))\s*&&""", before)
    folder = moved[moved.lastindex or 0] if moved else ""
    return [command, *_patch(fields, os.path.join(command.directory, folder))]


CLAUDE = Program(
    "claude",
    "Claude Code",
    "PreToolUse",
    {
        "Bash": _shell,
        "Monitor": _monitor,
        "PowerShell": _powershell,
        "Write": _write,
        "Edit": _write,
        "MultiEdit": _write,
        "NotebookEdit": _notebook,
    },
    "CLAUDE_CONFIG_DIR",
    "~/.claude",
    ("settings.json", "settings.local.json"),
    600,
)
CODEX = Program(
    "codex",
    "Codex",
    "PreToolUse",
    {"Bash": _codex_shell, "apply_patch": _patch},
    "CODEX_HOME",
    "~/.codex",
    ("hooks.json", "config.toml"),
    600,
)
GEMINI = Program(
    "gemini",
    "Gemini CLI",
    "BeforeTool",
    {"run_shell_command": _shell, "write_file": _gemini_write, "replace": _gemini_replace},
    "GEMINI_CLI_HOME",
    "~",
    (".gemini/settings.json", ".gemini/trustedFolders.json", ".gemini/.env"),
    60,
)
PROGRAMS = {program.name: program for program in (CLAUDE, CODEX, GEMINI)}
