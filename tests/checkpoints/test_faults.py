import itertools
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from sandbox.checkpoints.entries import CheckpointError
from tests.checkpoints.support import MB, Place, fill, tree

WRITES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.chmod", "os.symlink", "os.utime")
#: Root, but bound by modes as anyone else is.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)


def mistake(place):
    fill(place.root, {"d/a": "a", "edited": "0", "becomes-folder": "file", "becomes-file/x": "x"})
    before = tree(place.root)
    with place.turn():
        shutil.rmtree(place.root / "d")
        shutil.rmtree(place.root / "becomes-file")
        (place.root / "becomes-folder").unlink()
        fill(place.root, {"edited": "1", "becomes-folder/y": "y", "becomes-file": "file"})
    return before, tree(place.root)


@pytest.mark.parametrize("stride", [7, pytest.param(1, marks=pytest.mark.slow)])
def test_a_rollback_killed_at_any_step_is_finished_and_can_be_rolled_back(tmp_path, stride):
    for step in itertools.count(1, stride):
        place = Place(tmp_path / str(step))
        before, after = mistake(place)
        child = place.in_child(f"die_at({step}, {WRITES}); place.undo()")
        if child.returncode == 0:
            break
        assert child.returncode == -9, child.stderr
        assert (place.root / "edited").read_text() in ("0", "1")
        if step % 2:
            place.engine.recover(place.scope)  # As the gateway does when it starts.
        else:
            place.undo(1)
        assert tree(place.root) == before
        place.undo()
        assert tree(place.root) == after
    assert step > 20


def test_the_same_command_again_carries_on_a_rollback_that_was_killed(place):
    before, _ = mistake(place)
    assert place.in_child("die_at(2, ['os.rename']); place.undo()").returncode == -9
    place.undo()
    assert tree(place.root) == before


@pytest.mark.parametrize("opened", [8, 14, 20, 26])
def test_a_checkpoint_killed_halfway_loses_nothing(place, opened):
    fill(place.root, {f"d{n}/a": os.urandom(MB // 8) for n in range(12)})
    before = tree(place.root)
    child = place.in_child(
        "from sandbox.checkpoints import store; store.MAX_BATCH_BYTES = 1\n"
        "with place.turn():\n"
        "    fill(place.root, {f'd{n}/{name}': str(n) for n in range(12) for name in 'ab'})\n"
        f"    die_at({opened}, ['open'])"
    )
    assert child.returncode == -9, child.stderr
    place.undo()
    assert tree(place.root) == before


def test_a_store_that_cannot_be_written_is_a_fault_and_the_change_is_recorded_later(place):
    fill(place.root, {"a": "mine"})
    child = place.in_child(
        "import resource\n"
        "with place.turn():\n"
        "    fill(place.root, {name: os.urandom(MB // 8) for name in 'abcdefghijklmnop'})\n"
        "    resource.setrlimit(resource.RLIMIT_FSIZE, (MB, MB))"
    )
    assert "CheckpointError: Checkpoints failed" in child.stderr
    place.undo()
    assert (place.root / "a").read_text() == "mine"


def on_a_small_disk(place, folder, code):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small file system")
    folder.mkdir(exist_ok=True)
    mount = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=8m small "$0" && exec "$@"']
    child = place.in_child(code, [*mount, str(folder)])
    assert child.returncode == 0, child.stderr


def test_checkpoints_never_fill_the_disk_and_fail_aloud_when_something_else_has(place):
    code = """
import shutil, pytest
fill(place.root, {"mine": "mine"})
with place.turn():
    (place.root / "mine").unlink()
    fill(place.root, {str(n): os.urandom(MB) for n in range(12)})
assert shutil.disk_usage(place.store).free > MB
assert place.engine.usage(place.scope).without_room >= 5
fill(place.store, {"filler": bytes(shutil.disk_usage(place.store).free)})
with pytest.raises(Exception, match="Checkpoints failed.*free space"), place.turn():
    fill(place.root, {f"d{n}/a": "" for n in range(300)})
(place.store / "filler").unlink()
place.undo(1)
"""
    on_a_small_disk(place, place.store, code)
    assert (place.root / "mine").read_text() == "mine"


def test_a_full_disk_during_a_rollback_tears_no_file_and_a_second_try_finishes(place):
    code = """
fill(place.root, {"big": os.urandom(3 * MB), "small": "0"})
before = tree(place.root)
with place.turn():
    fill(place.root, {"big": "1", "small": "1"})
fill(place.root, {"filler": bytes(7 * MB)})
done = place.undo()
assert done.failed and done.left.lines == ["big: it failed: No space left on device"], done
assert sorted(os.listdir(place.root)) == ["big", "filler", "small"]
assert (place.root / "big").read_text() == "1"
(place.root / "filler").unlink()
assert not place.undo().failed
assert tree(place.root) == before
"""
    on_a_small_disk(place, place.root, code)


def spoil(place, statement, *values):
    with closing(sqlite3.connect(place.store / "store.db")) as db, db:
        assert db.execute(statement, values).rowcount


def test_a_damaged_copy_is_named_and_never_written(place):
    fill(place.root, {"a": "first", "b": "second"})
    with place.turn():
        fill(place.root, {"a": "1", "b": "1"})
    spoil(place, "UPDATE pieces SET data = ? WHERE data = ?", b"fir5t", b"first")
    assert place.undo().left.lines == ["a: its copy is damaged"]
    assert [(place.root / name).read_text() for name in "ab"] == ["1", "second"]


def test_a_damaged_copy_is_mended_from_a_file_that_still_holds_it(place, settled):
    fill(place.root, {"a": "first", "b": "second"})
    before = tree(place.root)
    place.engine.checkpoint(place.scope)
    spoil(place, "UPDATE pieces SET data = 'x' WHERE data = ?", b"second")
    assert (place.engine.verify(), place.engine.verify()) == (1, 1)
    with place.turn():
        assert place.engine.verify() == 0
        (place.root / "a").rename(place.root / "moved")
        (place.root / "b").unlink()
    spoil(place, "UPDATE pieces SET data = 'x' WHERE data = ?", b"first")
    place.undo()
    assert tree(place.root) == before


@pytest.mark.parametrize("part", ["file", "changes", "folders"])
def test_a_damaged_store_is_reported_changes_nothing_and_works_again_after_a_purge(place, part):
    _, after = mistake(place)
    place.engine.close()
    if part == "file":
        (place.store / "store.db").write_bytes(os.urandom(9000))
    else:
        column = {"changes": "record", "folders": "entries"}[part]
        spoil(place, f"UPDATE {part} SET {column} = substr({column}, 1, length({column}) - 2)")
    for attempt in (place.engine.verify, place.undo):
        with pytest.raises(CheckpointError, match=r"damaged.*checkpoints purge"):
            attempt()
    assert tree(place.root) == after
    place.engine.purge()
    with place.turn():
        (place.root / "edited").unlink()
    place.undo()
    assert tree(place.root) == after


def test_a_purge_in_the_middle_of_a_command_does_not_pass_for_cover(place):
    with pytest.raises(CheckpointError, match="purged"), place.turn():
        place.engine.purge()


def test_without_privileges_closed_folders_and_files_come_back_or_are_named(place):
    code = """
import shutil
fill(place.root, {"read-only/a": "a", "gone/b": "b", "locked/c": "c", "d": "d", "never/e": "e"})
for name in ("read-only", "gone"):
    (place.root / name).chmod(0o555)
before = tree(place.root)
(place.root / "never").chmod(0)
with place.turn():
    (place.root / "read-only/a").write_text("changed")
    (place.root / "gone").chmod(0o755)
    shutil.rmtree(place.root / "gone")
    (place.root / "locked").chmod(0)
    (place.root / "d").chmod(0)
assert place.engine.usage(place.scope).left_out.lines == ["never: it could not be opened"]
assert place.undo().left.lines == []
(place.root / "never").chmod(int(before["never"][0], 8))
assert tree(place.root) == before
"""
    child = place.in_child(code, UNPRIVILEGED)
    assert child.returncode == 0, child.stderr
