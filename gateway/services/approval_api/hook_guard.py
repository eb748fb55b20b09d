"""Keeps a coding agent from switching off the hook that makes it ask."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from approvals.actions import Effect, Finding, Site
from approvals.classifier.shell.calls import Call
from approvals.classifier.shell.files import CHANGES
from approvals.classifier.shell.syntax import MAX_LENGTH, Malformed, TooComplex
from approvals.classifier.shell.walk import Walk
from approvals.classifier.zones import zones_for

RULE = "hook-settings"
#: In any folder, since a project's own settings can switch hooks off too.
SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json"),
    *(".codex/hooks.json", ".codex/config.toml"),
    *(".gemini/settings.json", ".gemini/trustedfolders.json", ".gemini/.env"),
)
_IN_CODE = re.compile(r"\B\.(?:claude|codex|gemini)\b|CLAUDE_CONFIG_DIR|CODEX_HOME|GEMINI_CLI_HOME")
_VARIABLE = re.compile(r"^\$\{?(?:(CLAUDE)_CONFIG_DIR|(CODEX)_HOME)\b[^/]*")
_PROGRAM = re.compile(r"(?:.*/)?(?:claude(?:-code)?|codex|gemini(?:-cli)?)(?:@.*)?", re.IGNORECASE)
#: Words that make one of them change its hooks, or start without them.
_SWITCH = re.compile(
    r"disable|hooks?|config|import|(?:-c|--config=)?(?:features|hooks)[.=].*"
    r"|--(?:disable|bare|safe-mode|settings|setting-sources|ignore-user-config)(?:=.*)?",
    re.DOTALL,
)
_OTHER_SETTINGS = re.compile(
    r"\b(?:HOME|CLAUDE_CONFIG_DIR|CLAUDE_CODE_(?:SAFE_MODE|SIMPLE)|CODEX_HOME|GEMINI_CLI_\w+)="
)
_ONLY_READ = ("jq", "git")  # The classifier does not know how these use a file that they name.


def for_write(path: str, guarded: Sequence[str]) -> Iterator[Finding]:
    """A `guarded` file can never be changed. Other settings need a person."""
    paths = _spellings(path)
    if any(_ends_with(each, file) for each in paths for g in guarded for file in _spellings(g)):
        yield _finding(Effect.BLOCK, "changes the settings that hold this program's hook", path)
    elif any(_ends_with(each, file) for each in paths for file in SETTINGS):
        yield _question(path)


def for_command(command: str, site: Site, guarded: Sequence[str]) -> Iterator[Finding]:
    walk = Walk(zones_for(site), site.directory)
    try:
        walk.script(command if len(command) <= MAX_LENGTH else "")
    except (Malformed, TooComplex):
        return  # The gate stops these by itself.
    folders = [os.path.dirname(file) for file in (*guarded, *SETTINGS)]
    for step in walk.steps:
        for call in step.calls:
            code = (call.code and call.program != "sh" and call.code.stream.text) or ""
            if _IN_CODE.search(code) or any(file in code for file in guarded):
                yield _question(step.text)
            if _is_coding_program(call) and (
                any(map(_SWITCH.fullmatch, call.args)) or _OTHER_SETTINGS.search(command)
            ):
                yield _question(step.text)
            for use in call.accesses:
                path = _VARIABLE.sub(lambda name: f"/.{name[1] or name[2]}", use.path)
                if use.how in CHANGES:
                    yield from for_write(path, guarded)
                elif use.how == "link" or (use.how == "mention" and call.program not in _ONLY_READ):
                    if any(for_write(path, guarded)):
                        yield _question(path)
                else:
                    continue
                if use.how != "touch" and any(
                    _ends_with(each, folder) for each in _spellings(path) for folder in folders
                ):
                    yield _question(path)


def is_own_work(path: str, site: Site) -> bool:
    """Whether it is a plan, a note or in a worktree: these programs keep those by their keys."""
    folder = re.match(rf"{re.escape(site.user_home)}/\.(?:claude|codex|gemini)/", path)
    if not folder:
        return False
    return path.endswith(".md") or path.startswith("worktrees/", folder.end())


def _is_coding_program(call: Call) -> bool:
    launches = call.program in ("npx", "npm", "pnpm", "yarn", "bun", "node")
    return any(map(_PROGRAM.fullmatch, call.args if launches else [call.program]))


def _spellings(path: str) -> set[str]:
    return {path, os.path.realpath(path)} if path[:1] == "/" and "\0" not in path else {path}


def _ends_with(pattern: str, ending: str) -> bool:
    """Whether a path, which may hold wildcards, can end so. Case is dropped, as macOS drops it."""
    names, parts = ending.lower().split("/"), pattern.lower().split("/")
    return len(parts) >= len(names) and all(
        name == part or ((name[:1] != "." or part[:1] == ".") and fnmatchcase(name, part[:255]))
        for name, part in zip(reversed(names), reversed(parts), strict=False)
    )


def _question(part: str) -> Finding:
    return _finding(Effect.ASK, "may change settings that can switch off an agent's hooks", part)


def _finding(effect: Effect, why: str, part: str) -> Finding:
    return Finding(RULE, effect, why, part[:300], destructive=True, reaches_out=True)
