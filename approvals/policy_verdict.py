"""The verdict on a command from its findings and the settings: no person, model or scanner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from approvals.actions import Action, Effect, Kind, Site
from approvals.classifier.policy import Assessment, assess
from approvals.standing.grants import covering, uncovered
from core.config.schema import Config
from core.database import Db

_MODES = {
    "smart": "a model may allow or deny it first; otherwise a person is asked",
    "manual": "a person is asked",
    "off": "it runs unasked",
}


@dataclass(frozen=True)
class Verdict:
    effect: Effect
    rules: list[str]
    decided_by: str
    assessment: Assessment
    notes: tuple[tuple[str, str], ...]  # What the rest of the gate would make of it.


def verdict(db: Db | None, command: str, site: Site, config: Config, now: float) -> Verdict:
    """Whether it needs the host does not change the verdict; `notes` say what that would take."""
    assessment = assess(Action(Kind.COMMAND, "terminal", command, site.directory), site, config)
    rules = list(dict.fromkeys(finding.rule for finding in assessment.action.findings))
    if blocked := assessment.blocked:
        return Verdict(Effect.BLOCK, rules, _rule(blocked.rule, config), assessment, ())
    for name, effect, glob in (
        ("approvals.deny", Effect.BLOCK, assessment.deny_rule),
        ("approvals.ask", Effect.ASK, assessment.ask_rule),
    ):
        if glob:
            why = f"{name} {glob!r} ({_source(name, config)}), in every mode"
            return Verdict(effect, [f"{name}: {glob}", *rules], why, assessment, ())

    by_findings = replace(assessment, host_reason="")
    if not rules:
        effect, why = Effect.ALLOW, "no rule matches"
    elif cover := covering(db, by_findings, None, config, now):
        effect, why = Effect.ALLOW, cover.reason
    else:
        effect, why = Effect.ASK, _not_covered(db, by_findings, config, now)
    notes = tuple(_notes(db, assessment, effect is Effect.ASK, site, config, now))
    return Verdict(effect, rules, why, assessment, notes)


def _not_covered(db: Db | None, assessment: Assessment, config: Config, now: float) -> str:
    if not config.command_allowlist:
        return "the rules below, since command_allowlist is empty"
    findings = uncovered(db, assessment, config, now)
    left = ", ".join(dict.fromkeys(repr(each.rule) for each in findings))
    return f"command_allowlist ({_source('command_allowlist', config)}) does not cover {left}"


def _notes(
    db: Db | None, assessment: Assessment, asks: bool, site: Site, config: Config, now: float
) -> Iterator[tuple[str, str]]:
    if assessment.host_reason and not asks:
        if cover := covering(db, assessment, None, config, now):
            yield "Host", f"covered by {cover.reason}"
        elif assessment.host_query:
            yield "Host", "a read-only query, which an owner runs unasked"
        else:
            asks = True
            yield "Host", "leaving the sandbox needs approval"
    if not asks:
        return
    mode = config.approvals.mode
    meaning = _MODES[mode]
    if site.isolated:
        meaning = f"it runs unasked, since the backend ({site.backend}) is isolated"
    elif mode == "smart" and assessment.host_reason:
        meaning = "a model may deny it first; only a person can allow it"
    yield "Mode", f"approvals.mode is {mode} ({_source('approvals.mode', config)}): {meaning}"
    if config.approvals.yolo:
        yield "YOLO", f"on ({_source('approvals.yolo', config)}): an owner runs it unasked"


def _rule(key: str, config: Config) -> str:
    if any(key in rule.values() for rule in config.approvals.rules):
        return f"approvals.rules {key!r} ({_source('approvals.rules', config)}), in every mode"
    return f"the built-in rule {key!r}, which no setting lifts"


def _source(key: str, config: Config) -> str:
    return config.sources.get(key, "the default")
