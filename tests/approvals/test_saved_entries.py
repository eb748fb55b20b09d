"""What Always saves means the same with and without state.db, also after an upgrade."""

import json
import time
from contextlib import closing

import pytest

from approvals.standing import grants, saved
from core.config import editing
from core.config.approvals import SavedEntry
from core.config.source import load
from core.database import connect, transaction
from core.errors import ConfigError
from core.people import Person
from pairing import codes
from tests.harness import make_world
from tests.policy_support import SITE, assessed
from tests.support import cli, until

GLOB = "rm -rf build/*"
OLD_FILE = f"""\
# top
command_allowlist:  # the list
  # mine
  - 'git reset *'  # by hand
  - '{GLOB}'  # saved on Monday
  # between
  - rm -rf gone/*
  - systemctl restart ngin*

# below
approvals:
  mode: manual
"""
#: Each with whether it is to run on the host, and whether it is covered.
PROBES = [
    (GLOB, False, True),
    (GLOB, True, False),
    ("rm -rf build/x src", False, False),
    ("rm -rf build/x src", True, False),
    ("git reset --hard", True, True),
    ("rm -rf gone/*", False, False),
    ("rm -rf gone/x", True, False),
    ("systemctl restart ngin*", True, True),
    ("systemctl restart nginx", True, False),
]


def save_as_text(db, command, state="always", **where):
    """The row that the first release wrote."""
    action = assessed(command, **where).action
    directory = action.directory if action.place == "host" else ""
    db.execute(
        "REPLACE INTO allowlist_entries VALUES (?,?,?, 'command', ?,?, 'telegram:7',5,6,NULL,1)",
        (command, state, action.place, directory, json.dumps(action.rules)),
    )


@pytest.fixture
def db(home):
    home.config.write_text(OLD_FILE)
    with closing(connect(home)) as db:
        save_as_text(db, GLOB)
        save_as_text(db, "rm -rf gone/*", "revoked")
        save_as_text(db, "systemctl restart ngin*")
        yield db


def access(db, home):
    config = load(home)
    return [
        (command, host, bool(grants.covering(db, assessed(command, host=host), None, config, 9)))
        for command, host, _ in PROBES
    ]


def test_old_entries_are_spelt_out_with_no_change_to_access_ids_or_comments(db, home):
    before = [each for each in grants.listing(db, load(home), 9) if each.scope != "revoked"]
    assert access(db, home) == PROBES != access(None, home)
    saved.tidy(home, load(home), 9)
    assert access(db, home) == access(None, home) == PROBES
    assert grants.listing(db, load(home), 9) == before
    lines = [" ".join(line.split()) for line in home.config.read_text().splitlines()]
    assert lines == [
        "# top",
        "command_allowlist: # the list",
        "# mine",
        "- 'git reset *' # by hand",
        f"- {{literal: '{GLOB}', place: sandbox, rules: ['recursive delete']}} # saved on Monday",
        "# between",
        f"- {{literal: 'systemctl restart ngin*', place: host, directory: '{SITE.directory}',"
        " rules: ['stop/restart system service']}",
        "",
        "# below",
        "approvals:",
        "mode: manual",
    ]
    once = home.config.read_text()
    saved.tidy(home, load(home), 9)
    assert home.config.read_text() == once


def test_later_edits_keep_the_comments_around_saved_entries(db, home):
    saved.tidy(home, load(home), 9)
    editing.add_to_list(home, "command_allowlist", SavedEntry("a", "host", approvers=2))
    for entry in load(home).command_allowlist[2:]:
        editing.remove_from_list(home, "command_allowlist", entry)
    text = home.config.read_text()
    comments = [line.partition("#")[2].strip() for line in text.splitlines() if "#" in line]
    assert comments == ["top", "the list", "mine", "by hand", "saved on Monday", "between", "below"]


@pytest.mark.parametrize("step", ["core.config.editing.write_atomically", "transaction"])
def test_a_conversion_cut_short_changes_no_access_and_is_finished_later(db, home, step):
    def crash(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step if "." in step else f"approvals.standing.saved.{step}", crash)
        saved.tidy(home, load(home), 9)
    assert access(db, home) == PROBES
    saved.tidy(home, load(home), 9)
    assert access(None, home) == PROBES


def test_an_old_copy_of_the_file_is_still_read_as_literal(db, home):
    saved.tidy(home, load(home), 9)
    home.config.write_text(OLD_FILE)
    assert access(db, home) == PROBES


def test_an_old_entry_holds_under_the_quorum_that_it_held_under(db, home):
    home.config.write_text(OLD_FILE + "  quorum: 2\n")
    saved.tidy(home, load(home), 9)
    assert access(None, home) == PROBES


def test_revoking_by_an_id_from_before_the_conversion_removes_the_entry(db, home):
    stale = load(home)
    saved.tidy(home, stale, 9)
    grants.withdraw(home, stale, saved.entry_id(GLOB), by="cli", now=9)
    assert GLOB not in home.config.read_text()


def test_an_always_that_an_older_release_recorded_is_saved_as_literal(db, home):
    assert saved.recorded(db, GLOB, load(home)) == grants.always_entry(assessed(GLOB).action)


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ("{literal: 'rm *'}", "`place`"),
        ("{literal: 'rm *', place: anywhere}", "anywhere"),
        ("{literal: 'rm *', place: host, dir: /a}", "`dir`"),
        ("{literal: [rm], place: host}", "literal"),
        ("{literal: '', place: host}", "literal"),
        ("{literal: 'rm *', place: host, approvers: 0}", "approvers"),
    ],
)
def test_a_faulty_entry_is_named_grants_nothing_and_is_never_overwritten(home, entry, fault):
    home.config.write_text(f"command_allowlist:\n  - ls\n  - {entry}\n")
    config = load(home)
    (warning,) = config.warnings
    assert config.command_allowlist == ()
    assert warning.startswith("config.yaml:3") and fault in warning
    with pytest.raises(ConfigError, match=fault):
        editing.add_to_list(home, "command_allowlist", "a")


def test_revoking_a_pairing_from_a_shell_ends_what_that_person_gave(db, home):
    with transaction(home) as writing:
        now = time.time()
        offer = codes.request(writing, Person("telegram", "7"), now)
        codes.approve(writing, "telegram", offer.code, by="terminal:cli", now=now)
    assert cli(home, "pairing", "revoke", "telegram", "7").returncode == 0
    assert [command for command, _, covered in access(db, home) if covered] == ["git reset --hard"]


@pytest.mark.parametrize("release", ["this", "older"])
async def test_always_is_no_glob_when_the_file_is_used_without_the_database(home, release):
    async with make_world(home, "telegram") as world:
        (world.workspace / "src").mkdir()
        if release == "older":
            world.configure(command_allowlist=[GLOB])
            with transaction(home) as db:
                save_as_text(db, GLOB)
        await world.start()
        if release == "this":
            await world.chat.say(world.owner, f"run: {GLOB}")
            await world.chat.press(world.owner, await world.card(world.owner, GLOB), "always")
            await world.chat.sees(world.owner, "exit 0")
        await until(lambda: "literal" in home.config.read_text())
        await world.idle()
        await world.stop()
        for path in home.path.glob("state.db*"):
            path.unlink()

        await world.start()
        await world.chat.say(world.user, f"run: {GLOB}")
        await world.chat.sees(world.user, "exit 0")
        await world.chat.say(world.owner, "run: rm -rf build/x src")
        await world.card(world.owner, "rm -rf build/x src")
        assert (world.workspace / "src").exists()
