"""What the remote backends promise beyond the contract of every backend."""

import asyncio
import errno

import pytest

from approvals.actions import Place
from sandbox.commands.script import MAX_COMMAND_BYTES
from tests.sandbox.contract import BackendContract
from tests.sandbox.driver import conversation, driving


class RemoteContract(BackendContract):
    async def test_awkward_commands_and_values_arrive_whole(self, box):
        quotes = "'" * (MAX_COMMAND_BYTES - 100)
        assert await box.output(f'printf %s "{quotes}" | wc -c') == str(len(quotes))
        assert (await box.run("exit 255")).status == 255  # Also ssh's own status for a failure.
        assert await box.output("sleep 100 & echo not held up") == "not held up"

    async def test_a_write_follows_links_and_a_failed_one_leaves_nothing(self, box):
        await box.output("echo old > real; ln -s real link; mkdir folder")
        await box.write("link", b"")
        assert await box.read("real") == b""
        for path, code in [("folder", errno.EISDIR), ("real/below", errno.ENOTDIR)]:
            with pytest.raises(OSError) as caught:
                await box.write(path, b"x")
            assert caught.value.errno == code
        assert (await box.output("ls -A")).split() == ["folder", "link", "real"]

    async def test_another_person_has_another_workspace(self, box):
        await box.output("touch mine")
        assert await box.of("2002").output("ls -A") == ""


class SandboxContract(RemoteContract):
    """Needs a `far` fixture with `running()`, a count, and `await vanish()`."""

    async def test_one_sandbox_is_reused_and_replaced_if_it_vanishes(self, box, far):
        assert (box.site.isolated, box.site.place) == (True, Place.SANDBOX)
        assert far.running() == 0
        await asyncio.gather(box.output("touch /tmp/a"), box.output("touch /tmp/b"))
        await box.output("test -e /tmp/a -a -e /tmp/b")
        assert far.running() == 1
        await far.vanish()
        assert await box.output(f"echo x >> once; cat once {self.credential_path}") == (
            "x\nservice-credential"
        )
        await box.backends.close()
        assert far.running() == 0

    @pytest.mark.parametrize("persistent", [True, False])
    async def test_an_idle_sandbox_stops_and_keeps_files_if_persistent(
        self, home, terminal, env, far, persistent
    ):
        settings = {**terminal, "container_persistent": persistent}
        async with driving(home, {**settings, "lifetime_seconds": 0.05}, env) as box:
            await box.output("touch kept ~/kept")
            async with asyncio.timeout(60):
                while far.running():
                    await asyncio.sleep(0.1)
        async with driving(home, settings, env) as box:
            assert ((await box.run("test -e kept -a -e ~/kept")).status == 0) is persistent

    async def test_skills_and_credentials_follow_the_conversation(self, box, home):
        await box.output("touch /tmp/same-sandbox")
        skill = home.skills / "gifs"
        skill.mkdir(parents=True)
        (skill / "run.sh").write_text("#!/bin/sh\necho from the skill")
        (skill / "run.sh").chmod(0o700)
        (skill / "link").symlink_to(home.env)
        (home.path / "token.json").write_text("first")
        box.workspace.skill_folders.add(skill)
        box.workspace.credential_files.add("token.json")
        assert await box.read("/root/.gatehouse/token.json") == b"first"
        (home.path / "token.json").write_text("renewed ")
        look = '(cd "$HERMES_HOME"; cat token.json; skills/gifs/run.sh; ls skills/gifs)'
        assert await box.output(look) == "renewed from the skill\nrun.sh"
        await box.backends.reset(conversation())
        await box.output('test -e /tmp/same-sandbox -a ! -e "$GATEHOUSE_HOME/token.json"')
