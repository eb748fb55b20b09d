"""What every backend promises, checked through `Backends`.

Subclass `BackendContract` as `TestSomething`, with a `terminal` fixture that gives the `terminal`
settings and, if the backend needs variables in `.env`, an `env` fixture. The far side needs only
a POSIX shell and busybox's programs. An SSH server must accept `CONTRACT_*` variables.
"""

import asyncio
import errno

import pytest

from sandbox.commands.output import HEAD, TAIL
from sandbox.commands.script import InvalidAction
from tests.sandbox.driver import BOT_TOKEN, conversation, driving

AWKWARD = "a b  'c' \"d\" $HOME `id` \\n ; é 日本"
#: A grandchild that adds to a file for as long as it lives, for two minutes at most.
BEATING = "(sh -c 'for i in $(seq 2400); do echo x >> beats; sleep 0.05; done' &); sleep 120"


async def has_stopped_beating(box):
    compare = 'a=$(wc -c < beats); sleep 0.4; test "$a" = "$(wc -c < beats)"'
    return (await box.run(compare)).status == 0


class BackendContract:
    #: Whether the backend puts credential files where `credential_path` says.
    mounts_files = True
    credential_path = '"${GATEHOUSE_HOME:-/root/.gatehouse}"/service.json'

    @pytest.fixture
    def env(self):
        return {}

    @pytest.fixture
    async def box(self, home, terminal, env):
        (home.path / "service.json").write_text("service-credential")
        passed = ["CONTRACT_PASSED", "TELEGRAM_BOT_TOKEN"]
        settings = {"env_passthrough": passed, "credential_files": ["service.json"], **terminal}
        values = {"CONTRACT_PASSED": AWKWARD.replace("é 日本", ""), "CONTRACT_KEPT": "kept-back"}
        async with driving(home, settings, {**values, **env}) as box:
            assert "not working" not in box.backends.description, box.backends.warnings
            yield box

    async def test_gives_the_exit_status_and_both_streams(self, box):
        outcome = await box.run("echo out; echo err >&2; exit 7")
        assert (outcome.status, sorted(outcome.output.split())) == (7, ["err", "out"])
        assert (await box.run("true")).text == "exit 0"
        assert (await box.run("no-such-program-here")).status == 127

    async def test_the_command_arrives_unchanged_and_has_no_input(self, box):
        assert await box.output(f"cat <<'END'\n{AWKWARD}\nEND\ncat") == AWKWARD

    async def test_an_editor_ends_at_once_and_says_what_to_do(self, box):
        outcome = await box.run('sh -c "$VISUAL notes.txt"')
        if (await box.run("command -v printenv")).status:  # Debian's Busybox has none.
            assert outcome.status == 127
        else:
            assert outcome.status == 1 and "Give the text in an option or a file" in outcome.output

    async def test_long_output_keeps_its_start_and_end(self, box):
        output = await box.output("seq 1 100000")
        assert output.startswith("1\n2\n") and output.endswith("99999\n100000")
        assert len(output) < HEAD + TAIL + 200

    async def test_cd_lasts_until_a_reset(self, box):
        start = box.site.directory
        await box.output('mkdir -p "it\'s a dir" && cd "it\'s a dir"')
        assert (await box.output("pwd")).endswith("/it's a dir")
        assert box.site.directory.endswith("/it's a dir")
        await box.backends.reset(conversation())
        assert box.site.directory == start
        assert await box.output("ls -d it*") == "it's a dir"

    @pytest.mark.parametrize("directory", ["relative", "/a\nb", "/a\0b"])
    async def test_a_bad_directory_reaches_no_backend(self, box, directory):
        with pytest.raises(InvalidAction):
            await box.run("true", directory=directory)

    async def test_a_grant_is_spent(self, box):
        grant = box.grant("echo x >> once")
        await box.backends.run(grant, box.workspace)
        with pytest.raises(RuntimeError):
            await box.backends.run(grant, box.workspace)
        assert await box.output("cat once") == "x"

    async def test_a_timeout_kills_on_the_far_side(self, box):
        await box.output("touch beats")
        outcome = await box.run(f"echo begun; {BEATING}", timeout=1.5)
        assert outcome.timed_out
        assert await has_stopped_beating(box)

    async def test_cancelling_kills_on_the_far_side(self, box):
        task = asyncio.create_task(box.run(BEATING))
        await box.until("test -s beats")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await has_stopped_beating(box)

    async def test_files_are_the_ones_that_commands_see(self, box):
        data = bytes(range(256)) * 400
        await box.write("new folder/it's.bin", data)
        assert await box.read("new folder/it's.bin") == data
        assert await box.output("cat new*/*.bin | wc -c") == str(len(data))
        await box.output("echo old > run.sh; chmod 750 run.sh")
        await box.write("run.sh", b"new\n")
        assert (await box.output("stat -c %a run.sh; cat run.sh")).split() == ["750", "new"]

    async def test_file_errors_are_those_of_open(self, box):
        await box.output("mkdir folder; printf 12345 > five")
        assert await box.read("five", limit=5) == b"12345"
        for path, code in [("five", errno.EFBIG), ("no", errno.ENOENT), ("folder", errno.EISDIR)]:
            with pytest.raises(OSError) as caught:
                await box.read(path, limit=4)
            assert caught.value.errno == code

    async def test_only_passed_variables_arrive(self, box):
        # Saved and read back, since masking would hide a leak in the output.
        await box.output('env > all; printf %s "$CONTRACT_PASSED" > passed')
        assert (await box.read("passed")).decode() == box.source.current.env["CONTRACT_PASSED"]
        everything = (await box.read("all")).decode()
        assert BOT_TOKEN not in everything and "kept-back" not in everything
        box.workspace.passthrough.add("CONTRACT_KEPT")
        await box.output('test "$CONTRACT_KEPT" = kept-back')
        await box.backends.reset(conversation())
        await box.output('test -z "$CONTRACT_KEPT"')

    async def test_credential_files_arrive_and_cannot_be_changed(self, box, home):
        if not self.mounts_files:
            assert "service-credential" not in (await box.run("cat service.json")).output
            return
        assert await box.output(f"cat {self.credential_path}") == "service-credential"
        await box.run(f"echo changed > {self.credential_path}")
        assert (home.path / "service.json").read_text() == "service-credential"

    async def test_closing_ends_what_runs(self, box):
        running = await box.backends.launch(box.grant(BEATING), box.workspace, timeout=None)
        await box.until("test -s beats")
        await box.backends.close()
        assert running.ended.done()
        await self.check_cleaned_up(box)

    async def check_cleaned_up(self, box):
        """Called after the machine has closed. Override it to look for what is left behind."""
