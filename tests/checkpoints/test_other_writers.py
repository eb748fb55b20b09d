"""People, other turns and commands that write while a checkpoint or a rollback is under way."""

import os
import shutil
import threading

import pytest

from sandbox.checkpoints import reading, restore
from sandbox.checkpoints.entries import NoSuchChange
from sandbox.checkpoints.spans import Work
from tests.checkpoints.support import MB, fill, tree


def texts(place):
    return {name: each[1].decode() for name, each in tree(place.root).items() if each[1]}


def test_work_done_after_the_turn_is_left_alone_and_named(place):
    fill(place.root, {"edited": "0", "remade": "0", "removed": "0", "plain": "0", "d/gone": "0"})
    with place.turn():
        fill(place.root, {"edited": "1", "removed": "1", "plain": "1", "new/a": "1"})
        (place.root / "remade").unlink()
        (place.root / "d/gone").unlink()
    fill(place.root, {"edited": "mine", "remade": "mine", "new/b": "mine", "other": "mine"})
    (place.root / "removed").unlink()
    (place.root / "d").rmdir()
    named = [line.split(":")[0] for line in place.undo().left.lines]
    assert named == ["d/gone", "edited", "new", "remade", "removed"]
    mine = dict.fromkeys(["edited", "remade", "new/b", "other"], "mine")
    assert texts(place) == {"plain": "0", **mine}


def test_a_save_after_the_confirmation_or_in_the_middle_of_the_rollback_is_kept(place, monkeypatch):
    fill(place.root, {"a": "0", "b": "0", "c": "0"})
    with place.turn():
        fill(place.root, {"a": "1", "b": "1", "c": "1"})
    order, run = place.preview().order, restore.Restore.run
    fill(place.root, {"a": "mine"})
    monkeypatch.setattr(restore.Restore, "run", lambda r: fill(place.root, {"b": "mine"}) or run(r))
    assert place.engine.roll_back(place.scope, order, "tester").left.total == 2
    assert texts(place) == {"a": "mine", "b": "mine", "c": "0"}


def test_a_persons_edits_between_a_turns_commands_are_not_the_turns(place):
    fill(place.root, {"theirs": "0", "both": "0", "turns": "0"})
    with place.turn("t", Work.WAITING):
        with place.turn("t"):
            fill(place.root, {"both": "1", "turns": "1"})
        fill(place.root, {"theirs": "mine", "both": "mine", "new": "mine"})
        with place.turn("t"):
            fill(place.root, {"both": "2", "turns": "2"})
    assert "changed theirs (not by this turn)" in place.details().files.lines
    place.undo()
    assert texts(place) == {"theirs": "mine", "both": "mine", "new": "mine", "turns": "0"}
    place.undo("t", "theirs")
    assert texts(place)["theirs"] == "0"


def test_two_turns_at_once_each_undo_only_their_own(place):
    fill(place.root, {"a": "0", "b": "0", "c": "0"})
    with place.turn("long"):
        fill(place.root, {"a": "1"})
        with place.turn("short"):
            fill(place.root, {"b": "1"})
        with place.turn("file tool", Work.EXACT, ["c"]):
            fill(place.root, {"c": "1", "a": "2"})
    assert place.preview("short").restored.lines == ["revert b (may be someone else's change)"]
    assert place.preview("file tool").restored.lines == ["revert c"]
    assert place.undo("long").left.lines[0].startswith("b: another turn")
    assert texts(place) == {"a": "0", "b": "1", "c": "1"}


def test_a_background_command_does_not_take_a_later_turns_changes(place):
    fill(place.root, {"a": "0", "log": "0"})
    with place.turn("server", Work.BACKGROUND):
        with place.turn("turn"):
            fill(place.root, {"a": "1"})
        fill(place.root, {"log": "1"})
        assert place.preview("turn").restored.lines == ["revert a"]
        order = place.preview("server").order
        fill(place.root, {"unconfirmed": "1"})
        place.engine.roll_back(place.scope, order, "tester")
    assert texts(place) == {"a": "1", "log": "0", "unconfirmed": "1"}


def test_one_path_comes_back_with_its_folders_even_if_the_turn_itself_made_it(place):
    fill(place.root, {"d/e/a": "0", "d/e/ab": "0"})
    with place.turn("t"):
        fill(place.root, {"draft": "made"})
    with place.turn("t"):
        shutil.rmtree(place.root / "d")
        (place.root / "draft").unlink()
    place.undo("t", "d/e/a")
    place.undo("t", "draft")
    assert texts(place) == {"d/e/a": "0", "draft": "made"}
    with pytest.raises(NoSuchChange):
        place.undo("t", "../elsewhere")


@pytest.mark.parametrize("rewrites", [1, 100])
def test_a_file_that_changes_while_it_is_read_is_never_kept_torn(place, monkeypatch, rewrites):
    file, pread, versions = place.root / "a", os.pread, iter(range(1, rewrites + 1))
    file.write_bytes(bytes(2 * MB))

    def meanwhile(descriptor, length, offset):
        if offset and (version := next(versions, None)):
            file.write_bytes(bytes([version]) * (2 * MB + version))
        return pread(descriptor, length, offset)

    monkeypatch.setattr(reading.os, "pread", meanwhile)
    with place.turn():
        monkeypatch.setattr(reading.os, "pread", pread)
        file.unlink()
    done = place.undo()
    if rewrites == 1:
        assert file.read_bytes() == b"\1" * (2 * MB + 1)
    else:
        assert not file.exists() and "kept changing" in done.left.lines[0]


def test_a_link_put_in_a_folders_place_is_not_followed_by_a_rollback(place, monkeypatch):
    fill(place.folder, {"outside/a": "1", "outside/new": "1", "work/d/a": "0", "work/d/gone": "0"})
    outside, run = tree(place.folder / "outside", times=True), restore.Restore.run
    with place.turn():
        fill(place.root, {"d/a": "1", "d/new": "1"})
        (place.root / "d/gone").unlink()
        (place.root / "d").chmod(0o777)

    def swap_first(self):
        shutil.rmtree(place.root / "d")
        (place.root / "d").symlink_to(place.folder / "outside")
        run(self)

    monkeypatch.setattr(restore.Restore, "run", swap_first)
    mode = (place.folder / "outside").stat().st_mode
    assert place.undo().left.total == 4
    assert tree(place.folder / "outside", times=True) == outside
    assert (place.folder / "outside").stat().st_mode == mode


def test_links_swapped_in_all_the_time_lead_neither_checkpoints_nor_rollbacks_outside(place):
    fill(place.folder, {"outside/a": "the outside secret", "work/d/a": "0", "work/f": "0"})
    outside, stop = tree(place.folder / "outside", times=True), threading.Event()
    (place.root / "d-link").symlink_to(place.folder / "outside")
    (place.root / "f-link").symlink_to(place.folder / "outside/a")

    def swap():
        while not stop.wait(0.0001):
            for name in "df":
                for old, new in (
                    (name, "spare"),
                    (f"{name}-link", name),
                    ("spare", f"{name}-link"),
                ):
                    try:
                        os.rename(place.root / old, place.root / new)
                    except OSError:
                        break

    (swapper := threading.Thread(target=swap)).start()
    try:
        for number in range(20):
            with place.turn() as key:
                fill(place.root, {"count": str(number)})
            assert not place.undo(key).failed
    finally:
        stop.set()
        swapper.join()
    assert tree(place.folder / "outside", times=True) == outside
    assert not any(b"outside secret" in path.read_bytes() for path in place.store.glob("*.db*"))
