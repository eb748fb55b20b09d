"""Proposals for `command_allowlist` and `allowed_hosts`, from what people approved repeatedly."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from approvals.actions import Action, Effect, Finding, Kind, Place, Site
from approvals.classifier.hosts import HOST_RULES
from approvals.classifier.policy import Assessment, assess
from approvals.classifier.quorum import largest_quorum, quorum_of
from approvals.classifier.report import Report
from approvals.standing import saved
from approvals.standing.grants import covering
from approvals.standing.suggest_history import Approved
from core import audit, host_patterns
from core.config.schema import Config
from core.database import transaction
from core.home import Home
from core.redaction import mask
from core.visible import shortened

MAX_EXAMPLES = 3
MAX_EXAMPLE_CHARACTERS = 200

# `PROGRAM VERB *` is a narrow glob only where the verb says what the command does.
_WITH_VERBS = frozenset(
    "apt apt-get brew dnf docker docker-compose flatpak gh git helm kubectl launchctl "  # noqa: SIM905
    "loginctl podman snap supervisorctl systemctl".split()
)
_GROUPS = frozenset(
    "compose container context image network rollout stash system volume".split()  # noqa: SIM905
)
# With any arguments, these run any program, copy any file, or end or delete things.
_WIDE_VERBS = frozenset(
    "api apply build config cp create debug delete edit exec kill link "  # noqa: SIM905
    "prune purge remove rm run uninstall up".split()
)
_AS_ANOTHER_USER = frozenset({"sudo", "doas", "su", "pkexec", "run0"})
_VERB = re.compile(r"[a-z][a-z-]{0,23}")


@dataclass(frozen=True)
class Proposal:
    pattern: str
    kind: str  # `glob`, `class` or `host`.
    count: int
    rules: tuple[str, ...]
    examples: tuple[str, ...]  # With secrets masked.

    @property
    def setting(self) -> str:
        return saved.HOSTS if self.kind == "host" else "command_allowlist"


def propose(
    history: Iterable[Approved], site: Site, config: Config, *, min_count: int = 2, limit: int = 20
) -> list[Proposal]:
    """The most often approved first. The order is the same for the same history and config."""
    groups: dict[tuple[str, str], list[tuple[Assessment, int]]] = {}
    proposals = []
    for approved, count in Counter(history).most_common():
        if approved.kind is Kind.CONNECT:
            if _is_new_host(approved.command, config):
                proposals.append(Proposal(approved.command, "host", count, HOST_RULES[:1], ()))
            continue
        action = Action(Kind.COMMAND, "terminal", approved.command, place=approved.place)
        assessment = assess(action, site, config)
        if _eligible(assessment, approved, config):
            for key in _patterns(assessment, config):
                groups.setdefault(key, []).append((assessment, count))
    proposals += [
        Proposal(
            pattern,
            kind,
            sum(count for _, count in members),
            tuple(sorted({found.rule for each, _ in members for found in each.action.findings})),
            tuple(dict.fromkeys(_example(each, config) for each, _ in members[:MAX_EXAMPLES])),
        )
        for (pattern, kind), members in groups.items()
        if pattern not in config.command_allowlist
    ]
    proposals.sort(key=lambda each: (-each.count, each.pattern))
    return [each for each in proposals if each.count >= min_count][:limit]


def accept(home: Home, proposal: Proposal, *, by: str, now: float) -> None:
    """Add it to its list. Blocks. Raises `GatehouseError`."""
    from core.config.editing import add_to_list

    with transaction(home) as db:
        if proposal.kind == "host":  # As by Always: nobody said yes to a private address.
            public = Finding(HOST_RULES[0], Effect.ASK, "", proposal.pattern)
            saved.record_hosts(db, [public], by=by, now=now, approvers=1)
        audit.record(db, "grant", now=now, person=by, subject=proposal.pattern, outcome="added")
        add_to_list(home, proposal.setting, proposal.pattern)


def lifts_a_quorum(proposal: Proposal, config: Config) -> bool:
    """A glob may match commands of any rule, as `git push *` does a forced push."""
    if proposal.kind == "glob":
        return largest_quorum(config.approvals) > 1
    return quorum_of([proposal.pattern], config.approvals) > 1


def _is_new_host(target: str, config: Config) -> bool:
    try:
        host, port = host_patterns.one_host(target)
    except ValueError:  # The log has masked part of it.
        return False
    terminal = config.terminal
    return quorum_of(HOST_RULES[:1], config.approvals) == 1 and not (
        host_patterns.allowing(terminal.allowed_hosts, host, port)
        or host_patterns.denying(terminal.denied_hosts, host, port)
    )


def _eligible(assessment: Assessment, approved: Approved, config: Config) -> bool:
    findings, report = assessment.action.findings, assessment.report
    assert report
    if assessment.blocked or assessment.deny_rule or assessment.ask_rule:
        return False
    grave = any(each.destructive and not each.routine for each in findings)
    if grave or not (findings or approved.place is Place.HOST):
        return False
    programs = {form[0].rpartition("/")[2] for part in report.parts for form in part.forms if form}
    return not (programs & _AS_ANOTHER_USER or covering(None, assessment, None, config, 0))


def _patterns(assessment: Assessment, config: Config) -> set[tuple[str, str]]:
    assert assessment.report
    glob = _glob(assessment.report)
    if glob and mask(glob, config, always=True) == glob:
        return {(glob, "glob")}
    return {(finding.rule, "class") for finding in assessment.action.findings}


def _glob(report: Report) -> str:
    """`git push *` for one plain command, else nothing."""
    if len(report.parts) != 1 or report.runs_workspace_code:
        return ""
    (part,) = report.parts
    if not part.plain or len(part.forms) != 1 or not part.forms[0]:
        return ""
    program, *rest = part.forms[0]
    depth = 2 if program == "gh" or (rest and rest[0] in _GROUPS) else 1
    verbs = rest[:depth]
    if program not in _WITH_VERBS or len(verbs) < depth or _WIDE_VERBS.intersection(verbs):
        return ""
    if not all(map(_VERB.fullmatch, verbs)):
        return ""
    # `git push *` would not match a bare `git push`.
    return " ".join([program, *verbs, *["*"] * (len(rest) > depth)])


def _example(assessment: Assessment, config: Config) -> str:
    text = mask(assessment.action.text, config, always=True)
    return shortened(text, MAX_EXAMPLE_CHARACTERS)
