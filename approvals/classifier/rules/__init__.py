"""The rules that commands are judged by. Each carries its reason and its examples."""

from collections.abc import Iterator, Sequence

from approvals.actions import Finding
from approvals.classifier.rules import (
    databases,
    execution,
    files,
    gateway,
    git,
    hardline,
    machines,
    services,
    system,
    text,
)
from approvals.classifier.rules.configured import read_rules
from approvals.classifier.rules.rule import Rule
from approvals.classifier.shell.calls import Call

__all__ = ["BUILT_IN", "RULE_KEYS", "SAME_RULE", "Rule", "findings_for", "operator_rules"]

_FAMILIES = (hardline, gateway, files, execution, system, git, services, databases, machines)
BUILT_IN = (*(rule for family in _FAMILIES for rule in family.RULES), *execution.OPTION_RULES)
RULE_KEYS = frozenset({*(rule.key for rule in BUILT_IN), *text.KEYS})

_HARDLINE_KEYS = frozenset(rule.key for rule in hardline.RULES)
_SENSITIVE_EDIT = "in-place edit of sensitive credential/SSH/shell-rc path"
_HERMES_EDIT = "in-place edit of Hermes config/env"
#: Hermes has a key for each spelling of some commands. Here each means the one rule.
SAME_RULE = {
    "recursive delete (long flag)": "recursive delete",
    "recursive world/other-writable (long flag)": "world/other-writable permissions",
    "recursive chown to root (long flag)": "recursive chown to root",
    "force kill processes (killall -s KILL)": "force kill processes (killall -KILL)",
    "overwrite project env/config via tee": "overwrite project env/config file",
    "overwrite project env/config via redirection": "overwrite project env/config file",
    "kill process via backtick pgrep/pidof expansion (self-termination)": (
        "kill process via pgrep/pidof expansion (self-termination)"
    ),
    f"{_SENSITIVE_EDIT} (long flag)": _SENSITIVE_EDIT,
    f"{_SENSITIVE_EDIT} (perl/ruby)": _SENSITIVE_EDIT,
    "in-place edit of system config (long flag)": "in-place edit of system config",
    f"{_HERMES_EDIT} (long flag)": _HERMES_EDIT,
    f"{_HERMES_EDIT} (perl/ruby)": _HERMES_EDIT,
    "git force push short flag (rewrites remote history)": (
        "git force push (rewrites remote history)"
    ),
    "git branch force delete (long flags)": "git branch force delete",
    "git branch force delete (long flags, force-first)": "git branch force delete",
    "sudo with combined-flag privilege escalation": (
        "sudo with privilege flag (stdin/askpass/shell/list)"
    ),
    "command parser limit or malformed executable payload": text.MALFORMED,
}


def _index() -> tuple[dict[str, list[Rule]], dict[str, list[Rule]]]:
    """Rules by program (`*` for any), and those for any program by zone."""
    by_program: dict[str, list[Rule]] = {}
    by_zone: dict[str, list[Rule]] = {}
    for rule in BUILT_IN:
        table = by_zone if rule.zone and not rule.program else by_program
        for name in (rule.program or rule.zone).split() or ["*"]:
            table.setdefault(name, []).append(rule)
    return by_program, by_zone


_BY_PROGRAM, _BY_ZONE = _index()


def findings_for(call: Call, part: str, extra: Sequence[Rule]) -> Iterator[Finding]:
    rules = [*_BY_PROGRAM.get(call.program, ()), *_BY_PROGRAM["*"]]
    if zones := [zone for use in call.accesses for zone in use.zones if zone in _BY_ZONE]:
        rules += (rule for zone in sorted(set(zones)) for rule in _BY_ZONE[zone])
    own = [rule for rule in extra if call.program in rule.program.split()]
    if matched := [rule for rule in (*rules, *own) if rule.matches(call)]:
        if own or any(rule.program for rule in matched):  # Then nothing need be guessed.
            matched = [rule for rule in matched if rule.key not in machines.KEYS]
        # The first finding is given as the reason, so the gravest leads.
        matched.sort(key=lambda rule: rule.key not in _HARDLINE_KEYS)
        yield from (rule.finding(call, part) for rule in matched)
    if extra and call.code and call.code.how == "file" and call.code.arguments is not call.words:
        # `bash deploy.sh` starts deploy.sh.
        script = Call(call.code.arguments, call.context, call.stdin, ())
        named = (rule for rule in extra if script.program in rule.program.split())
        yield from (rule.finding(call, part) for rule in named if rule.matches(script))
    yield from text.look_alike_hosts(call)


def operator_rules(entries: Sequence[dict[str, object]]) -> tuple[Rule, ...]:
    """The rules in `approvals.rules`, checked against their examples. Raises ConfigError."""
    return read_rules(entries, taken=RULE_KEYS | SAME_RULE.keys())
