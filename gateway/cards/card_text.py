"""The words and buttons of a card."""

from collections.abc import Sequence
from itertools import accumulate

from approvals.actions import FILE_TOOLS, OUTSIDE_AGENT, Action, Caller, Kind, Place, Surface
from approvals.card_facts import Fact
from approvals.classifier.hosts import SECRET_RULE
from approvals.classifier.relays.calls import is_relayed
from approvals.requests.request import Choice, Request, State, Vote
from core.config.schema import Config
from core.people import Role
from core.redaction import mask
from core.replies import Block, Button, Reply
from core.times import clock
from core.visible import cut, visible, visible_line
from sandbox.facts.inside.sight import count

BUTTON, AGAIN = "ask", "again"
_FOR_A_MODEL = 4000  # Characters.
_MAX_REASONS = 12
_EXCERPT = 120
_FACTS = 220  # Characters of them above the buttons, besides what people said.
_SHORT_DIFF, _SHORT_DIFF_LINES = 400, 8
_DETAILS, _DETAIL_LINES = 2400, 40  # Characters of all the bodies together, and lines of each.


def card(
    request: Request,
    config: Config,
    *,
    may_always: bool,
    prefix: str,
    quorum: int = 1,
    votes: Sequence[Vote] = (),
    facts: Sequence[Fact] = (),
    has_details: bool = False,
) -> Reply:
    """The whole command comes before the buttons, however many messages that takes."""
    question = request.question
    caller, action = question.caller, question.action
    waiting = request.state is State.PENDING
    if action.kind is Kind.CONFIRM:
        blocks, lines = [Block("plain", _shown(action.text, config))], []
    else:
        blocks = [Block("plain", "⚠️ Approval needed")] if waiting else []
        blocks.append(Block("code", _shown(action.text, config)))
        lines = _summaries(action, facts)
        lines += [""] * bool(lines)
        lines += [f"Why: {reason}" for reason in question.reasons[:_MAX_REASONS]]
        if len(question.reasons) > _MAX_REASONS:
            lines.append(f"Why: and {len(question.reasons) - _MAX_REASONS} more reasons")
        lines.append(f"Where: {where(request)}")
        lines.append(f"Asked by: {asker(caller)}")
    if action.detail and not diff_follows(action):
        blocks.append(Block("code", _shown(action.detail, config)))

    choices = [
        choice
        for choice in (Choice.ONCE, Choice.SESSION, Choice.ALWAYS, Choice.DENY)
        if question.offers(choice) and (may_always or choice is not Choice.ALWAYS)
    ]
    if waiting:
        explained = [each for each in choices if not (has_details and each is Choice.ALWAYS)]
        lines += [""] * bool(facts) + _terms(request, explained, prefix, config.timezone)
        if quorum > 1:
            agreed = "".join(f"; {vote.label} agrees" for vote in votes)
            lines.append(f"Needs {quorum} different approvers{agreed}")
    else:
        lines.append(outcome(request))
    blocks.append(Block("plain", "\n".join(visible_line(mask(line, config)) for line in lines)))
    buttons = [_button(request, choice) for choice in choices] if waiting else _again(request)
    return Reply(tuple(blocks), tuple(buttons))


def asker(caller: Caller) -> str:
    requester = caller.source or caller.person.label
    return f"the sub-agent “{caller.agent}”, for {requester}" if caller.agent else requester


def facts_for(request: Request, person: str) -> list[Fact]:
    own = person == request.question.caller.person.key
    return [fact for fact in request.question.facts if not (own and fact.for_others)]


def _summaries(action: Action, facts: Sequence[Fact]) -> list[str]:
    later = _crowded_out(facts)
    lines = [fact.line for fact in facts if fact not in later]
    if later:
        lines.append(f"The details hold {count(len(later), 'more fact')}.")
    return lines + ["The whole diff follows. Read it first."] * diff_follows(action)


def _crowded_out(facts: Sequence[Fact]) -> list[Fact]:
    """Those that would push the buttons off a phone's screen."""
    found = [fact for fact in facts if not fact.quoted]
    lengths = accumulate(len(fact.line) for fact in found)
    return [fact for fact, length in zip(found, lengths, strict=True) if length > _FACTS]


def diff_follows(action: Action) -> bool:
    """A long one would push the buttons off a phone's screen."""
    is_long = action.detail.count("\n") >= _SHORT_DIFF_LINES or len(action.detail) > _SHORT_DIFF
    return action.kind is Kind.WRITE and action.tool in FILE_TOOLS and is_long


def details(
    request: Request, config: Config, facts: Sequence[Fact], *, may_always: bool
) -> tuple[Block, ...]:
    """What follows the buttons: a diff whole, and the start of each fact's body.

    If anything does, what Always covers comes here too, which makes room on the card.
    """
    action, blocks = request.question.action, list[Block]()
    if diff_follows(action):
        blocks += [Block("plain", "The diff:"), Block("code", _shown(action.detail, config))]
    long = [fact for fact in facts if fact.body]
    if later := [visible_line(mask(f.line, config)) for f in _crowded_out(facts) if not f.body]:
        blocks.append(Block("plain", "\n".join(later)))
    for fact in long:
        body = _shown(fact.body, config)
        start = "\n".join(body.split("\n")[:_DETAIL_LINES])[: _DETAILS // len(long)]
        if len(start) < len(body):
            start = start.rpartition("\n")[0] or start
        heading = f"{fact.label}:" if fact.quoted else fact.line
        blocks += [Block("plain", visible_line(mask(heading, config))), Block("code", start)]
        if rest := body[len(start) :].strip("\n"):
            more = count(rest.count("\n") + 1, "more line")
            blocks.append(Block("plain", f"NOT shown here: at least {more}. See the console."))
    top = f"Details of request {request.short_id}"
    if may_always and request.question.always:
        top += visible_line(mask(f". Always covers {request.question.always}.", config))
    return (Block("plain", f"{top}\n"), *blocks) if blocks else ()


def notice(request: Request, config: Config, names: Sequence[str], quorum: int) -> Reply:
    """For a requester whose request others answer. Only an owner is told what was found."""
    caller = request.question.caller
    facts = facts_for(request, caller.person.key) if caller.role is Role.OWNER else []
    if request.state is State.PENDING:
        who = f"{quorum} of {', '.join(names)}" if quorum > 1 else " or ".join(names)
        line = f"⏳ Waiting for {who} to answer, until {clock(request.deadline, config.timezone)}."
    else:
        line = outcome(request)
    lines = [*(fact.line for fact in facts), line]
    blocks = (
        Block("code", excerpt(request, config)),
        Block("plain", "\n".join(visible_line(mask(line, config)) for line in lines)),
    )
    return Reply(blocks, tuple(_again(request)))


def outcome(request: Request) -> str:
    because = f" {request.reason}" if request.reason else ""
    nothing = f"nothing was {'sent' if request.question.action.kind is Kind.CONNECT else 'done'}"
    if request.state in (State.APPROVED, State.CLAIMED):
        scope = {Choice.SESSION: "for this session", Choice.ALWAYS: "always"}
        how = scope.get(request.choice or Choice.ONCE, "once")
        return f"✅ Approved {how} by {request.decided_by}.{because}"
    if request.state is State.DENIED:
        return f"🚫 Denied by {request.decided_by}.{because}"
    if request.state is State.EXPIRED:
        again = "Tap Ask again, or repeat" if _again(request) else "Repeat"
        return f"⌛ Expired, so {nothing}. {again} the request to try anew."
    if request.state is State.UNDELIVERABLE:
        return f"🚫 Nobody could be asked, so {nothing}.{because}"
    return f"⏹ Cancelled, so {nothing}.{because}"


def excerpt(request: Request, config: Config) -> str:
    """For lists and reminders, which offer no buttons."""
    text = visible_line(mask(request.question.action.text, config))
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}… (the card shows all of it)"


def of_a_sub_agent(request: Request, config: Config) -> str:
    """For its requester's model, whose history does not hold the call."""
    question = request.question
    text = cut(mask(question.action.text, config), _FOR_A_MODEL)
    return f"{question.caller.agent}: {text}\nWhere: {mask(where(request), config)}"


def _terms(request: Request, choices: list[Choice], prefix: str, zone: str) -> list[str]:
    lines, action = [], request.question.action
    if _of_a_command(request):
        lines.append(f"Once covers {_once_covers(action)}.")
    if Choice.SESSION in choices:
        lines.append(f"Session covers {request.question.session}.")
    if Choice.ALWAYS in choices:
        lines.append(f"Always covers {request.question.always}.")
    lines.append(f"No answer by {clock(request.deadline, zone)} means no.")
    lines.append(
        f"You can also type {prefix}approve {request.short_id} or {prefix}deny {request.short_id}"
    )
    return lines


def _once_covers(connection: Action) -> str:
    if SECRET_RULE in connection.rules:
        return "this request"
    if connection.tool == OUTSIDE_AGENT:
        return "this turn"
    if connection.tool.startswith("browser_"):
        return "this page, until the turn ends"
    return "this command" if connection.tool in ("terminal", "execute_code") else "this call"


def where(request: Request) -> str:
    action = request.question.action
    if _of_a_command(request):
        return f"the network, for {action.tool!r}"
    place = "the host, with no sandbox" if action.place is Place.HOST else "the sandbox"
    directory = f", in {action.directory}" if action.directory else ""
    if is_relayed(action):
        return f"a second sandbox, with only this program's login{directory}"
    if action.kind is Kind.EXTERNAL or request.question.caller.surface is Surface.CLIENT:
        return f"{action.tool!r}, outside the gateway's sandbox{directory}"
    return f"{place} ({request.question.backend}){directory}"


def _of_a_command(request: Request) -> bool:
    """Whether it is a connection that the gateway itself holds back."""
    question = request.question
    return question.action.kind is Kind.CONNECT and question.caller.surface is not Surface.CLIENT


def _button(request: Request, choice: Choice) -> Button:
    data = f"{BUTTON}:{request.id}:{choice}"
    if choice is Choice.DENY:
        confirming = request.question.action.kind is Kind.CONFIRM
        return Button("Cancel" if confirming else "Deny", data, "danger")
    if choice is Choice.ONCE:
        return Button("Allow once", data, "primary")
    return Button("Allow session" if choice is Choice.SESSION else "Allow always", data)


def _again(request: Request) -> list[Button]:
    question = request.question
    is_a_call = question.action.kind not in (Kind.CONFIRM, Kind.CONNECT)
    if request.state is State.EXPIRED and question.caller.surface is Surface.CHAT and is_a_call:
        return [Button("Ask again", f"{BUTTON}:{request.id}:{AGAIN}")]
    return []


def _shown(text: str, config: Config) -> str:
    return visible(mask(text, config))
