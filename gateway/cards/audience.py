"""Who may answer a request. Worked out when the card is sent, and again for every answer."""

from collections.abc import Callable
from dataclasses import dataclass

from approvals.actions import Kind, Place, Surface
from approvals.classifier.hosts import WHOLE_NETWORK
from approvals.classifier.quorum import quorum_for
from approvals.requests.request import Question
from core.config.schema import Config
from core.database import Db
from core.people import Chat, Person, Role
from gateway.access import authorization
from gateway.access.owners import owners_to_tell
from pairing import ids


@dataclass(frozen=True)
class Approver:
    name: str  # The same for each account of one person, who has one vote.
    person: Person
    chat: Chat  # Where they are asked.
    is_owner: bool


@dataclass(frozen=True)
class Audience:
    approvers: list[Approver]
    quorum: int

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(approver.name for approver in self.approvers))

    def find(self, person: Person) -> Approver | None:
        return next((each for each in self.approvers if _same(each.person, person)), None)


def audience_for(
    db: Db, config: Config, question: Question, can_answer: Callable[[Chat], bool]
) -> Audience:
    caller, action = question.caller, question.action
    requester, chat = caller.person, caller.conversation.chat
    quorum = quorum_for(action, config)
    role = authorization.authorize(db, config, requester, chat).role
    # An MCP server runs outside the sandbox, with the operator's credentials.
    outside = action.place is Place.HOST or any(f.rule.startswith("mcp:") for f in action.findings)
    outside = outside or WHOLE_NETWORK in action.findings  # This machine's services are part of it.
    self_service = role is Role.OWNER or (role is Role.USER and not outside)
    present = caller.surface is Surface.CHAT and not requester.is_bot and can_answer(chat)
    alone = self_service and present and quorum == 1 and not config.approvals.approvers
    if alone or action.kind is Kind.CONFIRM:
        return Audience([Approver(requester.key, requester, chat, role is Role.OWNER)], 1)

    named = [
        (name, Person(platform, ids.normalize(platform, user)))
        for name, accounts in config.approvals.approvers.items()
        for platform, _, user in (account.partition(":") for account in accounts)
    ]
    if not config.approvals.approvers:
        named = [(owner.key, owner) for owner in owners_to_tell(db, config)]
    if quorum > 1:
        own_names = {name for name, person in named if _same(person, requester)}
        named = [(name, person) for name, person in named if name not in own_names]
    approvers: list[Approver] = []
    enabled = config.enabled_platforms()
    for name, person in named:
        direct, access = (
            Chat.direct(person.platform, person.id),
            authorization.authorize(db, config, person),
        )
        listed_twice = any(_same(each.person, person) for each in approvers)
        if access and person.platform in enabled and can_answer(direct) and not listed_twice:
            approvers.append(Approver(name, person, direct, access.role is Role.OWNER))
    return Audience(approvers, quorum)


def _same(one: Person, other: Person) -> bool:
    platform = one.platform
    same_id = ids.normalize(platform, one.id) == ids.normalize(platform, other.id)
    return platform == other.platform and same_id
