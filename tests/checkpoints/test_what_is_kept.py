import os
import shutil
import subprocess
import time

import pytest

from core.config.source import ConfigSource
from core.errors import ConfigError
from sandbox.checkpoints import reading, scan, scopes, store
from sandbox.checkpoints.entries import NoSuchChange, Scope
from sandbox.checkpoints.reports import headline
from tests.checkpoints.support import LIMITS, MB, Place, fill, tree

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def git(folder, *words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.org"]
    done = subprocess.run(["git", *who, *words], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for_the_clock_to_tick(place):
    probe = place.folder / "tick"
    probe.touch()
    then = probe.stat().st_ctime_ns
    while probe.stat().st_ctime_ns == then:
        probe.touch()


def test_ignored_files_and_nested_repositories_come_back_and_a_checkpoint_touches_nothing(place):
    fill(place.root, {".gitignore": ".env\n", ".env": "A=1", "inner/a": "a"})
    (place.root / "empty").mkdir()
    for folder in (place.root / "inner", place.root):
        git(folder, "init")
        git(folder, "add", ".")
        git(folder, "commit", "-m", "one")
    before, with_times = tree(place.root), tree(place.root, times=True)
    with place.turn():
        assert tree(place.root, times=True) == with_times
        shutil.rmtree(place.root)
    place.undo()
    assert tree(place.root) == before
    assert (place.root / ".env").stat().st_mtime_ns == with_times[".env"][3]
    git(place.root, "fsck")


@pytest.mark.parametrize("trusted", [True, False])
def test_an_edit_that_keeps_size_and_modification_time_is_seen(place, request, trusted):
    if trusted:
        request.getfixturevalue("settled")
    fill(place.root, {"d/a": "one"})
    status = (file := place.root / "d/a").stat()
    with place.turn():
        if trusted:
            wait_for_the_clock_to_tick(place)
        file.write_text("two")
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    place.undo()
    assert file.read_text() == "one"


def test_an_unchanged_file_is_not_read_again_but_a_new_name_is_seen(place, settled, monkeypatch):
    fill(place.root, {"d/a": "a", "d/e/b": "b"})
    read, look = [], reading.look
    with place.turn():
        monkeypatch.setattr(reading, "look", lambda *given: read.append(given[1]) or look(*given))
        wait_for_the_clock_to_tick(place)
        fill(place.root, {"d/e/new": "c"})
    assert read == ["new"]
    assert place.details().files.lines == ["added d/e/new"]


def test_what_is_left_out_is_named_and_never_deleted_by_a_rollback(place):
    unkept = {"node_modules/x": "", "v/pyvenv.cfg": "", "t/CACHEDIR.TAG": TAG, "big": bytes(5 * MB)}
    fill(place.root, {**unkept, "project/pyvenv.cfg": "", "project/main.py": "mine"})
    with place.turn():
        assert [line.split(":")[0] for line in place.engine.usage(place.scope).left_out.lines] == [
            *("big", "node_modules", "t", "v")
        ]
        (place.root / "big").rename(place.root / "moved")
        shutil.rmtree(place.root / "node_modules")
        shutil.rmtree(place.root / "project")
    assert place.details().summary.tally.lost == 2
    done = place.undo()
    assert [line.split(":")[0] for line in done.left.lines] == ["big", "moved", "node_modules"]
    assert "max_file_mb" in done.left.lines[0]
    assert (place.root / "moved").exists() and (place.root / "project/main.py").exists()


def test_a_file_overwritten_by_an_oversized_one_comes_back_once_that_is_moved_away(place):
    fill(place.root, {"a": "small"})
    with place.turn():
        fill(place.root, {"a": bytes(5 * MB)})
    assert "move it away" in place.undo().left.lines[0]
    (place.root / "a").unlink()
    place.undo()
    assert (place.root / "a").read_text() == "small"


def test_a_marker_file_neither_ends_a_folders_cover_nor_makes_old_files_look_new(place):
    fill(place.root, {"src/a": "a", "cache/CACHEDIR.TAG": TAG, "cache/old": "old"})
    with place.turn():
        fill(place.root, {"src/CACHEDIR.TAG": TAG, "src/a": "b"})
        (place.root / "cache/CACHEDIR.TAG").unlink()
    place.undo()
    assert sorted(tree(place.root)) == ["cache", "cache/old", "src", "src/a"]
    assert (place.root / "src/a").read_text() == "a"


def test_a_tree_deeper_than_the_limit_is_named_as_left_out(place):
    fill(place.root, {"d/" * (scan.MAX_DEPTH + 5) + "a": "a"})
    place.engine.checkpoint(place.scope)
    assert place.engine.usage(place.scope).left_out.lines[0].endswith("it lies too deep")


def test_looking_at_a_repository_is_no_change_worth_undoing(place):
    fill(place.root, {".git/index": "one", "a": "a"})
    with place.turn():
        (place.root / "a").unlink()
    with place.turn():
        fill(place.root, {".git/index": "two", "__pycache__/a.pyc": ""})
    assert headline(place.details().summary.tally) == "Deleted 1 file"
    assert place.numbers() == [1]


def test_what_was_lost_is_listed_before_what_was_added(place):
    fill(place.root, {"y": "0", "z": "0"})
    with place.turn():
        fill(place.root, {"a": "1", "y": "1"})
        (place.root / "z").unlink()
    assert place.details().files.lines == ["changed y", "deleted z", "added a"]
    assert place.preview().restored.lines == ["revert y", "bring back z", "delete a"]


def test_a_later_commit_keeps_the_objects_that_it_rests_on(place):
    git(place.root, "init")
    git(place.root, "commit", "--allow-empty", "-m", "start")
    with place.turn():
        fill(place.root, {"a": "by the turn"})
        git(place.root, "add", ".")
        git(place.root, "commit", "-m", "turn")
    git(place.root, "commit", "--allow-empty", "-m", "person")
    place.undo()
    git(place.root, "fsck")
    assert git(place.root, "log", "--format=%s").split() == ["person", "turn", "start"]


def test_the_store_holds_equal_content_once_and_grows_by_what_changed(place):
    data = os.urandom(3 * MB)
    fill(place.root, {"a": data, "copy": data})
    with place.turn():
        first = place.size()
        with (place.root / "a").open("ab") as file:
            file.write(b"one more line")
    assert 3 * MB < first < 3.5 * MB and place.size() - first < MB / 4


def test_reflinks_are_used_where_they_work_and_checked_against_what_was_read(place, monkeypatch):
    def clone(target, _, request):  # As the kernel would, but `changing` has changed meanwhile.
        source, offset, length, _ = store.struct.unpack("qQQQ", request)
        os.write(target, os.pread(source, length, offset).replace(b"changing", b"CHANGED!"))

    monkeypatch.setattr(store.fcntl, "ioctl", clone)
    fill(place.root, {"a": os.urandom(2 * MB)})
    fill(place.root, {"later/b": b"changing" * (MB // 8)})
    before = tree(place.root)
    with place.turn():
        shutil.rmtree(place.root)
    assert len(list((place.store / "reflinks").iterdir())) == 2
    place.undo()
    assert tree(place.root) == before
    place.engine.purge()
    assert place.size() == 0


def test_the_oldest_turns_go_to_keep_the_store_within_its_size(tmp_path):
    place = Place(tmp_path, LIMITS._replace(max_bytes=4 * MB))
    for _ in range(12):
        before = tree(place.root)
        with place.turn():
            fill(place.root, {"a": os.urandom(MB // 2)})
        assert place.size() <= 4 * MB
    assert place.numbers()[:3] == [12, 11, 10] and 1 not in place.numbers()
    with pytest.raises(NoSuchChange, match="no record of turn 1 "):
        place.undo(1)
    place.undo()
    assert tree(place.root) == before


def test_a_turn_that_writes_more_than_fits_can_still_be_undone_and_the_rest_is_named(tmp_path):
    place = Place(tmp_path, LIMITS._replace(max_bytes=2 * MB))
    fill(place.root, {"precious": "mine"})
    with place.turn():
        (place.root / "precious").unlink()
        fill(place.root, {f"junk{n}": os.urandom(MB // 2) for n in range(8)})
    assert place.size() <= 2 * MB and place.engine.usage(place.scope).without_room >= 4
    place.undo()
    assert (place.root / "precious").read_text() == "mine"


@pytest.mark.parametrize("how", ["age", "purge"])
def test_a_deleted_secret_leaves_the_disk(place, monkeypatch, how):
    def stored():
        return b"".join(path.read_bytes() for path in place.store.rglob("*") if path.is_file())

    fill(place.root, {".env": "hunter2hunter2", "long": "hunter2hunter2" * 2000})
    with place.turn():
        shutil.rmtree(place.root)
    place.engine.trim()
    assert b"hunter2" in stored() and place.store.stat().st_mode & 0o077 == 0
    if how == "age":
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 2 * 86400)
        place.engine.trim()
    else:
        assert place.in_child("place.engine.purge()").returncode == 0
    assert b"hunter2" not in stored() and place.numbers() == []


def test_a_workspace_reaches_only_its_own_turns(place):
    fill(place.root, {"a": "a"})
    with place.turn() as key:
        (place.root / "a").unlink()
    other = Place(place.folder / "other", store=place.store)
    for which in (None, 1, key):
        for reach in (other.undo, other.details):
            with pytest.raises(NoSuchChange):
                reach(which)


def test_writable_folders_and_files_are_held_but_nothing_that_a_sandbox_cannot_see(home, tmp_path):
    fill(tmp_path, {"work/a": "a", "notes/b": "b", "todo": "c", ".ssh/id": "key", ".bashrc": ""})
    for terminal, wanted in {
        "{cwd: ~/work, writable: [~/notes, ~/todo, ~/.gatehouse]}": {"work/a", "notes/b", "todo"},
        "{cwd: '~'}": {"work/a", "notes/b", "todo"},
    }.items():
        home.config.write_text(f"terminal: {terminal}")
        config = ConfigSource(home).current
        place = Place(tmp_path, store=home.checkpoints)
        place.scope = scopes.scope_for(config, home, tmp_path / config.terminal.cwd[2:])
        names = [*wanted, ".ssh/id", ".bashrc", ".gatehouse/.env"]
        with place.turn():
            fill(tmp_path, dict.fromkeys(names, f"# {terminal}"))
        assert {os.path.relpath(path, tmp_path) for path in place.details().paths} == wanted
        place.undo()
        assert (tmp_path / "todo").read_text() == "c"


def test_a_folder_that_is_no_longer_writable_is_not_restored(place):
    fill(place.folder, {"extra/a": "a"})
    narrow = place.scope
    place.scope = Scope(narrow.workspace, (*narrow.roots, str(place.folder / "extra")))
    with place.turn():
        (place.folder / "extra/a").unlink()
    place.scope = narrow
    assert "outside the folders" in place.undo().left.lines[0]


def test_hermes_keys_set_the_limits(home):
    def settings(text):
        home.config.write_text(f"checkpoints: {text}")
        return ConfigSource(home).current

    hermes = "max_snapshots: 20, max_total_size_mb: 500, max_file_size_mb: 0, retention_days: 1"
    config = settings(f"{{enabled: false, auto_prune: true, min_interval_hours: 24, {hermes}}}")
    assert not config.checkpoints.enabled
    assert scopes.limits_for(config) == (500 * MB, 2**60, 86400)
    assert settings("").checkpoints.enabled and not settings("false").checkpoints.enabled
    with pytest.raises(ConfigError, match="enabled"):
        settings("{enabeld: false}")


def test_no_name_that_a_command_makes_stands_in_a_rollbacks_way(place):
    fill(place.root, {"a": "mine", "d/b": "mine", "d/.gatehouse-restoring": "mine too"})
    before = tree(place.root)
    with place.turn():
        fill(place.root, {"a": "spoilt", "d/b": "spoilt", ".gatehouse-restoring/x": ""})
    assert not place.undo().left.total and tree(place.root) == before


@pytest.mark.parametrize("which", [None, 1])
def test_asking_for_a_rollback_after_a_purge_copies_nothing(place, which):
    with place.turn():
        fill(place.root, {".env": "DB=swordfish"})
    place.engine.purge()
    with pytest.raises(NoSuchChange):
        place.preview(which)
    files = [path for path in place.store.rglob("*") if path.is_file()]
    assert files and not any(b"swordfish" in path.read_bytes() for path in files)
