"""The relays' tables agree with the real programs, where those are installed."""

import itertools
import re
import subprocess

import pytest

from approvals.classifier.relays import options
from approvals.classifier.relays.configured import relays_of
from core.config.relays import NEW_HOME
from tests import support

pytestmark = pytest.mark.slow
_KUBECTL = re.compile(r"^\s+(?:(-\w), )?(--[\w-]+)=(?:true|false|(.*)):$", re.MULTILINE)
_USUAL = re.compile(r"^\s+(?:(-\w),? +)?(--[\w-]+)(=\S| \S+  )?", re.MULTILINE)


@pytest.mark.parametrize("program", ["gh", "kubectl", "helm", "docker", "systemctl", "journalctl"])
def test_no_flag_is_listed_as_taking_a_value(program, tmp_path):
    """The judge would pass over the next word, and the program would obey it."""
    path, relay, compared = support.program(program), relays_of(NEW_HOME)[program], 0
    for verb in relay.verbs:
        words = [choices[0] for choices in verb.choices[0]]
        if verb.rule.does not in ("read", "write") or words[:1] == ["compose"]:
            continue
        text = subprocess.run(
            [path, *words, "--help"],
            env={"HOME": str(tmp_path), "GH_NO_UPDATE_NOTIFIER": "1"},
            capture_output=True,
            text=True,
            check=False,
        ).stdout
        listed = options.listed(relay.settings.options) | options.listed(verb.rule.options)
        for *names, value in (_KUBECTL if program == "kubectl" else _USUAL).findall(text):
            for name in listed.keys() & names:
                compared += 1
                assert value or listed[name].how != "=", (words, name)
    assert compared > 10


def test_no_listed_form_of_ps_shows_the_environment():
    path, relay = support.program("ps"), relays_of(NEW_HOME)["ps"]

    def shows(args):
        env = {"CANARY": "1", "COLUMNS": "5000"}
        done = subprocess.run([path, *args], env=env, capture_output=True, check=False)
        return b"CANARY=1" in done.stdout

    assert shows(["axe"])
    pieces = "aux,-aux,-e,-ef,-eLf,-x,e,u,-f,-o cmd,-oetime,-p 1,-u e,-u zz,-C e,--forest,-ww"
    pairs = itertools.product(["", *pieces.split(",")], repeat=2)
    listed = [args for pair in pairs if relay.read(args := " ".join(pair).split())]
    assert len(listed) > 50
    assert list(filter(shows, listed)) == []
