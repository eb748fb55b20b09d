"""Warnings about policy settings that probably don't do what their author meant."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from approvals.actions import TIRITH, UNSCANNED
from approvals.classifier.hosts import stays_in_sandbox
from approvals.classifier.quorum import largest_quorum, quorum_of
from approvals.classifier.rules import RULE_KEYS, SAME_RULE
from approvals.standing.allowlist import PROGRAM
from approvals.standing.allowlist_aliases import OLD_NAMES
from core import host_patterns
from core.config.schema import Config

_KEY_TEMPLATES = ("arbitrary program execution via ", "plugin_rule:", "mcp:", "execute_code")


def warnings(config: Config) -> list[str]:
    own_keys = {str(value) for rule in config.approvals.rules for value in rule.values()}
    found = [
        f"command_allowlist: {entry!r} {fault}"
        for entry in config.command_allowlist
        if isinstance(entry, str) and entry not in own_keys and (fault := doubt(entry))
    ]
    for name, patterns in (("deny", config.approvals.deny), ("ask", config.approvals.ask)):
        for pattern in patterns:
            if not pattern.strip():
                found.append(f"approvals.{name}: an empty pattern matches nothing. Remove it.")
            elif PROGRAM.fullmatch(pattern):
                found.append(
                    f"approvals.{name}: {pattern!r} matches that program only when it has no "
                    f"arguments. Add '{pattern} *' to match the rest."
                )
    return [*found, *_about_hosts(config), *_about_quorums(config)]


def doubt(entry: str) -> str:
    """What is probably wrong with an entry, as the rest of a sentence; or nothing."""
    text = entry.strip()
    if text.startswith(TIRITH):
        return "does nothing: no rule key covers a tirith finding. List the exact command."
    if text in RULE_KEYS or text in SAME_RULE or text.startswith(_KEY_TEMPLATES):
        return ""
    if not text:
        return "is empty. Remove it."
    if not text.strip("* "):
        return "covers nearly every command, on the host too. Name the programs that you trust."
    if text in OLD_NAMES:
        keys = "; ".join(OLD_NAMES[text])
        return f"is an old name that covers whole rules: {keys}. Write the keys that you mean."
    if text.count("\\s") and "'" not in text and '"' not in text:
        return "looks like a piece of a regular expression, and covers no rule. Use the rule's key."
    if re.fullmatch(r"[A-Za-z][^*?|;&$'\"=]{,120}", text) and " " in text:
        if near := get_close_matches(text, RULE_KEYS, n=1, cutoff=0.85):
            return f"is no rule key, so it matches only as a command. Did you mean {near[0]!r}?"
        if re.search(r" \(.*\)$| via ", text):
            return "looks like a rule key, but no rule has it. `gatehouse check` shows the keys."
    return ""


def _about_hosts(config: Config) -> Iterator[str]:
    terminal = config.terminal
    if terminal.network is True and (terminal.allowed_hosts or terminal.denied_hosts):
        yield (
            "terminal.allowed_hosts and denied_hosts do nothing while terminal.network is true. "
            "Set it to ask."
        )
    for entry in terminal.allowed_hosts:
        if (pattern := host_patterns.parse(entry)).name == "*":
            yield f"terminal.allowed_hosts: {entry!r} covers every public host. Name your hosts."
        elif stays_in_sandbox(str(pattern.network[-1]) if pattern.network else pattern.name):
            yield (
                f"terminal.allowed_hosts: {entry!r} is the sandbox's own, and needs no entry. "
                "For a service on this machine, write host.internal:PORT."
            )


def _about_quorums(config: Config) -> Iterator[str]:
    """A quorum counts the answers to a request, and some settings raise none."""
    settings, backend, security = config.approvals, config.terminal.backend, config.security
    if largest_quorum(settings) == 1:
        return
    fix = "List the commands that need it in approvals.ask."
    if settings.mode == "off" and not settings.ask:
        yield f"approvals.quorum: nobody is asked while approvals.mode is off. {fix}"
    elif backend not in ("local", "ssh") and not settings.ask:
        yield f"approvals.quorum: nobody is asked while the {backend} backend is isolated. {fix}"
    may_go_unscanned = security.tirith_fail_open or not security.tirith_enabled
    if may_go_unscanned and quorum_of([UNSCANNED], settings) > quorum_of([], settings):
        yield (
            "approvals.quorum: a tirith rule is missed whenever tirith does not scan. "
            "Keep security.tirith_enabled true, and set security.tirith_fail_open to false."
        )
