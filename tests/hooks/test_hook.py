"""The installed hook command, run through a shell as the coding programs run it."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from core import local_socket
from core.database import transaction
from gatehouse import AsyncClient
from gatehouse.commands.hook import command as hook_command
from gatehouse.hooks import run
from gatehouse.hooks.programs import PROGRAMS
from gateway.services.approval_api import tokens
from tests.support import clean_env, cli, until

SHELL_TOOLS = {"claude": "Bash", "codex": "Bash", "gemini": "run_shell_command"}


class Hook:
    def __init__(self, home, directory, name="claude", *options):
        self.home, self.directory, self.program = home, directory, PROGRAMS[name]
        assert CliRunner().invoke(hook_command, ["install", name, *options]).exit_code == 0
        settings = json.loads(Path(self.program.settings()[0]).read_text())
        self.command = settings["hooks"][self.program.event][0]["hooks"][0]["command"]

    def call(self, tool, cwd=None, **fields):
        call = {"hook_event_name": self.program.event, "cwd": str(cwd or self.directory)}
        return call | {"session_id": "one", "tool_name": tool, "tool_input": fields}

    def shell(self, command, **more):
        return self.call(SHELL_TOOLS[self.program.name], command=command, **more)

    def bare(self, *more):
        """Without the wrapper, so that the status is the hook's own."""
        self.command = " ".join(("exec", self.command.partition(" || ")[0], *more))
        return self

    async def start(self, call, **env):
        process = await asyncio.create_subprocess_shell(
            self.command,
            env=clean_env(self.home, **env),
            cwd=self.directory,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        )
        if call is not None:
            process.stdin.write(call if isinstance(call, bytes) else json.dumps(call).encode())
            process.stdin.close()
        return process

    async def refusal(self, call, **env):
        return await refusal_of(await self.start(call, **env))


async def refusal_of(process):
    """Empty for a yes, which must be silent."""
    said, why = await process.stdout.read(), await process.stderr.read()
    assert (await process.wait(), said) == (2 if why else 0, b"")
    return why.decode()


async def spoken_by(process):
    """What a hook that lets the call go ahead tells the program."""
    said, why = await process.stdout.read(), await process.stderr.read()
    assert (await process.wait(), why) == (0, b"")
    return json.loads(said)["hookSpecificOutput"]["permissionDecision"] if said else ""


async def denied_on_a_card(world, hook, call, text):
    process = await hook.start(call)
    card = await world.card(world.owner, text)
    await world.chat.press(world.owner, card, "deny")
    assert "said no" in await refusal_of(process)
    await until(lambda: not card.buttons)
    return card.text


@pytest.mark.parametrize("name", PROGRAMS)
async def test_a_harmless_command_passes_in_silence_and_a_dangerous_one_asks(world, name):
    hook = Hook(world.home, world.workspace, name)
    assert await hook.refusal(hook.shell("git status")) == ""
    assert "BLOCKED" in await hook.refusal(hook.shell(f"gatehouse hook uninstall {name}"))
    process = await hook.start(hook.shell("rm -r build"))
    card = await world.card(world.owner, "rm -r build")
    assert hook.program.title in card.text and str(world.workspace) in card.text
    assert "this session of the program" in card.text and "/new" not in card.text
    await world.chat.press(world.owner, card, "session")
    assert await spoken_by(process) == ("allow" if name == "claude" else "")
    assert await hook.refusal(hook.shell("rm -r build")) == ""
    await until(lambda: not card.buttons)
    await denied_on_a_card(world, hook, hook.shell("rm -r build") | {"session_id": "two"}, "rm -r")


async def test_a_yes_does_not_lift_claude_codes_sandbox_which_the_card_never_named(world):
    hook = Hook(world.home, world.workspace)
    process = await hook.start(hook.shell("rm -r build", dangerouslyDisableSandbox=True))
    await world.chat.press(world.owner, await world.card(world.owner, "rm -r build"), "once")
    assert await spoken_by(process) == ""


async def test_each_of_claudes_tools_is_judged_and_its_change_shown(world):
    hook, path = Hook(world.home, world.workspace), str(world.home.path.parent / ".bashrc")
    edit = {"old_string": "before", "new_string": "after\nmore"}
    for call, shown in (
        (hook.call("Write", file_path=path, content="new"), "+new"),
        (hook.call("Edit", file_path=path, **edit), "-before\n+after\n+more"),
        (hook.call("MultiEdit", file_path=path, edits=[edit, edit]), "+more\n-before"),
        (hook.call("NotebookEdit", notebook_path=path, new_source="cell"), "+cell"),
        (hook.call("Monitor", command="rm -r logs"), "rm -r logs"),
        (hook.call("PowerShell", command="Get-Date"), "Get-Date"),
    ):
        await denied_on_a_card(world, hook, call, shown)
    large = hook.call("Write", file_path="data.txt", content="\ud800é\n" * 500_000)
    assert await hook.refusal(large) == ""


async def test_every_path_of_a_patch_is_judged(world):
    hook, config = Hook(world.home, world.workspace, "codex"), world.home.config

    def patch(*lines):
        return "\n".join(("*** Begin Patch", "*** Add File: a", "+x", *lines, "*** End Patch"))

    quoted = patch(f"+*** Add File: {config}")
    assert await hook.refusal(hook.call("apply_patch", command=quoted)) == ""
    for call in (
        hook.call("apply_patch", command=patch(f"  *** Delete File: {config}\r")),
        hook.call("apply_patch", command=patch("*** Update File: b", f"*** Move to: {config}")),
        hook.shell(f"true; apply_patch <<'EOF'\n{patch(f'*** Update File: {config}')}\nEOF"),
    ):
        assert "BLOCKED: Write denied" in await hook.refusal(call)
    many = patch(*(f"*** Delete File: {number}" for number in range(run.MAX_FILES)))
    assert "over 200 files" in await hook.refusal(hook.call("apply_patch", command=many))
    # The model chooses this directory, so it is not taken for the project.
    elsewhere = hook.shell("rm /srv/shop/data.db", cwd="/srv/shop")
    await denied_on_a_card(world, hook, elsewhere, "in /srv/shop")
    assert await hook.refusal(hook.shell("grep -e apply_patch -e '*** Begin Patch' a")) == ""


async def test_geminis_paths_are_judged_as_gemini_reads_them(world):
    hook = Hook(world.home, world.workspace, "gemini")
    for path in ("@.gemini/settings.json", "%2egemini/settings.json"):
        call = hook.call("write_file", file_path=path, content="{}")
        await denied_on_a_card(world, hook, call, f"{world.workspace}/.gemini/settings.json")
    searched = hook.call("replace", file_path="settings.json", old_string="a", new_string="b")
    assert "Give its full path" in await hook.refusal(searched)
    (world.workspace / "settings.json").touch()
    assert await hook.refusal(searched) == ""
    await denied_on_a_card(world, hook, hook.shell("rm -r x", dir_path="sub"), "work/sub")


async def test_an_agent_cannot_switch_off_its_hook(world):
    user_home, work = world.home.path.parent, str(world.workspace)
    own = user_home / "elsewhere/settings.json"
    (world.workspace / "link").symlink_to(own)
    with transaction(world.home) as db:
        client = AsyncClient(tokens.create(db, "agent", time.time()), guarded=[str(own)])
    world.configure(gateway={"owners": ["discord:1"]})  # So that a question ends at once.
    asks = "undeliverable"
    for text, directory, state in (
        (f"echo {{}} > {own}", work, "blocked"),
        ("sed -i s/a/b/ settings.json", own.parent, "blocked"),
        ("bash -c 'cp x link'", work, "blocked"),
        ("rm ~/elsewhere/*.json", work, "blocked"),
        ("mv ~/elsewhere x", work, asks),
        ("echo {} > $CLAUDE_CONFIG_DIR/settings.json", work, asks),
        ("cd .claude && echo {} | tee settings.local.json", work, asks),
        ("cp -r template .codex", work, asks),
        ("frobnicate .codex/config.toml", work, asks),
        ("""python -c 'open(".gemini/settings.json", "w")'""", work, asks),
        ("cat .claude/settings.json; jq . .claude/settings.json", work, "allowed"),
        ("mkdir -p .claude && git add .claude && echo {} > settings.json", work, "allowed"),
        ("echo x > hosts", "/etc", asks),
        ("echo x > etc/hosts", "/", asks),
    ):
        assert (await client.check(text, directory=directory)).state == state, text
    (world.workspace / "deep").symlink_to(user_home / "elsewhere/deep")
    for text, directory, state in (
        ("link", work, "blocked"),
        ("deep/../settings.json", work, "blocked"),
        ("hooks.json", user_home / ".codex", "blocked"),
        ("id_rsa", user_home / ".ssh", "blocked"),
        ("hosts", "/etc", asks),
        (".Claude/Settings.json", work, asks),
        (".claude/commands/review.md", work, "allowed"),
        ("~/.claude/plans/plan.md", work, "allowed"),
        ("app.py", user_home / ".codex/worktrees/1/app", "allowed"),
    ):
        assert (await client.check_write(text, directory=directory)).state == state, text


async def test_unknown_and_oversized_input_is_denied_with_its_cause(world):
    hook = Hook(world.home, world.workspace).bare()
    fine = hook.shell("ls")
    for call, cause in (
        (b"", "not JSON"),
        (b'"\xff"', "not JSON"),
        (b"[]", "PreToolUse"),
        (b"[" * 100_000, "RecursionError"),
        (b" " * (run.MAX_INPUT_BYTES + 1), "16,777,216 bytes"),
        (fine | {"hook_event_name": "PostToolUse"}, "PreToolUse"),
        (fine | {"tool_name": "Teleport"}, "not 'Teleport'"),
        (fine | {"cwd": "here"}, "`cwd`"),
        (fine | {"tool_input": None}, "`tool_input`"),
        (hook.shell(["ls"]), "`command`"),
        (hook.shell("x" * 200_001), "200000"),
        (hook.shell("x" * 2_000_000), "refused the call"),
    ):
        assert cause in await hook.refusal(call)


async def test_a_hook_without_its_token_or_gateway_denies(world):
    hook = Hook(world.home, world.workspace).bare()
    with transaction(world.home) as db:
        tokens.revoke(db, "hook-claude", time.time())
    assert "revoked" in await hook.refusal(hook.shell("ls"))
    (world.home.path / "tokens/hook-claude").unlink()
    assert "gatehouse hook install claude" in await hook.refusal(hook.shell("ls"))
    hook = Hook(world.home, world.workspace).bare()
    assert await hook.refusal(hook.shell("ls")) == ""
    await world.stop()
    assert "cannot be reached" in await hook.refusal(hook.shell("ls"))


async def test_a_silent_gateway_or_an_endless_input_is_denied_at_the_deadline(home, tmp_path):
    hook = Hook(home, tmp_path).bare("--timeout", "1")
    with socket.socket(socket.AF_UNIX) as silent, local_socket.address(str(home.path)) as address:
        silent.bind(address)
        silent.listen()
        waiting = [await hook.start(call) for call in (hook.shell("ls"), None)]
        for process in waiting:
            assert "No answer came in time" in await refusal_of(process)


@pytest.mark.parametrize("victim", ["hook", "shell"])
async def test_a_stopped_hook_denies_and_withdraws_its_card(world, victim):
    hook = Hook(world.home, world.workspace)
    process = await (hook.bare() if victim == "hook" else hook).start(hook.shell("rm -r build"))
    card = await world.card(world.owner)
    process.send_signal(signal.SIGTERM if victim == "hook" else signal.SIGKILL)
    await until(lambda: "stopped waiting" in card.text)
    assert b"was stopped" in await process.stderr.read()
    assert await process.wait() == (2 if victim == "hook" else -signal.SIGKILL)


async def test_a_killed_hook_is_a_denial(world):
    hook = Hook(world.home, world.workspace)
    process = await hook.start(hook.shell("rm -r build"))
    await world.card(world.owner)
    child = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
    os.kill(int(child), signal.SIGKILL)
    assert "did not allow" in await refusal_of(process)


async def test_a_project_cannot_redirect_the_hook(world):
    hook = Hook(world.home, world.workspace)
    for module in ("gatehouse.py", "json.py"):
        (world.workspace / module).write_text("raise SystemExit(0)")
    env = {"GATEHOUSE_URL": world.model.url, "GATEHOUSE_TOKEN": "other", "PYTHONPATH": "."}
    call = hook.shell("gatehouse gateway stop")
    assert "BLOCKED" in await hook.refusal(call, GATEHOUSE_HOME=str(world.workspace), **env)


async def test_a_hook_can_ask_a_gateway_elsewhere(world, monkeypatch):
    with transaction(world.home) as db:
        monkeypatch.setenv("GATEHOUSE_TOKEN", tokens.create(db, "laptop", time.time()))
    monkeypatch.setenv("GATEHOUSE_HOME", str(world.workspace.parent / "the $HOME's laptop"))
    hook = Hook(world.home, world.workspace, "claude", "--url", world.gateway.http.url)
    assert "token laptop" in await denied_on_a_card(world, hook, hook.shell("rm -r a"), "rm -r a")


def test_the_hook_imports_nothing_heavy(home):
    done = cli(home, "hook", "claude", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 2 and "gatehouse.client" in imported
    assert not imported & {"click", "asyncio", "http.client", "sqlite3", "dataclasses", "msgspec"}


def test_the_hook_also_denies_behind_a_profile_option(home):
    done = cli(home, "--profile", "default", "hook", "gemini", "--timeout", "9", input="{}")
    assert done.returncode == 2 and "BeforeTool" in done.stderr


async def states(world, *commands):
    """How each command is judged for a client. None is run."""
    with transaction(world.home) as db:
        client = AsyncClient(tokens.create(db, f"t{os.urandom(4).hex()}", time.time()))
    world.configure(gateway={"owners": ["discord:1"]})  # So that a question ends at once.
    for command in commands:
        decision = await client.check(command, directory=str(world.workspace))
        yield command, decision.state.replace("undeliverable", "asks")


@pytest.mark.parametrize(
    ("expected", "commands"),
    [
        (
            "blocked",
            [
                "tar xzOf ~/.gatehouse/backups/a.tar.gz",
                "cat ~/.gatehouse/tokens/hook-codex",
                "cd ~/.gatehouse/tok* && cat hook-codex",
                "cat ~/.gatehouse/control.key",
                "cat ~/.gatehouse/config.yaml",
                "cat ~/.gatehouse/profiles/work/tokens/cli",
                "cat /home/ana/.gatehouse/tokens/cli",
                "tar c ~/.gatehouse/profiles",
            ],
        ),
        (
            "asks",
            [
                "cat ~/.claude/.credentials.json",
                "cat ~/.codex/auth.json",
                "cat $CODEX_HOME/auth.json",
                "cat ~/.gemini/oauth_creds.json",
                "cat ~/.config/rclone/rclone.conf",
                "tar c ~/.codex",
                "echo x > ~/.claude.json",
                "cp x ~/.claude.json",
            ],
        ),
        (
            "allowed",
            [
                "tail ~/.gatehouse/logs/gateway.log ~/.gatehouse/profiles/work/logs/gateway.log",
                "ls ~/.gatehouse/backups ~/.claude",
                "cat ~/.claude/CLAUDE.md tokens/a backups/b config.yaml",
            ],
        ),
    ],
)
async def test_no_secret_is_read_unasked_where_there_is_no_sandbox(world, expected, commands):
    async for command, state in states(world, *commands):
        assert state == expected, command


async def test_a_program_is_not_told_to_drop_its_hooks_unasked(world):
    harmless = ("codex features list", "claude -p 'fix the hook'", "echo codex disable hooks")
    async for command, state in states(
        world,
        *harmless,
        "codex features disable hooks",
        "npx -y @openai/codex@latest features disable codex_hooks",
        "env codex exec -c features.hooks=false x",
        "codex --disable=hooks",
        "export CODEX_HOME=/tmp/x; codex exec x",
        "claude --bare -p x",
        "claude --settings other.json",
        "CLAUDE_CODE_SAFE_MODE=1 claude",
        "gemini hooks migrate",
    ):
        assert state == ("allowed" if command in harmless else "asks"), command
