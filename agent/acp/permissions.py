"""Reading a permission request as an action for the gate. These functions block."""

import json
import shlex
from typing import Any

from acp import schema
from msgspec import structs

from agent.files import edits
from agent.files.change import MAX_CARD_CHARACTERS
from approvals.actions import Action, Effect, Finding, Kind, Site
from approvals.classifier import policy
from core.config.schema import Config
from sandbox.commands.script import absolute
from sandbox.files.path_guard import PathGuard, Verb

TOOL = "acp"
MAX_PATHS = 100
_VERBS: dict[str | None, Verb] = {
    "read": "Read",
    "edit": "Write",
    "delete": "Delete",
    "move": "Move",
}


def action_for(call: schema.ToolCallUpdate, site: Site, guard: PathGuard, config: Config) -> Action:
    """`site.directory` is the session's. Raises `InvalidAction` for a bad path."""
    given = call.raw_input if isinstance(call.raw_input, dict) else {}
    action = _command(call, given, site) or _on_files(call, site, guard) or _in_words(call, site)
    if why := policy.assess(action, site, config).host_reason:
        return blocked(action, "acp-host", f"the agent cannot leave its sandbox, and {why}")
    return action


def blocked(action: Action, rule: str, why: str) -> Action:
    """The gate refuses this in every mode, and records that. An earlier block's reason stands."""
    return structs.replace(action, findings=(*action.findings, Finding(rule, Effect.BLOCK, why)))


def _command(call: schema.ToolCallUpdate, given: dict[str, Any], site: Site) -> Action | None:
    # Gemini CLI gives the command only as the title, and Codex gives a list of words.
    text = given.get("command") if given else call.title
    if isinstance(text, list) and all(isinstance(word, str) for word in text):
        text = shlex.join(text)
    if call.kind != "execute" or not isinstance(text, str) or not text.strip():
        return None
    if isinstance(more := given.get("args"), list):
        text = f"{text} {shlex.join(map(str, more))}".rstrip()
    folder = given.get("cwd") or given.get("workdir") or "."
    directory = absolute(str(folder), site.directory, site.user_home)
    return Action(Kind.COMMAND, TOOL, text, directory, site.place)


def _on_files(call: schema.ToolCallUpdate, site: Site, guard: PathGuard) -> Action | None:
    diffs = [part for part in call.content or () if part.type == "diff"]
    named = [part.path for part in diffs] + [place.path for place in call.locations or ()]
    paths, verb = list(dict.fromkeys(named)), _VERBS.get(call.kind)
    if not (paths and verb) or (verb == "Read" and diffs) or (verb == "Move" and len(paths) < 2):
        return None
    # Joined but not tidied, so that the guard sees a `..` after a link.
    given = [p if p[:1] in "/\\~" else f"{site.directory}/{p}" for p in paths[:MAX_PATHS]]
    targets = [guard.judge(path, verb, attended=True) for path in given]
    detail = "\n".join(edits.diff(part.old_text or "", part.new_text) for part in diffs[:MAX_PATHS])
    if len(detail) > MAX_CARD_CHARACTERS:
        start = detail[:MAX_CARD_CHARACTERS].rpartition("\n")[0]
        detail = f"{start}\n[The rest is NOT shown.]"
    action = Action(
        Kind.READ if verb == "Read" else Kind.WRITE,
        TOOL,
        f"{verb.lower()} {', '.join(target.path for target in targets)}",
        site.directory,
        next((target.place for target in targets if target.place is not site.place), site.place),
        detail,
        findings=tuple(finding for target in targets for finding in target.findings),
    )
    if len(paths) > MAX_PATHS:
        return blocked(action, "acp-size", f"one request may name {MAX_PATHS} files at most")
    return action


def _in_words(call: schema.ToolCallUpdate, site: Site) -> Action:
    """What cannot be judged, a person reads."""
    facts = call.model_dump(
        mode="json", include={"kind", "raw_input", "locations", "content"}, exclude_none=True
    )
    text = call.title or "Something that the agent did not describe"
    detail = json.dumps(facts, ensure_ascii=False, indent=1) if facts else ""
    action = Action(Kind.QUESTION, TOOL, text, site.directory, site.place, detail)
    if len(text) + len(detail) > MAX_CARD_CHARACTERS:
        why = f"a person must read this, and it is over {MAX_CARD_CHARACTERS:,} characters"
        return blocked(structs.replace(action, text=text[:200], detail=""), "acp-size", why)
    return action
