"""Every protected path here is a decoy beneath the test's own home."""

import json

import pytest

from approvals.actions import Site
from core.config.schema import Config
from sandbox.base.backend import Workspace
from sandbox.files.access import Files
from sandbox.files.path_guard import PathGuard
from tests.harness import make_world
from tests.sandbox.conftest import mechanism
from tests.standins.model import Step, turns
from tests.support import until
from tests.tool_support import begin, call, put

__all__ = ["mechanism"]

PROTECTED = "is a protected system/credential file."
STORES = [".ssh/id_rsa", ".ssh/authorized_keys", ".aws/credentials", ".kube/config", ".netrc"]
SECRET_FILES = [
    *(".anthropic_oauth.json", "auth/google_oauth.json", "cache/bws_cache.json", "vault/a"),
    *("cache/bws_cache.enc.json", "browser-profile/a", "mcp-tokens/a", "pairing/a", "auth.json"),
    *("webhook_subscriptions.json", "cron/jobs.json", "profiles/b/.env", "profiles/b/config.yaml"),
]
NT_PATHS = [r"\??\UNC\h\s", r"\\.\pipe\x", r"\\?\UNC\h\s", r"\\?\globalroot\x", "//?/UNC/h/s"]


@pytest.fixture(params=[pytest.param("auto", marks=pytest.mark.slow), "off"])
async def yolo(request, home):
    """Nothing asks here, so only the guard stands in the way: with the sandbox and without."""
    settings = {"approvals": {"mode": "off"}, "terminal": {"sandbox": request.param}}
    async with make_world(home, "telegram", agent={"max_repeats": 100}, **settings) as world:
        await world.start()
        yield world


async def each(world, tool, paths, **arguments):
    world.model.script(Step(calls=[(tool, {"path": str(p), **arguments}) for p in paths]), "Done.")
    before = len(world.chat.messages)
    await world.chat.say(world.owner, "go")
    await until(lambda: any("Done." in m.text for m in world.chat.messages[before:]))
    await world.idle()
    return [said for _, said, _ in turns(world.model.requests[-1])[-len(paths) :]]


async def test_protected_files_are_neither_written_nor_read_in_any_mode(yolo, home, tmp_path):
    paths = [put(tmp_path / name) for name in (*STORES, ".hermes/.env")]
    paths += [put(home.path / name) for name in SECRET_FILES]
    paths += [put(home.env, "# decoy-content\n"), home.config]
    before = [path.read_bytes() for path in paths]
    for path, told in zip(paths, await each(yolo, "write_file", paths, content="x"), strict=True):
        assert f"Write denied: '{path}' {PROTECTED}" in told
    for told in await each(yolo, "read_file", paths):
        assert "Read denied" in told
    assert [path.read_bytes() for path in paths] == before
    assert not any(message.buttons for message in yolo.chat.messages)


async def test_links_dots_and_letter_case_do_not_get_round_the_guard(yolo, tmp_path):
    key, work = put(tmp_path / "dotfiles/ssh/id_rsa"), yolo.workspace
    (tmp_path / ".ssh").symlink_to(key.parent)
    (work / "file").symlink_to(key)
    (work / "folder").symlink_to(tmp_path / ".ssh")
    (work / "dangling").symlink_to(tmp_path / ".aws/credentials")
    paths = ["file", "folder/id_rsa", "dangling", "a/../../.ssh/id_rsa", "~/.SSH/Id_Rsa", key]
    paths += ["~/.ſsh/id_rsa", f"/{tmp_path}//./.ssh/id_rsa", f"/proc/self/root{key}"]
    told = await each(yolo, "write_file", paths, content="x") + await each(yolo, "read_file", paths)
    assert all(PROTECTED in text for text in told), told
    (work / "hard").hardlink_to(key)
    assert "hard link" in await call(yolo, "read_file", path="hard")
    assert "hard link" in await call(yolo, "write_file", path="hard", content="x")
    assert key.read_text() == "decoy-content\n" and not (tmp_path / ".aws").exists()


async def test_going_up_from_a_link_is_refused_since_it_names_two_files(yolo):
    top, inner = put(yolo.workspace / "top", "TOP"), put(yolo.workspace / "sub/top", "SUB")
    put(yolo.workspace / "ln/deep/file")
    (yolo.workspace / "sub/l").symlink_to("../ln")
    paths = ["sub/l/../top", "sub/l/deep/../../top", f"{yolo.workspace}/sub/l/.//../top"]
    told = await each(yolo, "read_file", paths) + await each(yolo, "write_file", paths, content="x")
    assert all("without '..'" in text for text in told), told
    assert (top.read_text(), inner.read_text()) == ("TOP", "SUB")
    plain, through = await each(yolo, "read_file", ["sub/../top", "sub/l/deep/../deep/file"])
    assert "TOP" in plain and "decoy-content" in through


@pytest.mark.parametrize("swapped", ["box/notes", "box"])
async def test_a_swap_between_the_check_and_the_open_fails(yolo, monkeypatch, swapped):
    work, read = yolo.workspace, Files.read
    secret = put(work / "other/.env")
    put(work / "other/notes")
    put(work / "box/notes", "plain")

    async def swap_then_read(files, limit):
        (work / swapped).rename(work / "aside")
        (work / swapped).symlink_to(secret if "/" in swapped else secret.parent)
        return await read(files, limit)

    monkeypatch.setattr(Files, "read", swap_then_read)
    told = await call(yolo, "read_file", path="box/notes")
    assert told.startswith("ERROR") and "decoy" not in told


async def test_a_folder_swapped_while_the_card_is_open_is_not_written(world, tmp_path):
    folder, store = put(tmp_path / "outside/x").parent, put(tmp_path / ".ssh/x").parent
    result = await begin(world, "write_file", path=f"{folder}/authorized_keys", content="key")
    card = await world.card(world.owner, "+key")
    folder.rename(tmp_path / "aside")
    folder.symlink_to(store)
    await world.chat.press(world.owner, card, "once")
    assert "ERROR" in await result() and not (store / "authorized_keys").exists()


async def test_project_env_files_can_be_written_but_not_read(yolo):
    names = [".env", "app/.env.local", ".env.production", ".envrc", "app/.ENV"]
    assert all(
        "Created" in told for told in await each(yolo, "write_file", names, content="A=1\nB=22\n")
    )
    assert all("Read denied" in told for told in await each(yolo, "read_file", names))
    assert "Changed" in await call(yolo, "patch", path=".env", old_string="A=1", new_string="A=3")
    assert "whole lines" in await call(yolo, "patch", path=".env", old_string="B=2", new_string="B")
    assert "real value" in await call(yolo, "write_file", path=".env", content="B=[REDACTED]")
    assert "Move denied" in await call(yolo, "patch", path=".env", move_to="plain.txt")
    assert (yolo.workspace / ".env").read_text() == "A=3\nB=22\n"
    put(yolo.workspace / ".env.example", "A=")
    assert await call(yolo, "read_file", path=".env.example") == "A="


async def test_search_shows_nothing_that_read_refuses(yolo, home, tmp_path):
    for path in (tmp_path / ".ssh/id_rsa", home.path / "auth.json", yolo.workspace / "a/.env"):
        put(path)
    put(yolo.workspace / "two\nlines/.env")
    (yolo.workspace / "soft").symlink_to(tmp_path / ".ssh/id_rsa")
    (yolo.workspace / "folder").symlink_to(tmp_path / ".ssh")
    (yolo.workspace / "hard").hardlink_to(yolo.workspace / "a/.env")
    put(yolo.workspace / "plain", "decoy in plain sight")
    found = await call(yolo, "search_files", pattern="decoy", path="~")
    assert found.startswith("work/plain:1: decoy in plain sight\n[Not searched: 1 ")
    names = await call(yolo, "search_files", pattern="*", target="files", path="~")
    assert "work/plain" in names and not any(n in names for n in ("id_rsa", "auth.json", ".env"))
    for told in await each(yolo, "search_files", ["folder", "a/.env", "~/.gatehouse"], pattern="."):
        assert "Read denied" in told


async def test_nt_paths_are_refused_as_they_stand(yolo):
    for tool, arguments in (("read_file", {}), ("search_files", {"pattern": "x"})):
        assert all("NT/device" in told for told in await each(yolo, tool, NT_PATHS, **arguments))
    assert all("NT/device" in t for t in await each(yolo, "write_file", NT_PATHS, content="x"))
    ordinary = [r"\\?\C:\notes.txt", r"\\server\share"]
    assert all("Created" in t for t in await each(yolo, "write_file", ordinary, content="x"))


async def test_safe_roots_block_with_their_own_message_and_the_verb(home, tmp_path, monkeypatch):
    one, two = tmp_path / "work/one", tmp_path / "work/two"
    monkeypatch.setenv("HERMES_WRITE_SAFE_ROOT", f"{one}:{two}/::{tmp_path}/.ssh")
    async with make_world(home, "telegram") as world:
        await world.start()
        stray, key = put(world.workspace / "one-more/x"), put(tmp_path / ".ssh/id_rsa")
        for path in ("one/a", "two/deep/b"):
            assert "Created" in await call(world, "write_file", path=path, content="x")
        (one / "out").symlink_to(stray.parent)
        outside = f"is outside HERMES_WRITE_SAFE_ROOT ({one}:{two}:{key.parent})"
        for path, why, other in ((stray, outside, PROTECTED), (key, PROTECTED, "SAFE_ROOT")):
            for verb, tool, arguments in (
                ("Write", "write_file", {"path": str(path), "content": "x"}),
                ("Write", "patch", {"path": str(path), "old_string": "decoy", "new_string": "x"}),
                ("Delete", "patch", {"path": str(path), "delete": True}),
                ("Move", "patch", {"path": str(path), "move_to": "one/c"}),
                ("Move", "patch", {"path": "one/a", "move_to": str(path)}),
            ):
                told = await call(world, tool, **arguments)
                assert f"{verb} denied: '{path}' {why}" in told and other not in told
            assert path.read_text() == "decoy-content\n"
        assert outside in await call(world, "write_file", path="one/out/x", content="x")
        assert not any(message.old_buttons for message in world.chat.messages)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_the_ssh_client_config_asks_and_fails_closed_unattended(home, tmp_path, sandbox):
    path = put(tmp_path / ".ssh/config", "Host decoy-content\n")
    settings = {"terminal": {"sandbox": sandbox}, "approvals": {"single_query_mode": "approve"}}
    async with make_world(home, "telegram", **settings) as world:
        change = {"path": "~/.ssh/config", "old_string": "", "new_string": "Host box\n"}
        unattended = await world.cli("chat", "-q", f"tool: patch {json.dumps(change)}")
        assert "nobody is here" in unattended.stdout
        await world.start()
        result = await begin(world, "patch", **change)
        card = await world.card(world.owner, "+Host box")
        assert ("decoy" in card.text) == (sandbox == "off") and len(card.buttons) == 4
        await world.chat.press(world.owner, card, "once")
        await result()
        assert path.read_text() == "Host decoy-content\nHost box\n"
        assert "Delete denied" in await call(world, "patch", path=str(path), delete=True)
        path.unlink()
        path.symlink_to(put(tmp_path / ".ssh/authorized_keys"))
        assert PROTECTED in await call(world, "patch", **change)


async def test_without_a_sandbox_a_start_up_file_still_asks(home, tmp_path):
    async with make_world(home, "telegram", terminal={"sandbox": "off"}) as world:
        await world.start()
        assert "Created" in await call(world, "write_file", path="~/notes", content="x")
        await begin(world, "write_file", path="~/.bashrc", content="alias a=b")
        assert "login-file" in (await world.card(world.owner, "+alias a=b")).text


async def test_the_tools_see_what_commands_see(home, tmp_path, mechanism):
    put(tmp_path / ".kube/config", "exposed")
    async with make_world(home, "telegram", terminal={"readable": ["~/.kube"]}) as world:
        await world.start()
        assert await call(world, "read_file", path="~/.kube/config") == "exposed"
        assert PROTECTED in await call(world, "write_file", path="~/.kube/config", content="x")
        theirs = str(put(world.workspace / "plans"))
        assert "Read denied" in await call(world, "read_file", user=world.user, path=theirs)
        assert "Created" in await call(world, "write_file", user=world.user, path="a", content="1")
        assert "a:1: 1" in await call(world, "search_files", user=world.user, pattern="1")
        if mechanism == "bubblewrap":
            await call(world, "write_file", path="/tmp/private-note", content="in the sandbox")
            assert "in the sandbox" in await call(
                world, "terminal", command="cat /tmp/private-note"
            )


@pytest.mark.parametrize(
    "path",
    [
        *("/etc/sudoers", "/etc/sudoers.d/x", "/ETC/passwd", "/dev/sda", "/proc/sys/kernel/x"),
        *("/home/other/.ssh/config", "/opt/gateway/approvals/gate.py"),
        "~/.config/systemd/user/gatehouse-gateway.service",
    ],
)
def test_system_files_are_judged_protected_without_touching_them(home, tmp_path, path):
    site = Site("/work", "/home/me", gateway_paths=("/opt/gateway",), writable=("/work",))
    workspace = Workspace("key", "telegram", tmp_path, tmp_path / "tmp", tmp_path / "cache")
    guard = PathGuard(site, Config(), home, workspace, local=False)
    assert PROTECTED in guard.judge(path, "Write", attended=True).findings[0].why
