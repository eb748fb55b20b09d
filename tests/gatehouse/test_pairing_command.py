import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from core.database import reading, transaction
from core.home import Home
from core.people import Person
from gatehouse.commands.pairing import command
from pairing import codes
from pairing.errors import LockedOut, WrongCode
from tests.support import GATEHOUSE, as_user, clean_env, cli, need_root

STRANGER = Person("telegram", "42", "\x1b[2J\nStranger")
GATEWAY_UID, OTHER_UID = 54321, 54322


def run(*args):
    return CliRunner().invoke(command, args)


def ask(home):
    with transaction(home) as db:
        return codes.request(db, STRANGER, time.time())


def is_paired(home):
    with reading(home) as db:
        return codes.is_paired(db, STRANGER)


def test_the_id_in_the_list_pairs_the_first_owner(home):
    offer = ask(home)
    listing = run("list").stdout
    assert offer.code not in listing
    assert r"\x1b[2J\nStranger" in listing
    request_id = listing.splitlines()[2].split()[1]
    assert "They are the owner" in run("approve", "Telegram", request_id).stdout
    state = json.loads(run("list", "--json").stdout)
    assert (state["pending"], state["paired"][0]["owner"]) == ([], True)
    assert "Nobody inherits" in run("revoke", "telegram", "telegram:42").stdout
    assert not is_paired(home)
    assert "is not paired" in str(run("revoke", "telegram", "42").exception)


@pytest.mark.parametrize(
    ("line", "role"),
    [("TELEGRAM_ALLOWED_USERS=42", "owner"), ("GATEWAY_ALLOWED_USERS=1,*", "user")],
)
def test_revoke_says_when_something_else_still_admits_them(home, line, role):
    home.env.write_text(line)
    code = ask(home).code
    approved = run("approve", "telegram", code[:4], code[4:].lower()).stdout
    assert approved.endswith(f"Role: {role}.\n")
    assert "telegram:42 is still admitted (step" in run("revoke", "telegram", "42").stdout


def test_a_broken_config_does_not_stop_a_revoke(home):
    run("approve", "telegram", ask(home).code)
    home.config.write_text("gateway: [")
    result = run("revoke", "telegram", "42")
    assert (result.exit_code, "Could not check" in result.output) == (0, True)
    assert not is_paired(home)


def test_wrong_codes_add_up_across_runs(home):
    code = ask(home).code
    assert "platform comes first" in str(run("approve", code, "telegram").exception)
    for _ in range(5):
        assert isinstance(run("approve", "telegram", "AAAAAAAA").exception, WrongCode)
    assert isinstance(run("approve", "telegram", code).exception, LockedOut)
    assert "telegram is locked out" in run("list").stdout


def test_clear_pending_withdraws_codes(home):
    code = ask(home).code
    assert run("clear-pending", "slack").stdout == "Cleared 0 pending requests.\n"
    assert run("clear-pending").stdout == "Cleared 1 pending request.\n"
    assert "already withdrawn" in str(run("approve", "telegram", code).exception)


def test_corrupt_state_is_an_error_and_not_an_empty_list(home):
    home.database.write_bytes(b"not a database" * 100)
    result = cli(home, "pairing", "list")
    assert (result.returncode, result.stdout) == (78, "")
    assert "damaged" in result.stderr


def test_list_imports_nothing_heavy(home):
    imports = cli(home, "pairing", "list", PYTHONPROFILEIMPORTTIME="1").stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "pairing.codes" in names
    assert not names & {"asyncio", "structlog", "rich", "yaml", "aiohttp", "core.config.schema"}


def list_as(uid, home):
    arguments = [*as_user(uid), *GATEHOUSE, "pairing", "list"]
    return subprocess.run(arguments, env=clean_env(home), capture_output=True, text=True)


def test_what_root_approves_is_readable_by_the_gateways_user_alone():
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        home = Home(Path(folder, "home"))
        home.create()
        os.chown(home.path, GATEWAY_UID, GATEWAY_UID)
        code = ask(home).code
        with reading(home) as db:  # Held open, so that the side files are there to inspect.
            codes.paired(db)
            assert cli(home, "pairing", "approve", "telegram", code).returncode == 0
            files = [each.stat() for each in home.path.iterdir()]
            assert [(f.st_uid, f.st_mode & 0o777) for f in files] == [(GATEWAY_UID, 0o600)] * 3
            assert "telegram  42" in list_as(GATEWAY_UID, home).stdout
        refused = list_as(OTHER_UID, home)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert f"uid {GATEWAY_UID}" in refused.stderr
