"""A short chaos run, and proof that each of its checks can fail."""

import subprocess
import sys

import pytest

from tests.support import ROOT, clean_env

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

KILL = "--plans run --kills 1 --moments running"
#: Each sabotage, the check that must catch it, and a round that is likely to meet it.
SABOTAGE = [
    ("forget_the_inbox", "unanswered and unreported", f"{KILL} --patience 3"),
    ("forget_repeats", "given to the model twice", f"{KILL} --faults repeat"),
    ("send_twice", "repeated though not in flight", "--plans talk"),
    ("skip_the_card", "ran without approval", "--plans ask"),
    ("open_the_network", "left without approval", "--plans connect"),
    ("relay_after_a_no", "left without approval", "--plans relay --answers deny"),
    ("forget_claims", "ran twice", KILL),
    ("skip_the_checkpoint", "files lost", "--plans undo"),
    ("forget_open_runs", "not closed once in the audit log", KILL),
    ("keep_ended_jobs", "work left unfinished", "--plans background --patience 3"),
    ("break_the_chain", "the audit chain does not verify", "--plans run"),
]


def chaos(home, *options):
    command = [sys.executable, "-m", "bench.chaos", *options]
    env = clean_env(home, TMPDIR=str(home.path.parent))
    return subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)


def test_nothing_is_lost_or_run_twice_under_faults(home):
    result = chaos(home, "--rounds=1", "--kills=12")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(("sabotage", "check", "options"), SABOTAGE, ids=[s[0] for s in SABOTAGE])
def test_a_broken_safeguard_is_caught(home, sabotage, check, options):
    calm = "--people=2", "--kills=0", "--faults=none"
    result = chaos(home, *calm, *options.split(), f"--sabotage={sabotage}")
    assert result.returncode == 1, result.stdout + result.stderr
    assert f"FAILED: {check}" in result.stdout, result.stdout + result.stderr
