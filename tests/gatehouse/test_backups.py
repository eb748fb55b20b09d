import io
import os
import shutil
import tarfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from adapters.console import transcript
from core import audit
from core.database import connect, reading, transaction
from core.errors import GatehouseError
from core.events import Message
from core.home import Home
from core.people import Chat, Person
from core.replies import Reply
from gatehouse import backups
from gatehouse.restoring import restore
from gateway.runtime import lock
from gateway.services.approval_api import sql as clients
from gateway.services.approval_api.shapes import Asked
from gateway.services.console import links
from gateway.services.cron import jobs
from gateway.services.cron.schedule import Schedule
from gateway.services.runs import sql as runs
from tests.harness import PLATFORMS, make_world
from tests.support import cli, need_root, until


def contents(home):
    files = (path for path in home.path.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in files}


@pytest.fixture
def used(home):
    home.config.write_text("timezone: UTC\n")
    connect(home).close()
    return home


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_what_was_open_at_the_backup_is_never_run_again(home, platform):
    async with make_world(home, platform) as world:
        chat = world.chat
        await world.start()
        job, card = await world.ask()
        archive = backups.create(home).path
        await chat.press(world.owner, card, "once")
        await chat.sees(world.owner, "exit 0")
        await chat.say(world.owner, "run: echo x >> later")
        await until((world.workspace / "later").exists)
        await world.idle()
        await chat.say(world.owner, "last")
        await chat.sees(world.owner, "echo: last")
        await world.idle()
        await world.stop()

        restore(home, archive, list)
        await world.start()
        await chat.say(world.owner, "/approve")
        await chat.say(world.owner, "afterwards")
        await chat.sees(world.owner, "echo: afterwards")
        assert job.runs == 1
        assert (world.workspace / "later").read_text() == "x\n"
        assert world.query("SELECT state FROM requests") == [("cancelled",)]
        assert (await world.cli("audit", "verify")).returncode == 0


def test_jobs_that_may_have_run_since_the_backup_do_not_catch_up(used):
    then = time.time() - 7200
    with transaction(used) as db:
        once = jobs.add(db, jobs.Job(prompt="a", schedule=Schedule("once", at=then + 60)), then)
        hourly = jobs.Job(prompt="b", schedule=Schedule("interval", at=then, seconds=3000))
        jobs.add(db, hourly, then)
        runs.add(db, jobs.KIND, hourly.id, "", then)
    restore(used, backups.create(used).path, list)
    with reading(used) as db:
        assert jobs.get(db, once.id).state == "paused"
        assert jobs.get(db, hourly.id).due == then + 9000
        assert runs.heads(db) == []


def test_a_clients_request_and_the_consoles_message_and_link_end_with_a_restore(used):
    now, states = time.time(), ("pending", "allowed", "approved", "denied")
    chat, person = Chat("console", "local"), Person("console", "local")
    said = Message(key="1", chat=chat, sender=person, sent_at=now, text="deploy")
    with transaction(used) as db:
        asked = [clients.add(db, "t", None, Asked("action", "deploy"), now) for _ in states]
        for request, state in zip(asked[1:], states[1:], strict=True):
            clients.settle(db, request, state, "", now)
        transcript.add(db, said.key, Reply.plain(said.text), now, said)
        secret = links.make(db, "", now, by="cli").partition("=")[2]
        assert transcript.unheard(db) == [said] and clients.pending(db)
    restore(used, backups.create(used).path, list)
    with transaction(used) as db:
        after = [clients.status(db, "t", request, now).state for request in asked]
        assert after == ["cancelled", "cancelled", "cancelled", "denied"]
        assert not transcript.unheard(db) and not clients.pending(db)
        assert [line.reply.text for line in transcript.since(db, 0)] == ["deploy"]
        assert links.spend(db, secret, now, not_before=0, person=person.key) is None


def test_backups_made_together_each_get_an_archive(used, monkeypatch):
    monkeypatch.setattr(backups, "stamp", lambda: "20260101-000000")
    with ThreadPoolExecutor(8) as pool:
        paths = {backup.path for backup in pool.map(backups.create, [used] * 8)}
    assert paths == set(used.backups.iterdir())
    assert len(paths) == 8 and all(map(tarfile.is_tarfile, paths))


def test_a_named_archive_that_appears_meanwhile_is_not_replaced(used, tmp_path, monkeypatch):
    target, write = tmp_path / "mine.tar.gz", backups._write
    monkeypatch.setattr(backups, "_write", lambda *a: target.write_text("first") and write(*a))
    with pytest.raises(GatehouseError, match="exists already"):
        backups.create(used, target)
    assert target.read_text() == "first"


def test_a_missing_folder_does_not_become_the_archives_name(used, tmp_path):
    assert "no folder" in cli(used, "backup", "safe/").stderr
    assert not (tmp_path / "safe").exists()


def test_a_backup_made_during_writes_is_whole_and_restores_anywhere(used, tmp_path):
    script = used.skills / "greet/run.sh"
    script.parent.mkdir(parents=True)
    script.touch(0o755)
    (tmp_path / "dotfile").write_text("KEY=1\n")
    used.env.symlink_to(tmp_path / "dotfile")
    (used.path / "profiles/work").mkdir(parents=True)
    (used.path / "profiles/work/.env").touch()
    done, begun = threading.Event(), threading.Event()

    def write():
        while not done.is_set():
            with transaction(used) as db:
                audit.record(db, "test", now=1)
            begun.set()

    with closing(connect(used)):  # So that commits stay in the journal.
        writer = threading.Thread(target=write)
        writer.start()
        begun.wait()
        archive = backups.create(used).path
        done.set()
        writer.join()
    assert archive.stat().st_mode & 0o777 == 0o600

    other = Home(tmp_path / "other")
    assert restore(other, archive, None) is None
    assert other.env.read_text() == "KEY=1\n"
    assert os.access(other.skills / "greet/run.sh", os.X_OK)
    assert not (other.path / "profiles").exists()
    assert cli(other, "audit", "verify").returncode == 0
    with reading(other) as db:
        assert audit.search(db, event="test")


def test_restore_says_what_it_would_allow_again_and_keeps_what_it_replaces(used):
    used.config.write_text("command_allowlist: [make]\n")
    with transaction(used) as db:
        db.execute("INSERT INTO paired VALUES ('telegram', '7', '', 0, '', 0, 1)")
    backups.create(used)
    used.config.write_text("timezone: UTC\n")
    cli(used, "pairing", "revoke", "telegram", "7")
    refused = cli(used, "restore", input="n\n")
    assert "telegram:7 is paired" in refused.stdout and "command_allowlist" in refused.stdout
    assert used.config.read_text() == "timezone: UTC\n"

    assert cli(used, "restore", input="y\n").returncode == 0
    assert "make" in used.config.read_text()
    (kept,) = used.backups.glob("before-restore-*/config.yaml")
    assert kept.read_text() == "timezone: UTC\n"


def test_another_profiles_backup_is_restored_only_by_name_and_with_a_warning(used):
    (work := used.named("work")).create()
    work.config.write_text("timezone: Asia/Tokyo\n")
    own = backups.create(used).path
    theirs = backups.create(work, used.backups / "newer.tar.gz").path
    result = cli(used, "restore", "-y")
    assert own.name in result.stdout and not result.stderr and "UTC" in used.config.read_text()
    assert "of profile work" in cli(used, "restore", str(theirs), input="n\n").stderr


@pytest.mark.parametrize("linked", ["skills", "skills/mine"])
def test_restore_keeps_links_to_folders_and_names_those_it_replaces(used, tmp_path, linked):
    (folder := tmp_path / "dotfiles").mkdir()
    used.config.symlink_to(used.config.rename(folder / "config.yaml"))
    (link := used.path / linked).parent.mkdir(exist_ok=True)
    link.symlink_to(folder)
    backups.create(used)
    (folder / "config.yaml").write_text("# Edited.\n")
    output = cli(used, "restore", "-y").stdout
    assert link.resolve() == folder and "skills" not in output
    assert f"{used.config} is no longer a link" in output and "UTC" in used.config.read_text()
    assert (folder / "config.yaml").read_text() == "# Edited.\n"


def test_a_damaged_database_is_not_backed_up_and_can_be_replaced(used):
    good = backups.create(used).path
    with used.database.open("r+b") as file:
        file.seek(4096 * 3)
        file.write(b"\xff" * 8192)
    with pytest.raises(GatehouseError, match="damaged"):
        backups.create(used)
    assert list(used.backups.iterdir()) == [good]
    restore(used, good, list)
    backups.create(used)


def packed(name, content=b"", kind=tarfile.REGTYPE):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        member.size, member.type, member.linkname = len(content), kind, "config.yaml"
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda good: b"",
        lambda good: good[: len(good) // 2],
        lambda good: good[:-8] + bytes(8),
        lambda good: packed("notes.txt"),
        lambda good: packed("../config.yaml"),
        lambda good: packed("profiles/work/config.yaml"),
        lambda good: packed(".env", kind=tarfile.SYMTYPE),
        lambda good: packed("state.db", b"not a database" * 100),
    ],
)
def test_a_bad_archive_changes_nothing(used, spoil):
    archive = backups.create(used).path
    archive.write_bytes(spoil(archive.read_bytes()))
    before = contents(used)
    with pytest.raises(GatehouseError, match="Nothing was restored"):
        restore(used, archive, list)
    assert contents(used) == before


@pytest.mark.parametrize("name", ["gateway.lock", "terminal-2.lock"])
def test_restore_waits_for_the_gateway_and_every_chat_to_stop(used, name):
    with lock.hold(used.path / name), pytest.raises(GatehouseError, match="Stop it first"):
        restore(used, backups.create(used).path, list)


def test_a_newer_versions_backup_is_refused(used):
    with transaction(used) as db:
        db.execute("INSERT INTO migrations VALUES (999)")
    with pytest.raises(GatehouseError, match="newer gatehouse"):
        restore(used, backups.create(used).path, list)


def test_what_root_restores_belongs_to_the_gateways_user(used):
    need_root()
    shutil.chown(used.path, 10000, 10000)
    restore(used, backups.create(used).path, list)
    made = (used.config, used.database, used.backups, *used.backups.iterdir())
    assert {path.stat().st_uid for path in made} == {10000}
