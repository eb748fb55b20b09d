import csv
import hashlib
import io
import json
import time

import pytest
from click.testing import CliRunner

from core import audit
from core.database import transaction
from gatehouse.commands.audit import command
from tests.support import cli

HOSTILE = "\x1b]0;title\x07\x9b2J\u202e\nforged\r"


def run(*args):
    return CliRunner().invoke(command, args, catch_exceptions=False)


def log(home, text="ls", now=1e9, **more):
    with transaction(home) as db:
        audit.record(db, "gate", now=now, subject=text, **more)


@pytest.mark.parametrize("args", ["list", "list --json", "export", "export --format csv"])
def test_stored_escapes_never_reach_the_terminal(home, args):
    log(home, HOSTILE, person=HOSTILE, outcome=HOSTILE, rules=[HOSTILE], details={"a": HOSTILE})
    output = run(*args.split()).stdout_bytes.decode().replace("\r\n", "\n")
    assert "title" in output
    assert all(line.isprintable() for line in output.split("\n"))
    assert args != "list" or output.count("\n") == 2


def test_list_filters_and_pages(home):
    log(home, "old", person="t:1")
    log(home, "new", now=time.time(), person="t:2", rules=["rm"])

    def subjects(*args):
        return [entry["subject"] for entry in json.loads(run("list", "--json", *args).stdout)]

    assert subjects() == subjects("--before", "9" * 30) == ["old", "new"]
    assert subjects("--since", "2h") == subjects("--rule", "rm") == subjects("-n1") == ["new"]
    assert subjects("--until", "2002-01-01") == subjects("--before", "2") == ["old"]
    assert subjects("--person", "' OR 1=1 --") == []
    assert "write 2026-03-01" in run("list", "--since", "whenever").output


@pytest.mark.parametrize("text", ["=1+1", "+1", "-rf", "@x", " =1", "\t=1", "'a", "007", "1e5"])
def test_a_spreadsheet_reads_text_as_text(home, text):
    log(home, text, person='a,"b"\nc')
    (row,) = csv.DictReader(io.StringIO(run("export", "--format", "csv").stdout))
    assert (row["subject"], row["person"]) == (f"'{text}", 'a,"b"\nc')


def test_the_chain_can_be_checked_from_an_export_alone(home):
    log(home, "é🙂", rules=["a"], details={"n": float("nan"), "é": {1: 2}})
    log(home)
    previous = "0" * 64
    for line in run("export").stdout.splitlines():
        *plain, rules, details, digest = json.loads(line, parse_constant=pytest.fail).values()
        text = json.dumps([previous, *plain, json.dumps(rules), json.dumps(details)])
        assert hashlib.sha256(text.encode()).hexdigest() == digest
        previous = digest
    assert f"Head: 2:{previous}\n" in run("verify").stdout


def test_an_export_is_private_and_overwrites_nothing(home, tmp_path):
    log(home)
    target = tmp_path / "log.csv"
    run("export", "-o", str(target))
    assert target.stat().st_mode & 0o777 == 0o600
    again = cli(home, "audit", "export", "--format", "jsonl", "-o", str(target))
    assert (again.returncode, "File exists" in again.stderr) == (1, True)
    assert target.read_text().startswith('"id","at"')


def test_verify_with_a_kept_head_finds_a_deleted_log(home):
    log(home)
    head = run("verify").stdout.split("Head: ")[1].split()[0]
    assert run("verify", "--head", head).exit_code == 0
    assert run("verify", "--head", head[:-1]).exit_code == 2
    home.database.unlink()
    result = cli(home, "audit", "verify", "--head", head)
    assert (result.returncode, "has been altered" in result.stderr) == (1, True)


@pytest.mark.parametrize(("event", "outcome"), [("vote", "once"), ("decision", "denied")])
def test_an_answer_is_listed_with_who_gave_it(home, event, outcome):
    with transaction(home) as db:
        about = {"subject": "deploy", "person": "t:1", "details": {"by": "Ana (t:2)"}}
        audit.record(db, event, now=1e9, outcome=outcome, **about)
    assert "deploy  (by Ana (t:2))" in run("list").stdout
