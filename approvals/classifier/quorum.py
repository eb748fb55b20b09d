"""How many different people must agree to an action."""

from collections.abc import Iterable
from difflib import get_close_matches

from approvals.actions import TIRITH, UNSCANNED, Action, Kind
from approvals.classifier.hosts import HOST_RULES, SECRET_RULE, WHOLE_NETWORK
from approvals.classifier.relays.judge import RULE_KEYS as RELAY_KEYS
from approvals.classifier.rules import RULE_KEYS, SAME_RULE, operator_rules
from core.config.approvals import ApprovalSettings
from core.config.schema import Config
from core.errors import ConfigError

#: The keys of findings that come from tools and not from reading a command.
_TOOL_KEYS = ("execute_code", "login-file", "scheduled job", "ssh-config", "system-file")
_NETWORK_KEYS = (*HOST_RULES, SECRET_RULE, WHOLE_NETWORK.rule)
_KEY_PREFIXES = ("mcp:", TIRITH, "arbitrary program execution via ")


def quorum_for(action: Action, config: Config) -> int:
    return 1 if action.kind is Kind.CONFIRM else quorum_of(action.rules, config.approvals)


def quorum_of(rules: Iterable[str], settings: ApprovalSettings) -> int:
    if isinstance(settings.quorum, int):
        return settings.quorum
    found = {"*", *map(_usual, rules)}
    if UNSCANNED in found:  # Or a command that stalls the scanner would need fewer people.
        found.update(key for key in settings.quorum if key.startswith(TIRITH))
    return max((n for key, n in settings.quorum.items() if _usual(key) in found), default=1)


def largest_quorum(settings: ApprovalSettings) -> int:
    quorum = settings.quorum
    return quorum if isinstance(quorum, int) else max(quorum.values(), default=1)


def check(config: Config) -> None:
    """A misspelt key would quietly leave its rule to one person."""
    if isinstance(quorum := config.approvals.quorum, int):
        return
    own = (rule.key for rule in operator_rules(config.approvals.rules))
    known = {"*", *RULE_KEYS, *SAME_RULE, *_TOOL_KEYS, *_NETWORK_KEYS, *RELAY_KEYS, *own}
    for key in quorum:
        if key not in known and not key.startswith(_KEY_PREFIXES):
            near = "".join(f" Did you mean {each!r}?" for each in get_close_matches(key, known, 1))
            raise ConfigError(
                f"config.yaml: approvals.quorum names {key!r}, which is no rule's key.{near} "
                "A card shows the key in brackets, as does `gatehouse check COMMAND`."
            )


def _usual(key: str) -> str:
    return SAME_RULE.get(key, key)
