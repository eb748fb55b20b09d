"""A short chaos run, and proof that each of its checks can fail."""

import subprocess
import sys

import pytest

from tests.support import ROOT, clean_env

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def chaos(home, *options):
    command = [sys.executable, "-m", "bench.chaos", "--conversations=60", *options]
    env = clean_env(home, TMPDIR=str(home.path.parent))
    return subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)


def test_nothing_is_lost_or_run_twice_under_faults(home):
    result = chaos(home, "--kills=10", "--messages=500")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("sabotage", "complaint"),
    [("skip_the_card", "ran without approval"), ("break_the_chain", "chain does not verify")],
)
def test_a_broken_safeguard_is_caught(home, sabotage, complaint):
    result = chaos(home, "--kills=0", "--messages=200", f"--sabotage={sabotage}")
    assert result.returncode == 1 and complaint in result.stdout, result.stdout + result.stderr
