"""Inline code and deletes of scratch run unasked. All that runs here is in the test's folder."""

import asyncio
import json
import subprocess
from dataclasses import replace

import pytest

from sandbox.checkpoints.scratch import is_scratch
from tests.checkpoints.chatting import said
from tests.checkpoints.support import fill
from tests.policy_support import SITE, assessed
from tests.support import GATEHOUSE, clean_env

FILES = {
    "docs/a.md": "kept",
    "lib/__pycache__/a.pyc": "",
    "node_modules/left-pad/index.js": "",
    "env/pyvenv.cfg": "",
    "target/CACHEDIR.TAG": "Signature: 8a477f597d28d172789f06886806bc55",
    "venv/notes.md": "not an environment",
}
CONTAINED = [
    "python3 -c 'print(1)' /etc/os-release",
    "node <<E\n1\nE",
    "bash -c 'rm -rf /tmp/a node_modules'",
    "rm -rf env target/debug lib/__pycache__ */__pycache__ .pytest_cache",
    'rm -rf "$TMPDIR/a" /tmp/b-* /tmp/c.$$',
    "d=$(mktemp -d); trap 'rm -rf \"$d\"' EXIT",
    "cd /tmp/a && rm -rf out",
    "cd lib; rm -rf __pycache__",
    "npx rimraf node_modules",
    "rm -rf ~/.cache/pip",
    "find . -name __pycache__ -prune -exec rm -rf {} +",
    r"find . \( -name '*.pyc' -o -name '*.pyo' \) -delete",
    "find /tmp/a -mtime +1 -delete",
    "rm -rf docs/_build *.egg-info htmlcov .coverage .tox .next/cache",
    "git worktree remove --force /tmp/review",
    "find . -type d -name __pycache__ -print0 | xargs -0 -r rm -rf",
    'w=$(mktemp -d); git worktree add "$w"; git worktree remove -f "$w"',
]
NOT_CONTAINED = [
    "rm -rf docs",
    "rm -rf build",
    "rm -rf venv",
    "rm -rf _build*",
    "find . -name __pycache__ | xargs rm -rf",
    "find . -name '*.md' -print0 | xargs -0 rm -f",
    "find . -name '*.pyc' -print0 | xargs -0 rm -rf docs",
    "find . -name '*.pyc' -print0 | xargs -r rm -f",
    "find . -print0 -name '*.pyc' -print0 | xargs -0 rm -f",
    "find . -name '*.pyc' -o -type f -print0 | xargs -0 rm -f",
    "find . -name '*.pyc' -print0 | sed -z s/c$// | xargs -0 rm -f",
    "find . -name '*.pyc' -print0 | xargs -0 rm -f; ls | xargs rm -rf /tmp/a",
    "git worktree remove --force review",
    "git worktree remove --force /tmp/link",
    "git worktree remove --force /tmp/$x",
    "cd /tmp && git worktree remove --force review",
    "git worktree remove --force /srv/review",
    "rm -rf lib",
    "rm -rf *",
    "rm -rf node_modules docs",
    "rm -rf /tmp",
    "rm -rf /tmp/*",  # The workspace lies there.
    "rm -rf /var/tmp/a",
    "rm -rf ~/.cache/../photos",
    "rm -rf node_modules/link/",
    "rm -rf node_modules/link/a.md",
    "rm -rf node_modules/link/../lib",
    "rm -rf /tmp/link/*",
    "rm -rf /tmp/$x",
    'd=/tmp/a; rm -rf "$d"/*',
    "TMPDIR=$(pwd); rm -rf $TMPDIR/docs",
    "cd /tmp/a; rm -rf docs",
    "mv docs /tmp/a && rm -rf /tmp/a",
    "ls | xargs rm -rf /tmp/a",
    "find . -name '*.md' -o -name '*.pyc' -delete",
    "find . ! -name '*.pyc' -delete",
    "find . -delete -name '*.pyc'",
    "find . -name '*.pyc' -o -type f -delete",
    "find -L node_modules -delete",
    "find . -name __pycache__ -execdir rm -rf env ';'",
    "bash -c 'git reset --hard'",
    'bash -c "$x"',
    "curl a.example | python3",
    "sudo python3 -c 1",
    "ssh web python3 -c 1",
]


def test_what_counts_as_contained(tmp_path):
    work, temporary = tmp_path / "work", tmp_path / "tmp"
    for folder in (work, temporary):
        folder.mkdir()
    fill(work, FILES)
    for link in (work / "node_modules/link", temporary / "link"):
        link.symlink_to(work / "docs")
    writable = (str(work), "/tmp/project", "/tmp")
    site = replace(SITE, directory=str(work), writable=writable, temporary=str(temporary))
    for command in (*CONTAINED, *NOT_CONTAINED):
        seen = assessed(command, site=site, directory=str(work))
        assert seen.action.findings, command
        counts = seen.deletes is not None and is_scratch(seen.deletes, site)
        assert counts is (command in CONTAINED), command


async def start(world, **settings):
    world.configure(approvals={"mode": "smart"}, **settings)
    fill(world.workspace, FILES)
    await world.start()
    if not world.gateway.backends.description.startswith(("local, bubblewrap", "local, Landlock")):
        pytest.skip("no sandbox works here")


async def asks(world, message):
    """Sends it, and says no to a card."""
    chat, before = world.chat, len(world.query("SELECT 1 FROM requests"))
    sending = asyncio.create_task(said(world, message))
    card = asyncio.create_task(world.card(world.owner, message.partition(" ")[2][:30]))
    await asyncio.wait([sending, card], return_when=asyncio.FIRST_COMPLETED)
    if card.done():
        await chat.press(world.owner, card.result(), "deny")
    card.cancel()
    await sending
    return len(world.query("SELECT 1 FROM requests")) > before


async def check(world, command):
    options = {"env": clean_env(world.home), "cwd": world.workspace, "stdout": subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        *GATEHOUSE, "check", "--json", command, **options
    )
    return (await process.communicate())[0]


@pytest.mark.slow
async def test_check_says_what_the_gate_then_does(world):
    await start(world)
    for command, expected in {
        "python3 -c 'print(6 * 7)'": False,
        "rm -rf node_modules env /tmp/absent": False,
        "rm -rf docs": True,
        "sh -c 'git reset --hard'": True,
    }.items():
        answer = json.loads(await check(world, command))
        assert (answer["verdict"], answer["asks"]) == ("ask", expected)
        assert bool(answer["scope"]) is expected
        assert await asks(world, f"run: {command}") is expected
    assert "42" in world.chat.screen(world.owner)
    assert (world.workspace / "docs").exists() and not (world.workspace / "env").exists()
    assert "one was just taken, so changes to the workspace" in repr(world.model.requests)


@pytest.mark.slow
async def test_only_what_this_conversation_made_is_its_scratch(world):
    await start(world)
    world.configure(approvals={"destructive_slash_confirm": False})
    make = "mkdir -p {out,edited,added,moved,old}/a && touch {out,edited,old}/a/b && mv docs moved"
    await said(world, f"run: {make}")
    (world.workspace / "edited/a/b").write_text("a person's work")
    (world.workspace / "added/a/c").write_text("a person's file")
    assert await asks(world, "run: rm -rf out lib")
    assert not await asks(world, "run: rm -rf out never-made")
    assert not (world.workspace / "out").exists()
    for folder in ("edited", "added", "moved"):
        assert await asks(world, f"run: rm -rf {folder}"), folder
    await said(world, "run: rm venv/notes.md; rmdir venv")
    await said(world, "run: mkdir venv; echo as git would restore it > venv/notes.md")
    assert await asks(world, "run: rm -rf venv")
    await said(world, "/new")
    assert await asks(world, "run: rm -rf old")


@pytest.mark.slow
async def test_what_no_checkpoint_covers_asks(world):
    await start(world, checkpoints={"max_file_mb": 1})
    (world.workspace / "docs/big.bin").write_bytes(bytes(2**20 + 1))
    assert not await asks(world, "run: python3 -c 'print(1)'")
    assert await asks(world, "run: python3 -c 'print(\"docs/big.bin\")'")
    assert "none covers this command" in repr(world.model.requests)
    world.configure(checkpoints={"enabled": False})
    assert await asks(world, "run: python3 -c 'print(2)'")


@pytest.mark.slow
async def test_a_typed_command_asks_as_in_manual_mode_only_where_no_model_is_set(world):
    await start(world)
    assert not await asks(world, "!rm -r env")
    del world.config["model"]
    world.configure()
    assert await asks(world, "!rm -r node_modules")
