"""What the rules and the operator's settings say about one action. Nothing here does any I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from msgspec import structs

from approvals.actions import Action, Effect, Finding, Kind, Network, Place, Site
from approvals.classifier import globs, hosts, quorum
from approvals.classifier.classify import classify
from approvals.classifier.relays import calls
from approvals.classifier.relays.configured import relays_of
from approvals.classifier.relays.judge import Does, judge
from approvals.classifier.relays.line import GUESSED
from approvals.classifier.relays.relay import Relay
from approvals.classifier.report import Report
from approvals.classifier.rules import Rule, machines, operator_rules
from core.config.relays import RelaySettings
from core.config.schema import Config

_ASKED_FOR_HOST = "it was asked to run outside the sandbox"
_NO_SANDBOX = "the sandbox has stopped working"


@dataclass(frozen=True)
class Assessment:
    action: Action  # With its final place and all its findings.
    report: Report | None = None
    deny_rule: str = ""  # The glob of `approvals.deny` that matched.
    ask_rule: str = ""
    matched: str = ""  # The text that the deciding glob matched.
    host_reason: str = ""  # Why it leaves a sandbox that exists.
    relayed: tuple["Assessment", ...] = ()  # Of a line: the relayed calls that its text foretells.

    @property
    def blocked(self) -> Finding | None:
        return next((each for each in self.action.findings if each.effect is Effect.BLOCK), None)

    @property
    def host_query(self) -> bool:
        """Whether it leaves the sandbox only for listed read-only queries."""
        unflagged = self.host_reason not in ("", _NO_SANDBOX) and not self.action.findings
        return unflagged and self.report is not None and self.report.host_query

    @property
    def deletes(self) -> tuple[str, ...] | None:
        """If it may be contained work, the paths that must be scratch for it to be so."""
        if not self.report or self.action.place is not Place.SANDBOX:
            return None
        contained = self.report.contained
        return contained.deletes if contained.findings.issuperset(self.action.findings) else None

    def with_findings(self, more: Iterable[Finding]) -> "Assessment":
        findings = _distinct((*self.action.findings, *more))
        return replace(self, action=structs.replace(self.action, findings=findings))


def assess(action: Action, site: Site, config: Config) -> Assessment:
    """Raises `ConfigError` only for a config that `check` would have refused."""
    if action.kind is Kind.CONNECT:  # It has lists of its own, in place of the globs.
        return Assessment(action).with_findings(hosts.denied(action, config))
    if calls.is_relayed(action):
        return _assess_relayed(action, site, config)
    action = _with_network(action, site)
    report, findings = None, action.findings
    if action.kind is Kind.COMMAND:
        if action.directory.startswith("/") and action.directory != site.directory:
            site = replace(site, directory=action.directory)
        if action.arguments.get("pushes_nearby"):
            site = replace(site, pushes_nearby=True)
        report = classify(action.text, site, _own_rules(config), _working(action, site, config))
        if report.needs_host and report.relayed:  # No shim stands on the host.
            report = classify(action.text, site, _own_rules(config))
        findings += report.findings

    host_reason = ""
    if site.place is Place.SANDBOX and site.has_host:
        host_reason = report.needs_host if report else ""
        if action.place is Place.HOST:
            host_reason = host_reason or action.arguments.get("leaves_because") or _ASKED_FOR_HOST
        if site.fault and (host_reason or action.kind in (Kind.COMMAND, Kind.CODE)):
            host_reason = _NO_SANDBOX
    place = Place.HOST if host_reason else site.place
    task = report.task if report else ""
    action = structs.replace(action, place=place, findings=_distinct(findings), task=task)

    if action.kind is Kind.CONFIRM:
        return Assessment(action)
    deny, denied_text = globs.prepared(config.approvals.deny).match(action.text, report)
    ask, asked_text = globs.prepared(config.approvals.ask).match(action.text, report)
    seen = Assessment(action, report, deny, ask, denied_text or asked_text, host_reason)
    return _with_relayed_calls(seen, report, site, config) if report and report.relayed else seen


def _working(action: Action, site: Site, config: Config) -> dict[str, Relay]:
    """The relays whose shims this command would meet."""
    if site.fault or Place.HOST in (site.place, action.place) or not site.relays:
        return {}
    relays = relays_of(config.terminal.relays)
    return {name: relays[name] for name in site.relays if name in relays}


def _with_relayed_calls(seen: Assessment, report: Report, site: Site, config: Config) -> Assessment:
    """What a call's own card will ask, the line's does not. Whatever blocks still does so now."""
    relayed = []
    later: set[Finding] = set()
    asked_later = set()
    for call in report.relayed:
        directory = call.directory if call.directory.startswith("/") else site.directory
        action = calls.action_of(call.words, directory, GUESSED)
        relayed.append(own := _assess_relayed(action, site, config))
        later.update(
            each for each in call.findings if each.rule in (*own.action.rules, *machines.KEYS)
        )
        # A push arrives in other words, which the glob may miss.
        if own.ask_rule == seen.ask_rule != "" and call.sure and call.words[0] != "git":
            asked_later.add(call.words)

    def left(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        return tuple(each for each in findings if each not in later)

    parts = tuple(structs.replace(part, findings=left(part.findings)) for part in report.parts)
    report = structs.replace(report, parts=parts, findings=left(report.findings))
    action = structs.replace(seen.action, findings=left(seen.action.findings))
    if asked_later and not seen.deny_rule:
        others = tuple(p for p in parts if not p.plain or asked_later.isdisjoint(p.forms))
        rest = structs.replace(report, parts=others)
        ask, matched = globs.prepared(config.approvals.ask).match("", rest)
        seen = replace(seen, ask_rule=ask, matched=matched)
    return replace(seen, action=action, report=report, relayed=tuple(relayed))


def _assess_relayed(action: Action, site: Site, config: Config) -> Assessment:
    """Every rule and glob sees the real arguments, as if they had been a command of their own."""
    program, *args = action.arguments["relay"]
    site = replace(site, directory=action.directory or site.directory, relays=())
    relay = relays_of(config.terminal.relays).get(program)
    relay = relay or Relay(RelaySettings(program=program), built_in=False)  # It was just removed.
    judged = judge(relay, args, site, action.arguments["known"])
    report = _without_guesses(classify(action.text, site, _own_rules(config)))
    own = tuple(filter(None, [judged.finding(action.text)]))
    # In its part too, where an allowlist entry for the command covers it.
    parts = [structs.replace(each, findings=each.findings + own) for each in report.parts[:1]]
    report = structs.replace(
        report, parts=(*parts, *report.parts[1:]), host_query=judged.does is Does.READ
    )
    findings = _distinct((*action.findings, *report.findings, *own))
    task = "" if any(each.destructive for each in findings) else judged.task
    arguments = {**action.arguments, "task": task}
    action = structs.replace(action, place=Place.HOST, findings=findings, arguments=arguments)
    deny, denied_text = globs.prepared(config.approvals.deny).match(action.text, report)
    ask, asked_text = globs.prepared(config.approvals.ask).match(action.text, report)
    reason = f"{program} is relayed, with access that the sandbox lacks"
    return Assessment(action, report, deny, ask, denied_text or asked_text, reason)


def _without_guesses(report: Report) -> Report:
    """A relay knows its program's verbs, so the rules for unknown tools have nothing to add."""

    def left(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
        return tuple(each for each in findings if each.rule not in machines.KEYS)

    parts = tuple(structs.replace(part, findings=left(part.findings)) for part in report.parts)
    return structs.replace(report, parts=parts, findings=left(report.findings))


def check(config: Config) -> None:
    """Raise `ConfigError` if one of the operator's rules, relays or quorums is faulty."""
    relays_of(config.terminal.relays)
    _own_rules(config)
    quorum.check(config)


def _with_network(action: Action, site: Site) -> Action:
    """A backend opens the network for `arguments["network"]`, so that never lacks its finding."""
    arguments, findings = dict(action.arguments), action.findings
    if action.kind in (Kind.COMMAND, Kind.CODE):
        wanted = arguments.pop("network", False) or site.place is Place.HOST
        if wanted and site.network is Network.CARD:
            arguments["network"], findings = True, (*findings, hosts.WHOLE_NETWORK)
    return structs.replace(action, arguments=arguments, findings=findings)


def _distinct(findings: tuple[Finding, ...]) -> tuple[Finding, ...]:
    return tuple(dict.fromkeys(each for each in findings if each.effect is not Effect.ALLOW))


# Rules are dictionaries, which no cache can hash, so the last set is remembered by identity.
_last_rules: tuple[object, tuple[Rule, ...]] = ((), ())


def _own_rules(config: Config) -> tuple[Rule, ...]:
    global _last_rules
    entries, rules = _last_rules
    if entries is not config.approvals.rules:
        rules = operator_rules(config.approvals.rules)
        _last_rules = config.approvals.rules, rules
    return rules
