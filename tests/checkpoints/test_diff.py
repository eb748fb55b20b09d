import subprocess
from functools import partial

import pytest

from core import redaction
from sandbox.checkpoints import diff
from tests.checkpoints.support import fill

MASK = partial(redaction.mask, always=True)


def test_git_can_apply_the_diff_in_reverse(place):
    lines = [f"line {n}\n" for n in range(3 * diff.MAX_COMPARED_LINES)]
    old = {"long": "".join(lines), "unended": "a\nb", "gone": "x\n", "twice": "a\na\na\n"}
    fill(place.root, old)
    with place.turn():
        lines[3000:3001], lines[3100] = ["one\n", "two\n"], "three\n"
        fill(place.root, {"long": "".join(lines), "unended": "a\nc", "new": "y\n", "twice": "a\n"})
        (place.root / "gone").unlink()
    subprocess.run(["git", "apply", "-R"], input=place.details().diff.encode(), cwd=place.root)
    assert {path.name: path.read_text() for path in place.root.iterdir()} == old


def test_secrets_are_masked_even_where_a_hunk_shows_only_part_of_one(place):
    def key(middle):
        body = ["QUJD" * 16] * 9 + [middle * 16] + ["QUJD" * 16] * 9
        return "\n".join(["-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----\n"])

    fill(place.root, {"key.pem": key("b2Xk"), ".env": "export DB=swordfish\n", "a.py": ""})
    with place.turn():
        token = "ghp_" + "a1B2" * 9
        fill(place.root, {"key.pem": key("bmV3"), ".env": "PIN=marlin\n", "a.py": f"t = '{token}'"})
    text = place.details(mask=MASK).diff
    assert not [word for word in ("b2Xk", "bmV3", "swordfish", "marlin", token) if word in text]
    assert "-export DB=[REDACTED]\n+PIN=[REDACTED]\n" in text and "Only masked values" in text


def test_names_and_content_cannot_forge_lines_or_steer_a_terminal(place):
    with place.turn():
        fill(place.root, {"a\ndeleted b\udcff": "\x1b[2J\u202e\n", "binary": b"\0\1"})
    details = place.details()
    assert details.files.lines == [r"added a\ndeleted b\udcff", "added binary"]
    assert r"+\x1b[2J\u202e" in details.diff and "Not text: 2 bytes" in details.diff


@pytest.mark.parametrize("name", [".env-old", ".env_prod", ".env~", ".envrc.local", "a.env.bak"])
def test_a_spare_copy_of_a_settings_file_is_masked(place, name):
    with place.turn():
        fill(place.root, {name: "DB=swordfish\n", ".environment.md": "DB=shown\n"})
    text = place.details(mask=MASK).diff
    assert "swordfish" not in text and "+DB=[REDACTED]" in text and "+DB=shown" in text


@pytest.mark.parametrize("path", ["", "notes.txt"])
def test_a_settings_file_stays_masked_when_it_is_moved(place, path):
    fill(place.root, {".env": "DB=swordfish\n"})
    with place.turn():
        (place.root / ".env").rename(place.root / "notes.txt")
    text = place.engine.details(str(place.root), None, path and str(place.root / path), MASK).diff
    assert "swordfish" not in text and "+DB=[REDACTED]" in text


def test_gits_own_files_are_listed_but_do_not_fill_the_diff(place):
    with place.turn():
        fill(place.root, {"a": "new\n", ".git/hooks/pre-push": "hook", ".git/HEAD": "main"})
    found = place.details()
    assert found.files.lines == ["added a", "added .git/HEAD", "added .git/hooks/pre-push"]
    assert found.diff.endswith("+new\n# git's own files are not compared (2).\n")
