"""How many different people must agree to an action."""

from difflib import get_close_matches

from approvals.actions import Action, Kind
from approvals.classifier.rules import RULE_KEYS, SAME_RULE, operator_rules
from core.config.schema import Config
from core.errors import ConfigError

#: The keys of findings that come from tools and not from reading a command.
_TOOL_KEYS = ("execute_code", "login-file", "scheduled job", "ssh-config", "system-file")
_KEY_PREFIXES = ("mcp:", "tirith:", "arbitrary program execution via ")


def quorum_for(action: Action, config: Config) -> int:
    quorum = config.approvals.quorum
    if action.kind is Kind.CONFIRM:
        return 1
    if isinstance(quorum, int):
        return quorum
    found = {"*", *(_usual(finding.rule) for finding in action.findings)}
    return max((count for key, count in quorum.items() if _usual(key) in found), default=1)


def check(config: Config) -> None:
    """A misspelt key would quietly leave its rule to one person."""
    if isinstance(quorum := config.approvals.quorum, int):
        return
    own = (rule.key for rule in operator_rules(config.approvals.rules))
    known = {"*", *RULE_KEYS, *SAME_RULE, *_TOOL_KEYS, *own}
    for key in quorum:
        if key not in known and not key.startswith(_KEY_PREFIXES):
            near = "".join(f" Did you mean {each!r}?" for each in get_close_matches(key, known, 1))
            raise ConfigError(
                f"config.yaml: approvals.quorum names {key!r}, which is no rule's key.{near} "
                "A card shows the key in brackets, as does `gatehouse check COMMAND`."
            )


def _usual(key: str) -> str:
    return SAME_RULE.get(key, key)
