"""A connection as an action, which the gate then judges like any other."""

from collections.abc import Sequence
from ipaddress import ip_network

from approvals.actions import Action, Effect, Finding, Kind, Place
from approvals.connections import Attempt, Reach
from core import host_patterns
from core.config.schema import Config
from core.hosts import as_address

#: Narrowest first. A yes for a host under one of these also covers those before it.
HOST_RULES = ("network-host", "network-private", "network-loopback")
SECRET_RULE = "network-secret"
WHOLE_NETWORK = Finding(
    "network-all",
    Effect.ASK,
    "gets the whole network, as its connections cannot be judged one by one here",
    destructive=True,
    reaches_out=True,
)
MAX_PATH = 1500  # A card must show all of it.

# Not all of 127.0.0.0/8: behind the gate, some higher addresses stand for names.
_OWN = [ip_network(text) for text in ("127.0.0.0/16", "0.0.0.0/32", "::/127")]
_DENIED = Finding("denied-hosts", Effect.BLOCK, "it is blocked by policy")
_LONG_PATH = Finding(SECRET_RULE, Effect.BLOCK, f"its path is over {MAX_PATH} characters")
_BY_REACH = {
    Reach.PUBLIC: (HOST_RULES[0], "needs a host that nobody has allowed"),
    Reach.PRIVATE: (HOST_RULES[1], "needs a private address on this machine's network"),
    Reach.LOOPBACK: (HOST_RULES[2], "needs a service on this machine itself (loopback)"),
}


def finding_of(attempt: Attempt) -> Finding:
    if attempt.secrets:
        why = "uses a secret for more than reading"
        return Finding(SECRET_RULE, Effect.ASK, why, attempt.label)
    rule, why = _BY_REACH[attempt.reach]
    if attempt.address:
        why += f", as {attempt.host} leads to {attempt.address}"
    return Finding(rule, Effect.ASK, why, attempt.label)


def action_of(attempts: Sequence[Attempt], command: str) -> Action:
    """The attempts are of one command and one rule. `command` is how a card should show it."""
    first, findings = attempts[0], tuple(map(finding_of, attempts))
    # What lies behind this machine, and the operator's secrets, are not a user's to give.
    place = Place.SANDBOX if findings[0].rule == HOST_RULES[0] else Place.HOST
    return Action(
        Kind.CONNECT,
        first.origin.action.tool,
        subject(", ".join(finding.part for finding in findings)),
        place=place,
        detail=command,
        arguments={"hosts": [[attempt.host, attempt.port] for attempt in attempts]},
        findings=findings + (_LONG_PATH,) * (len(first.path) > MAX_PATH),
    )


def subject(part: str) -> str:
    return f"connect to {part}"


def is_localhost(host: str) -> bool:
    """Whether a canonical host is this name or one below it, which no name server may answer."""
    return host.split(".")[-1] == "localhost"


def stays_in_sandbox(host: str) -> bool:
    """Whether a command's connection to it ends in the namespace, and so is never judged."""
    address = as_address(host)
    return any(address in each for each in _OWN) if address else is_localhost(host)


def denied(action: Action, config: Config) -> tuple[Finding, ...]:
    entries, wanted = config.terminal.denied_hosts, action.arguments["hosts"]
    return (_DENIED,) * any(host_patterns.denying(entries, *each) for each in wanted)


def covers(given: str, needed: str) -> bool:
    """Whether a yes under one rule is enough for the same host under another."""
    if given in HOST_RULES and needed in HOST_RULES:
        return HOST_RULES.index(given) >= HOST_RULES.index(needed)
    return given == needed
