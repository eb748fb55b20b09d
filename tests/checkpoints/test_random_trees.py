import os
import random
import shutil
from contextlib import suppress

import pytest

from sandbox.checkpoints.entries import NoSuchChange
from tests.checkpoints.support import MB, tree

NAMES = ["a", "b", "a.b", "a-b", ".env", ".git", "-rf", " ", "x\ny", "é\u202e", "\udcff\udc80", "*"]
NAMES += ["n" * 255, "a0", "\\"]
MODES = [0o644, 0o600, 0o755, 0o444, 0o4755, 0o2750, 0o1777]


def paths_in(root):
    return sorted(os.path.join(at, n) for at, dirs, files in os.walk(root) for n in dirs + files)


def is_folder(path):
    return os.path.isdir(path) and not os.path.islink(path)


def is_file(path):
    return os.path.isfile(path) and not os.path.islink(path)


def remove(path):
    with suppress(FileNotFoundError):
        (shutil.rmtree if is_folder(path) else os.unlink)(path)


def content(chance):
    return chance.randbytes(chance.choice([0, 1, 7, 7, 7, 5000] * 5 + [MB, MB + 1]))


def create(chance, root, path):
    remove(path)
    files = [each for each in paths_in(root) if is_file(each)]
    match chance.choice(["file"] * 4 + ["folder"] * 3 + ["link", "pipe", "hard link"]):
        case "folder":
            os.mkdir(path)
        case "link":
            os.symlink(chance.choice([*NAMES, "..", "../../outside", "/nowhere"]), path)
        case "pipe":
            os.mkfifo(path)
        case "hard link" if files:
            os.link(chance.choice(files), path)
        case _:
            with open(path, "wb") as file:
                file.write(content(chance))


def disturb(chance, root, steps, *, growing=False):
    for _ in range(steps):
        paths = paths_in(root)
        folder = chance.choice([str(root), *filter(is_folder, paths)])
        new = os.path.join(folder, chance.choice(NAMES))
        old = chance.choice(paths or [new])
        harms = ["create", "replace", "delete", "edit", "mode", "move"]
        match chance.choice(["create"] * 5 + ["mode"] if growing else harms):
            case "create" if not os.path.lexists(new):
                create(chance, root, new)
            case "replace":
                create(chance, root, old)
            case "delete":
                remove(old)
            case "edit" if is_file(old):
                status = os.stat(old)
                os.chmod(old, 0o600)
                with open(old, "r+b") as file:
                    file.write(chance.randbytes(status.st_size or 1))
                os.chmod(old, status.st_mode)
                os.utime(old, ns=(status.st_atime_ns, status.st_mtime_ns))
            case "mode" if os.path.exists(old) and not os.path.islink(old):
                os.chmod(old, chance.choice(MODES) | 0o700 * is_folder(old))
            case "move" if not os.path.lexists(new):
                with suppress(OSError):  # Into itself.
                    os.rename(old, new)


def differences(one, other):
    return [name[-40:] for name in one | other if one.get(name) != other.get(name)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREES", 25))))
def test_rollbacks_give_back_each_earlier_tree_and_can_be_rolled_back(place, seed):
    chance = random.Random(seed)
    (outside := place.folder / "outside").mkdir()
    disturb(chance, place.root, 40, growing=True)
    trees, keys = [], []
    for _ in range(2):
        trees.append(tree(place.root))
        for _ in range(2):
            with place.turn(key := f"turn {len(trees)}"):
                disturb(chance, place.root, 5)
        keys.append(key)
    last, rollbacks = tree(place.root), []
    for key in reversed(keys):
        with suppress(NoSuchChange):
            done = place.undo(key)
            assert done.left.lines == []
            rollbacks += [done.number] * bool(done.number)
        assert differences(tree(place.root), trees.pop()) == []
    for number in reversed(rollbacks):
        place.undo(number)
    assert differences(tree(place.root), last) == []
    assert not list(outside.iterdir())
