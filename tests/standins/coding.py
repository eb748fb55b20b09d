"""The real coding programs, each with a scripted model and no network but its own loopback."""

import asyncio
import json
import os
import socket
import sys
import uuid
from contextlib import asynccontextmanager

from aiohttp import web

from tests.standins import gemini
from tests.standins.model import ModelStandIn, Step
from tests.support import program

URL = "http://127.0.0.1:8999"
# In the new network: opens the model's port, hands it to the test, and becomes the program.
_OPEN_PORT = """
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as test, socket.create_server(("127.0.0.1", 8999)) as s:
    socket.send_fds(test, [b"."], [s.fileno()])
os.execv(sys.argv[2], sys.argv[2:])
"""
_MACHINE_SETTINGS = ("/etc/claude-code", "/etc/codex", "/etc/gemini-cli")


class Coder:
    """Makes `calls` one after another, and keeps what each returned in `results`."""

    stand_in = ModelStandIn

    def __init__(self, user_home, directory):
        self.user_home, self.directory = user_home, directory
        self.calls, self.results = [], []
        self.before = lambda number: None  # Is told of each call as the model makes it.
        self.output = user_home / "coder.txt"

    def _answer(self, body):
        if not self.is_turn(body):
            return Step("done")
        self.results = self.results_in(body)
        if len(self.results) == len(self.calls):
            return self.step(None)
        self.before(len(self.results))
        return self.step(self.calls[len(self.results)])

    def is_turn(self, body):
        return bool(body.get("tools"))

    def step(self, call):
        return Step(calls=[call]) if call else Step("done")

    @asynccontextmanager
    async def running(self):
        path, model = program(self.name), self.stand_in()
        model.answer = self._answer
        masks = [w for each in _MACHINE_SETTINGS if os.path.isdir(each) for w in ("--tmpfs", each)]
        jail = [program("bwrap"), "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", *masks]
        jail += ["--bind", self.user_home, self.user_home, "--unshare-net", "--unshare-pid"]
        (self.user_home / "tmp").mkdir(exist_ok=True)
        env = {
            "PATH": f"{os.path.dirname(program('node'))}:{os.defpath}",
            "HOME": str(self.user_home),
            "TMPDIR": str(self.user_home / "tmp"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            **self.env,
        }
        await model.start()
        ours, theirs = socket.socketpair()
        with ours, theirs, self.output.open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *(*jail, "--die-with-parent", sys.executable, "-c", _OPEN_PORT),
                *(str(theirs.fileno()), path, *self.arguments),
                env=env,
                cwd=self.directory,
                pass_fds=[theirs.fileno()],
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            try:
                theirs.close()
                _, ports, _, _ = await asyncio.to_thread(socket.recv_fds, ours, 1, 1)
                assert ports, self.output.read_text()
                await web.SockSite(model._runner, socket.socket(fileno=ports[0])).start()
                yield process
            finally:
                if process.returncode is None:
                    process.kill()
                await process.wait()
                await model.stop()


class Claude(Coder):
    name = "claude"
    arguments = ("-p", "Go.", "--model", "claude-sonnet-4-5", "--allowedTools", "Bash,Write,Edit")
    env = {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }

    def shell(self, command):
        return "Bash", {"command": command}

    def write(self, path, text):
        return "Write", {"file_path": str(path), "content": text}

    def results_in(self, body):
        blocks = (
            b for m in body["messages"] if isinstance(m["content"], list) for b in m["content"]
        )
        return [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]


class Codex(Coder):
    name = "codex"
    arguments = (
        *("exec", "--skip-git-repo-check", "--sandbox=danger-full-access"),
        "--dangerously-bypass-hook-trust",  # Stands for the user's yes in /hooks.
        *("--model=gpt-5.5", "-c", "model_provider=scripted", "-c", "analytics.enabled=false"),
        *("-c", "check_for_update_on_startup=false", "-c"),
        f'model_providers.scripted={{name="scripted", base_url="{URL}/v1", env_key="MODEL_KEY"}}',
        "Go.",
    )
    env = {"MODEL_KEY": "made-up"}

    def shell(self, command, **more):
        arguments = json.dumps({"cmd": command, **more})
        return {"type": "function_call", "name": "exec_command", "arguments": arguments}

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}

    def is_turn(self, body):
        return True

    def step(self, call):
        said = {"type": "message", "role": "assistant", "content": []}
        item = call | {"call_id": f"call_{uuid.uuid4().hex}"} if call else said
        return Step(
            raw=[
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": {"id": "resp_1"}},
            ]
        )

    def results_in(self, body):
        return [json.dumps(item["output"]) for item in body["input"] if "output" in item]


class Gemini(Coder):
    name = "gemini"
    stand_in = gemini.GeminiStandIn
    arguments = ("-p", "Go.", "--yolo", "--model", "gemini-2.5-pro")
    env = {
        "GOOGLE_GEMINI_BASE_URL": URL,
        "GEMINI_API_KEY": "made-up",
        "GEMINI_CLI_TRUST_WORKSPACE": "true",
        "GEMINI_CLI_NO_RELAUNCH": "true",
    }

    def __init__(self, user_home, directory):
        super().__init__(user_home, directory)
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        (user_home / ".gemini").mkdir()
        text = f"// Comments are allowed here.\n{json.dumps(settings, indent=2)}\n"
        (user_home / ".gemini/settings.json").write_text(text)

    def shell(self, command):
        return "run_shell_command", {"command": command}

    def write(self, path, text):
        return "write_file", {"file_path": str(path), "content": text}

    def results_in(self, body):
        return gemini.results(body)
