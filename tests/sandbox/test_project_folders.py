"""Where the people of a shared thread work, on backends that are not this machine."""

import pytest
import yaml

from core.config.source import ConfigSource
from core.people import Chat, Conversation, Role
from gateway.app import Gateway
from gateway.chat.shares import name_of
from tests.gateway.group import Place, new_thread, restart
from tests.harness import make_world
from tests.sandbox.test_docker import engine  # noqa: F401
from tests.sandbox.test_ssh import server  # noqa: F401

THREAD = Chat("slack", "C1", "1.0")


@pytest.mark.parametrize(
    ("terminal", "one_sandbox"),
    [
        ({"backend": "docker", "cwd": "~/site"}, False),
        ({"backend": "docker", "container_persistent": False}, True),
        ({"backend": "modal"}, True),
    ],
)
async def test_they_have_one_folder_which_is_nobodys_own(home, terminal, one_sandbox):
    home.config.write_text(yaml.safe_dump({"terminal": terminal}))
    gateway = Gateway(ConfigSource(home), daemon=False)
    backends, people = gateway.backends, {"U1": Role.OWNER, "U2": Role.USER}
    try:
        shared, separate = (
            [
                backends.workspace(Conversation(THREAD, id, name), role)
                for id, role in people.items()
            ]
            for name in (name_of(THREAD), "")
        )
        assert (shared[0].key == shared[1].key) is one_sandbox
        assert {each.key for each in shared}.isdisjoint(each.key for each in separate)
        folders = [backends.local_folder(each) for each in (*shared, *separate)]
        assert one_sandbox or (folders[0] == folders[1] and len(set(folders)) == 3)
    finally:
        await gateway.store.close()


async def shares_one_folder(world):
    """Leaves a context file there. Returns the thread."""
    await world.start()
    direct, thread = Place(world), new_thread(world)
    await direct.say(world.owner, "! echo heron > own.txt", "exit 0")
    await thread.say(world.owner, "/share", "now shared")
    await thread.say(world.user, "! echo 'Use tabs.' > AGENTS.md", "exit 0")
    await restart(world)
    listed = await thread.say(world.owner, "! ls", "exit 0")
    assert "AGENTS.md" in listed and "own.txt" not in listed
    assert "AGENTS.md" not in await direct.say(world.user, "! ls", "exit 0")
    return thread


@pytest.mark.slow
async def test_on_docker_they_share_files_and_context_files_but_no_home(home, engine):  # noqa: F811
    home.env.write_text("".join(f"{name}={value}\n" for name, value in engine.env.items()))
    home.env.chmod(0o600)
    async with make_world(home, "telegram", terminal={"backend": "docker"}) as world:
        thread = await shares_one_folder(world)
        assert r"# AGENTS.md\nUse tabs." in await thread.shown(world.other)
        await thread.say(world.owner, "! touch ~/mine", "exit 0")
        await thread.say(world.user, "! test -e ~/mine", "exit 1")


@pytest.mark.slow
async def test_over_ssh_they_share_files(home, server):  # noqa: F811
    terminal = server.settings | {"cwd": "~/site"}
    async with make_world(home, "telegram", terminal=terminal) as world:
        await shares_one_folder(world)
