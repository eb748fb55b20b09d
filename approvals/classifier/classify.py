"""Reads a shell command and says what is in it. Nothing is run, and no file is opened."""

from collections.abc import Mapping, Sequence

from approvals.actions import Effect, Finding, Site
from approvals.classifier import placement, scopes
from approvals.classifier.contained import contained
from approvals.classifier.host_queries import is_host_query
from approvals.classifier.host_tasks import host_task
from approvals.classifier.relays.line import Line
from approvals.classifier.relays.relay import Relay
from approvals.classifier.report import Part, Report
from approvals.classifier.rules import Rule, findings_for, text
from approvals.classifier.rules.execution import spans_parts
from approvals.classifier.shell.syntax import MAX_LENGTH, Malformed, TooComplex
from approvals.classifier.shell.walk import Step, Walk
from approvals.classifier.zones import zones_for


def classify(
    command: str, site: Site, extra: Sequence[Rule] = (), relays: Mapping[str, Relay] | None = None
) -> Report:
    """Never raises: a command that can't be checked is blocked."""
    try:
        return read(command, site, extra, relays)
    except TooComplex as error:
        refusal = text.too_complex(str(error), command)
    except Exception as error:  # A fault here must stop the command, not the gateway.
        refusal = text.too_complex(f"reading it failed with {type(error).__name__}", command)
    return Report(command, (), (refusal,), runs_workspace_code=True)


def read(
    command: str, site: Site, extra: Sequence[Rule] = (), relays: Mapping[str, Relay] | None = None
) -> Report:
    """As `classify`, but lets TooComplex and any fault through."""
    if len(command) > MAX_LENGTH:
        raise TooComplex(f"it is longer than {MAX_LENGTH} characters")
    zones = zones_for(site)
    walk = Walk(zones, site.directory)
    whole = list(text.hidden_characters(command))
    try:
        if "\0" in command:
            raise Malformed("it holds a NUL character")
        walk.script(command)
    except Malformed as error:
        whole.append(text.malformed(str(error), command))
    whole += map(text.unreadable, walk.unreadable)
    if walk.gave_up:
        whole.append(text.too_many_ways(command))
    parts, by_step = [], []
    findings = list(whole)
    flagged = []
    for step in walk.steps:
        found = []
        for call in step.calls:
            own = [scopes.scoped(each, call, step) for each in findings_for(call, step.text, extra)]
            flagged.append((call, own))
            found += own
        parts.append(_part(step, _distinct(found)))
        by_step.append(found)
        findings += found
    calls = [call for step in walk.steps for call in step.calls if not call.context.remote]
    line = Line(calls, relays or {}, site.pushes_nearby)
    reason = placement.needs_host(calls, zones, site.pushes_nearby, line.is_relayed)
    return Report(
        command,
        tuple(parts),
        _distinct(findings),
        needs_host=reason if site.has_host else "",
        host_query=not findings and is_host_query(command, walk.steps),
        runs_workspace_code=bool(whole) or any(map(placement.runs_workspace_code, calls)),
        relayed=line.foretold(walk.steps, by_step),
        contained=contained(command, flagged, zones),
        task=host_task(walk.steps, site) if reason and not findings else "",
    )


def _part(step: Step, findings: tuple[Finding, ...]) -> Part:
    own = findings and tuple(each for each in findings if not spans_parts(each.rule))
    if step.plain and len(step.calls) == 1 and step.words:
        return Part((tuple(step.words),), step.text, own)
    spellings = (step.words, *(call.words for call in step.calls))
    forms = dict.fromkeys(tuple(map(str, words)) for words in spellings if words)
    sets_variables = any(call.context.assignments for call in step.calls[1:])
    return Part(tuple(forms), step.text, own, step.plain, sets_variables)


def _distinct(findings: list[Finding]) -> tuple[Finding, ...]:
    """Without repeats, and with blocks first."""
    if not findings:
        return ()
    return tuple(sorted(dict.fromkeys(findings), key=lambda each: each.effect is not Effect.BLOCK))
