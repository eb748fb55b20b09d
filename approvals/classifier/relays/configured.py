"""Reads `terminal.relays`, and holds the operator's own rules to their examples."""

import re
import shlex
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache, lru_cache

from approvals.actions import Site
from approvals.classifier.relays import options
from approvals.classifier.relays.judge import judge
from approvals.classifier.relays.relay import Relay, Verb
from core.config.relays import NEW_HOME, RelaySettings, Texts, VerbSettings
from core.errors import ConfigError

_EXAMPLE_SITE = Site("/workspace", "/home/user", writable=("/workspace",))


@lru_cache(maxsize=8)
def relays_of(entries: tuple[str | RelaySettings, ...]) -> Mapping[str, Relay]:
    """The relays of `terminal.relays`, by program. Raises ConfigError."""
    found: dict[str, Relay] = {}
    for entry in entries:
        name = entry if isinstance(entry, str) else entry.program
        try:
            relay = _built_in(entry) if isinstance(entry, str) else _own(entry)
            if found.setdefault(name, relay) is not relay:
                raise ValueError("it is listed twice; keep one entry")
        except ValueError as error:
            raise ConfigError(f"terminal.relays, {name[:80]!r}: {error}") from error
    return found


def check_examples(relay: Relay) -> None:
    """Raises ValueError."""
    for number, rule in enumerate(relay.settings.verbs, 1):
        try:
            _check_rule(relay, rule)
        except ValueError as error:
            raise ValueError(f"entry {number} of `verbs`: {error}") from error


@cache
def _built_in(name: str) -> Relay:
    from approvals.classifier.relays.tables import BUILT_IN

    if name not in NEW_HOME:
        near = "".join(f"did you mean {each!r}? " for each in get_close_matches(name, NEW_HOME, 1))
        raise ValueError(
            f"no such relay is built in; {near}To relay another program, write an entry with "
            "`program` and `verbs`, as docs/relay-rules.md shows"
        )
    return Relay(BUILT_IN[name], built_in=True)


def _own(settings: RelaySettings) -> Relay:
    if not re.fullmatch(r"\w[\w.+-]*", settings.program, re.ASCII):
        raise ValueError("`program` must be a bare name, such as flyctl, without a path or spaces")
    if settings.program in NEW_HOME:
        raise ValueError("that relay is built in; list it by its name alone")
    for path in (*settings.login, *settings.sockets):
        if not path.startswith(("/", "~/")):
            raise ValueError(f"{path!r} is not a full path; begin it with / or ~/")
    for name in settings.variables:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError("`variables` takes only names; put their values in .env")
    common = options.listed(settings.options) | options.listed(settings.elsewhere)
    for number, rule in enumerate(settings.verbs, 1):
        try:
            Verb(rule, settings)
        except ValueError as error:
            raise ValueError(f"entry {number} of `verbs`: {error}") from error
        common |= options.listed(rule.options) | options.listed(rule.before)
    for name in options.words_of(settings.targets):
        if name not in common or common[name].name != name:
            raise ValueError(
                f"`targets` has {name!r}; use the last spelling of an option listed in `options`"
            )
    relay = Relay(settings, built_in=False)
    check_examples(relay)
    return relay


def _check_rule(relay: Relay, rule: VerbSettings) -> None:
    if not (examples := _lines(rule.examples)):
        raise ValueError("give it at least one call under `examples`")
    for line in examples:
        args = _arguments(relay, line)
        reading, found = relay.read(args), judge(relay, args, _EXAMPLE_SITE, {})
        if found.does != rule.does:
            why = f" ({found.why})" if found.why else ""
            raise ValueError(
                f"its example {line!r} is judged as {found.does}, not {rule.does}{why}; "
                "correct the rule or the example"
            )
        if reading is None or (reading.rule is not rule and rule.does != "unknown"):
            raise ValueError(f"an earlier entry takes its example {line!r}; put this one first")
    for line in _lines(rule.unlike):
        if judge(relay, _arguments(relay, line), _EXAMPLE_SITE, {}).does == rule.does:
            raise ValueError(f"{line!r}, under `unlike`, is judged as {rule.does}; narrow the rule")


def _lines(texts: Texts) -> tuple[str, ...]:
    return tuple(filter(None, texts.splitlines())) if isinstance(texts, str) else texts


def _arguments(relay: Relay, line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise ValueError(f"its example {line!r} can't be read ({error}); correct it") from error
    if words[:1] != [relay.program]:
        raise ValueError(f"its example {line!r} must begin with {relay.program}")
    return words[1:]
