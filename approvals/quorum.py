"""How many different people must agree to an action."""

from approvals.actions import Action, Kind
from core.config.schema import Config


def quorum_for(action: Action, config: Config) -> int:
    quorum = config.approvals.quorum
    if action.kind is Kind.CONFIRM:
        return 1
    if isinstance(quorum, int):
        return quorum
    return max((quorum.get("*", 1), *(quorum.get(each.rule, 1) for each in action.findings)))
