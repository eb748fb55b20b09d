"""Reads the operator's own rules, and holds each to its examples."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

from approvals.actions import Effect, Site
from approvals.classifier.rules.rule import Rule
from approvals.classifier.shell.calls import program_name
from approvals.classifier.shell.syntax import Malformed, TooComplex
from approvals.classifier.shell.walk import Walk
from approvals.classifier.zones import zones_for
from core.errors import ConfigError

MAX_RULES = 500

_LISTS = ("program", "subcommand", "any_flag", "unless_flag", "any_argument", "catches", "spares")
_FIELDS = ("key", "id", "why", "effect", "destructive", *_LISTS)
_EXAMPLE_SITE = Site("/workspace", "/home/user", writable=("/workspace",))


def read_rules(entries: Sequence[dict[str, object]], taken: Collection[str]) -> tuple[Rule, ...]:
    if len(entries) > MAX_RULES:
        raise ConfigError(f"approvals.rules has over {MAX_RULES} rules; merge or remove some")
    rules = []
    for number, entry in enumerate(entries, 1):
        name = entry.get("key") or entry.get("id") if isinstance(entry, dict) else None
        try:
            rule = _read(entry)
            if rule.key in taken:
                raise ValueError("a built-in rule has that key; choose another")
            _check_examples(rule)
        except ValueError as error:
            label = repr(name) if name else f"number {number}"
            raise ConfigError(f"approvals.rules, rule {label}: {error}") from error
        rules.append(rule)
    return tuple(rules)


def _read(entry: object) -> Rule:
    if not isinstance(entry, dict):
        raise ValueError("write it as a mapping with key, why, program and catches")
    for field in entry:
        if field not in _FIELDS:
            near = get_close_matches(str(field), _FIELDS, n=1)
            fix = f"did you mean {near[0]!r}?" if near else f"the fields are {', '.join(_FIELDS)}"
            raise ValueError(f"{field!r} is not a field; {fix}")
    key, why = entry.get("key") or entry.get("id"), entry.get("why")
    if not (isinstance(key, str) and key.strip() and isinstance(why, str) and why.strip()):
        raise ValueError("give it a `key` and a `why`, both as text")
    effect, destructive = entry.get("effect", "ask"), entry.get("destructive", True)
    if effect not in ("ask", "block"):
        raise ValueError("set `effect` to ask or block; command_allowlist is for allowing")
    if not isinstance(destructive, bool):
        raise ValueError("set `destructive` to true or false")
    lists = {field: _texts(field, entry.get(field, ())) for field in _LISTS}
    for field in ("program", "catches"):
        if not lists[field]:
            raise ValueError(f"give it at least one entry under `{field}`")
    for flag in " ".join(lists["any_flag"] + lists["unless_flag"]).split():
        if flag[0] != "-" or not flag.strip("-") or "=" in flag:
            raise ValueError(f"{flag!r} is not a flag; write -f or --force, or use any_argument")
    subcommand = ",".join(lists["subcommand"])
    if subcommand and any(choice.split() in ([], ["**"]) for choice in subcommand.split(",")):
        raise ValueError("`subcommand` has an empty choice; remove it")
    return Rule(
        key.strip(),
        why.strip(),
        lists["catches"],
        lists["spares"],
        Effect(effect),
        program=" ".join(map(program_name, " ".join(lists["program"]).split())),
        subcommand=subcommand,
        any_flag=" ".join(lists["any_flag"]),
        unless_flag=" ".join(lists["unless_flag"]),
        any_argument=" ".join(lists["any_argument"]),
        destructive=destructive,
    )


def _texts(field: str, value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str) and item.strip() for item in items):
        raise ValueError(f"`{field}` must be a text or a list of texts; put each in quotes")
    return tuple(map(str, items))


def _check_examples(rule: Rule) -> None:
    for line in rule.catches + rule.spares:
        walk = Walk(zones_for(_EXAMPLE_SITE), _EXAMPLE_SITE.directory)
        try:
            walk.script(line)
        except (Malformed, TooComplex) as error:
            raise ValueError(f"its example {line!r} can't be read ({error}); correct it") from error
        calls = (call for step in walk.steps for call in step.calls)
        caught = any(call.program in rule.program.split() and rule.matches(call) for call in calls)
        if caught and line in rule.spares:
            raise ValueError(f"it catches {line!r}, listed under `spares`; narrow the rule")
        if not caught and line in rule.catches:
            raise ValueError(f"it misses {line!r}, listed under `catches`; widen the rule")
