"""The file tools on other backends: a real OpenSSH server, and the Docker stand-in."""

import base64

import pytest

from tests.harness import make_world
from tests.pdfs import document
from tests.sandbox.test_docker import engine
from tests.sandbox.test_ssh import server
from tests.tool_support import call, put

__all__ = ["engine", "server"]
pytestmark = pytest.mark.slow

PLANT = """\
mkdir -p ~/.ssh && echo decoy > ~/.ssh/id_rsa && echo decoy > .env
ln -s ~/.ssh keys && ln -s .env soft && ln .env hard
"""


@pytest.fixture(params=["ssh", "docker"])
def terminal(request, monkeypatch):
    if request.param == "ssh":
        return request.getfixturevalue("server").settings
    for name, value in request.getfixturevalue("engine").env.items():
        monkeypatch.setenv(name, value)
    return {"backend": "docker"}


async def test_the_tools_and_the_guard_work_there_too(home, terminal):
    put(home.skills / "greet/SKILL.md", "# Greets")
    put(home.skills / "greet/words", "good morning")
    async with make_world(home, "telegram", terminal=terminal) as world:
        await world.start()
        name = "a b/$(c) é.txt"
        assert "Created" in await call(world, "write_file", path=name, content="one\r\n")
        await call(world, "patch", path=name, old_string="one", new_string="two\nthree")
        assert "Moved" in await call(world, "patch", path=name, move_to="d/e.txt")
        assert await call(world, "read_file", path="d/e.txt") == "two\nthree\n"
        await call(world, "send_file", path="d/e.txt")
        assert [m.file for m in world.chat.messages if m.file] == [("e.txt", b"two\r\nthree\r\n")]

        await call(world, "write_file", path="plant", content=PLANT)
        await call(world, "terminal", command="sh plant")
        assert "Deleted" in await call(world, "patch", path="plant", delete=True)
        assert "does not exist" in await call(world, "read_file", path="plant")
        for path in ("~/.ssh/id_rsa", "keys/id_rsa", "soft"):
            assert "Read denied" in await call(world, "read_file", path=path)
        assert "without '..'" in await call(world, "read_file", path="keys/../d/e.txt")
        assert "hard link" in await call(world, "read_file", path="hard")
        assert "Write denied" in await call(world, "write_file", path="keys/new", content="x")
        assert "Move denied" in await call(world, "patch", path="keys/id_rsa", move_to="mine")
        assert "ERROR" in await call(world, "patch", path="soft", old_string="de", new_string="")
        found = await call(world, "search_files", pattern="decoy|three")
        assert found.startswith("d/e.txt:2: three\n[Not searched: 1 ")

        folder = (await call(world, "skill_view", name="greet")).partition("files are in ")[2]
        assert await call(world, "skill_view", name="greet", file_path="words") == "good morning"
        if terminal["backend"] == "docker":
            line = f"cat {folder.partition(';')[0]}/words"
            assert "good morning" in await call(world, "terminal", command=line)


async def test_a_pdf_there_is_read_as_text(home, terminal):
    async with make_world(home, "telegram", terminal=terminal) as world:
        await world.start()
        encoded = base64.b64encode(document("Total: 41")).decode()
        await call(world, "write_file", path="api/encoded", content=encoded)
        await call(world, "write_file", path="api/AGENTS.md", content="Use tabs.")
        await call(world, "terminal", command="base64 -d api/encoded > a.pdf")
        assert await call(world, "read_file", path="a.pdf") == "[Page 1 of 1]\nTotal: 41"
        if terminal["backend"] == "docker":  # Its workspace is a folder of this machine.
            assert "# api/AGENTS.md\\nUse tabs." in str(world.model.requests[-1])
