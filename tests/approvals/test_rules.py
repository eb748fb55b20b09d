"""Rules agree with their own examples. Commands here are classified, never run."""

from pathlib import Path

import pytest
import yaml

from approvals.actions import Effect, Site
from approvals.classifier.classify import classify
from approvals.classifier.rules import BUILT_IN, RULE_KEYS, SAME_RULE, operator_rules
from core.errors import ConfigError

SITE = Site("/home/ana/work", "/home/ana", writable=("/home/ana/work", "/tmp"))
DEPLOY = {
    "key": "production deploy",
    "why": "changes the live site",
    "program": "shipit",
    "subcommand": ["deploy prod*", "rollback"],
    "unless_flag": "--dry-run",
    "catches": ["shipit deploy production", "sudo /opt/shipit -v rollback"],
    "spares": ["shipit deploy staging", "shipit rollback --dry-run", "echo shipit rollback"],
}


@pytest.mark.parametrize("rule", BUILT_IN, ids=lambda rule: rule.key)
def test_a_rule_catches_and_spares_its_examples(rule):
    assert rule.catches and rule.spares
    for line in rule.catches + rule.spares:
        found = [(each.rule, each.effect) for each in classify(line, SITE).findings]
        assert ((rule.key, rule.effect) in found) == (line in rule.catches), line


def test_every_old_key_leads_to_a_rule():
    assert set(SAME_RULE.values()) <= RULE_KEYS
    assert not RULE_KEYS & SAME_RULE.keys()


def test_an_operators_rule_sees_through_payloads():
    rules = operator_rules([DEPLOY | {"effect": "block"}])
    (finding,) = classify("ssh box 'cd /srv && shipit rollback'", SITE, rules).findings
    assert (finding.rule, finding.effect) == ("production deploy", Effect.BLOCK)
    assert (finding.why, finding.part) == ("changes the live site", "shipit rollback")


@pytest.mark.parametrize("start", ["bash ", "sh -e ./", "source ", "python3 -u bin/"])
def test_an_operators_rule_knows_its_script_behind_an_interpreter(start):
    rules = operator_rules([DEPLOY])
    assert classify(f"{start}shipit rollback", SITE, rules).findings
    assert not classify(f"{start}shipit deploy staging", SITE, rules).findings


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"programs": "x"}, "did you mean 'program'"),
        ({"effect": "allow"}, "ask or block"),
        ({"why": ""}, "`why`"),
        ({"catches": []}, "`catches`"),
        ({"catches": ["shipit status"]}, "misses 'shipit status'"),
        ({"spares": ["shipit rollback"]}, "catches 'shipit rollback'"),
        ({"catches": ["shipit 'rollback"]}, "can't be read"),
        ({"any_flag": ["force"]}, "not a flag"),
        ({"any_flag": [-9]}, "in quotes"),
        ({"subcommand": "a,,b"}, "empty choice"),
        ({"key": "recursive delete"}, "built-in"),
    ],
)
def test_a_bad_rule_is_refused_with_its_name_and_the_fix(change, advice):
    entry = DEPLOY | change
    with pytest.raises(ConfigError) as caught:
        operator_rules([entry])
    assert entry["key"] in str(caught.value) and advice in str(caught.value)


def test_the_rule_in_the_manual_loads():
    page = (Path(__file__).parents[2] / "docs" / "rules.md").read_text("utf-8")
    example = yaml.safe_load(page.split("```yaml")[1].split("```")[0])
    rules = operator_rules(example["approvals"]["rules"])
    assert classify("shipit deploy prod-eu", SITE, rules).findings[0].rule == "production deploy"
