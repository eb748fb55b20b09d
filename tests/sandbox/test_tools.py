import asyncio
import subprocess
import sys

import msgspec
import pytest

from agent.tools.base import ToolContext, ToolError
from agent.tools.code import CodeTool
from agent.tools.process import ProcessTool
from agent.tools.terminal import TerminalTool
from approvals.actions import Caller, Effect, Place, Surface
from approvals.grant import Grant
from core.people import Person, Role
from sandbox import processes
from sandbox.commands.script import python_argv
from tests.sandbox.driver import configure, conversation, driving
from tests.support import clean_env, is_locked, program, released, until


class Agent:
    def __init__(self, box):
        self.box, self.told = box, []
        self.processes = processes.Processes(box.backends)
        tools = (TerminalTool(box.backends, self.processes), ProcessTool(self.processes))
        self.tools = {tool.spec.name: tool for tool in (*tools, CodeTool(box.backends))}

    def context(self, user="1001"):
        async def tell(reply):
            self.told.append((user, reply.text))

        caller = Caller(Person("telegram", user), Role.OWNER, conversation(user), Surface.CHAT, "t")
        workspace = self.box.of(user, Role.OWNER).workspace
        return ToolContext(caller, workspace, self.box.source.current, tell)

    async def plan(self, tool, user="1001", **arguments):
        return await self.tools[tool].plan(arguments, self.context(user))

    async def call(self, tool, user="1001", **arguments):
        action = await self.plan(tool, user, **arguments)
        stored = msgspec.json.decode(msgspec.json.encode(action), type=type(action))
        return await self.tools[tool].run(Grant(stored), self.context(user))


@pytest.fixture
async def agent(home):
    program("bwrap")
    async with driving(home) as box:
        agent = Agent(box)
        yield agent
        await agent.processes.close()


async def test_the_terminal_reports_status_and_output(agent):
    result = await agent.call("terminal", command="echo hi; exit 2", host=None)
    assert (result.text, result.failed) == ("exit 2\nhi", True)
    assert "timed out" in (await agent.call("terminal", command="sleep 60", timeout=0.05)).text


async def test_the_model_is_told_of_the_sandbox_and_can_ask_for_the_host(agent):
    assert "host: true" in (await agent.call("terminal", command="touch ~/file")).text
    assert (await agent.plan("terminal", command="touch ~/file", host=True)).place is Place.HOST
    assert (await agent.call("terminal", command="touch ~/file", host=True)).text == "exit 0"


async def test_the_model_and_the_person_hear_which_limit_was_met(agent, home):
    configure(home, {"max_processes": 20})
    hog = "for i in $(seq 30); do sleep 80 & done; wait"
    result = await agent.call("terminal", command=hog)
    assert result.failed and "max_processes" in result.text
    code = f"import os; os.system({hog!r})"
    assert "max_processes" in (await agent.call("execute_code", code=code)).text
    await agent.call("terminal", command=hog, background=True)
    await until(lambda: len(agent.told) == 3)
    assert all("max_processes" in text for _, text in agent.told)


async def test_workdir_is_for_one_command(agent):
    await agent.call("terminal", command="mkdir sub")
    assert (await agent.call("terminal", command="pwd", workdir="sub")).text.endswith("/sub")
    assert (await agent.call("terminal", command="pwd")).text.endswith("-workspace")
    for workdir in ("missing", "a\nb", "~/.gatehouse"):
        with pytest.raises(ToolError):
            await agent.call("terminal", command="pwd", workdir=workdir)


@pytest.mark.parametrize(
    "arguments", [{}, {"command": 5}, {"command": " "}, {"command": "ls", "timeout": -1}]
)
async def test_bad_arguments_are_refused(agent, arguments):
    with pytest.raises((ToolError, msgspec.ValidationError)):
        await agent.plan("terminal", **arguments)


async def test_code_asks_only_where_there_is_no_sandbox(agent, home):
    assert not (await agent.plan("execute_code", code="print(1)")).findings
    assert (await agent.call("execute_code", code="print(6 * 7)")).text == "exit 0\n42"
    configure(home, {"sandbox": "off"})
    (finding,) = (await agent.plan("execute_code", code="print(1)")).findings
    assert (finding.rule, finding.effect) == ("execute_code", Effect.ASK)


async def test_a_background_command_is_read_and_reports_to_its_own_chat(agent):
    command = "echo early; touch up; until [ -e go ]; do sleep 0.02; done; echo late; exit 4"
    assert "command 1" in (await agent.call("terminal", command=command, background=True)).text
    await until(lambda: agent.processes.jobs(conversation().key)[0].running.output.size)
    assert "1: running" in (await agent.call("process", action="list")).text
    assert (await agent.call("process", action="read", id=1)).text.endswith("early")
    assert (await agent.call("process", "2", action="list")).text == "No background commands."
    with pytest.raises(ToolError):
        await agent.call("process", "2", action="stop", id=1)
    await agent.call("terminal", command="touch go")
    ((user, report),) = await until(lambda: agent.told)
    assert user == "1001" and "exit 4" in report and report.endswith("early\nlate")
    assert (await agent.call("process", action="read", id="1")).text == "exit 4\nearly\nlate"


async def test_background_commands_are_capped_and_can_be_stopped(agent, monkeypatch):
    monkeypatch.setattr(processes, "MAX_PER_CONVERSATION", 2)
    starts = [agent.call("terminal", command="sleep 60", background=True) for _ in range(3)]
    results = await asyncio.gather(*starts, return_exceptions=True)
    assert [isinstance(result, ToolError) for result in results] == [False, False, True]
    await agent.call("terminal", "2", command="sleep 60", background=True)
    assert (await agent.call("process", action="stop", id=1)).text == "stopped"
    assert await agent.processes.stop_all(conversation().key) == 1
    assert "running" in (await agent.call("process", "2", action="list")).text
    assert not agent.told


GATEWAY = """
import asyncio, sys
from approvals.actions import Place
from core.home import Home
from sandbox.local import confinement
from tests.sandbox.driver import driving
from tests.support import detached

async def main():
    async with driving(Home.find()) as box:
        for place in Place:
            command = f"{detached(place)}; sleep 100"
            grant = box.grant(command, place=place, background=True)
            await box.backends.launch(grant, box.workspace, timeout=None)
        await asyncio.sleep(60)

if sys.argv[1] == "Landlock":
    confinement._try_bubblewrap = lambda _: "No user namespaces."
asyncio.run(main())
"""


async def test_background_commands_die_with_a_killed_gateway(home, tmp_path, mechanism):
    files = [tmp_path / "gatehouse-workspace" / place for place in Place]
    argv = [sys.executable, "-c", GATEWAY, mechanism]
    with subprocess.Popen(argv, env=clean_env(home)) as gateway:
        try:
            await until(lambda: all(file.with_suffix(".up").exists() for file in files))
            assert all(map(is_locked, files))
        finally:
            gateway.kill()
    for file in files:
        await released(file)


async def test_the_host_is_not_asked_for_in_a_folder_that_only_the_sandbox_has(agent):
    await agent.call("terminal", command="cd $(mktemp -d)")
    with pytest.raises(ToolError, match="sandbox's own /tmp"):
        await agent.plan("terminal", command="ls", host=True)


def test_without_python_the_error_says_so_and_does_not_repeat_the_program(tmp_path):
    argv = python_argv("print('the whole program')")
    done = subprocess.run(
        argv, executable="/bin/sh", env={"PATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert done.returncode == 127 and "python3" in done.stderr and "whole" not in done.stderr
