"""A scripted ACP agent on the real SDK. It does each line of the prompt's last paragraph.

    ask: CMD        ask permission, and run it itself if told to
    permit: JSON    ask permission for this tool call; `kinds` chooses the options
    sh: CMD         run it without asking
    call: NAME JSON any request to the client
    terminal: JSON  create one, wait for it, read it and release it
    say: TEXT       tool: TITLE     recall      crash      hang

It answers with one line for each, and then `pid` and a number that no other process has.
"""

import asyncio
import json
import os
import subprocess
import sys
import uuid

import acp
from acp import schema

KINDS = ["allow_always", "allow_once", "reject_always", "reject_once"]
NUMBER = uuid.uuid4().hex[:8]


def shell(command):
    done = subprocess.run(["/bin/sh", "-c", command], capture_output=True, text=True)
    return f"exit {done.returncode} {done.stdout}"


class Scripted:
    def on_connect(self, client):
        self.client, self.heard, self.cancelled = client, [], asyncio.Event()

    async def initialize(self, protocol_version, **_):
        return schema.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, **_):
        return schema.NewSessionResponse(session_id="s")

    async def cancel(self, **_):
        self.cancelled.set()

    async def prompt(self, prompt, **_):
        self.heard.append(prompt[0].text)
        for line in prompt[0].text.split("\n\n")[-1].splitlines():
            verb, _, rest = line.partition(": ")
            try:
                await self.say(f"{await self.do(verb, rest)}\n")
            except acp.RequestError as error:
                await self.say(f"error {error}\n")
        await self.say(f"pid {NUMBER}")
        return schema.PromptResponse(stop_reason="end_turn")

    async def say(self, text):
        for piece in (text[: len(text) // 2], text[len(text) // 2 :]):
            content = schema.TextContentBlock(type="text", text=piece)
            chunk = schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)
            await self.client.session_update(session_id="s", update=chunk)

    async def permit(self, kinds=KINDS, **call):
        answer = await self.client.request_permission(
            session_id="s",
            tool_call=schema.ToolCallUpdate(tool_call_id=uuid.uuid4().hex, **call),
            options=[schema.PermissionOption(option_id=k, name=k, kind=k) for k in kinds],
        )
        return getattr(answer.outcome, "option_id", "cancelled")

    async def do(self, verb, rest):
        if verb == "ask":
            told = await self.permit(kind="execute", title="Run", raw_input={"command": rest})
            return f"told {told} {shell(rest) if told.startswith('allow') else ''}"
        if verb == "permit":
            return f"told {await self.permit(**json.loads(rest))}"
        if verb == "sh":
            return shell(rest)
        if verb == "call":
            name, _, given = rest.partition(" ")
            answer = await getattr(self.client, name)(session_id="s", **json.loads(given))
            return f"got {getattr(answer, 'content', 'nothing')}"
        if verb == "terminal":
            made = await self.client.create_terminal(session_id="s", **json.loads(rest))
            which = {"session_id": "s", "terminal_id": made.terminal_id}
            status = await self.client.wait_for_terminal_exit(**which)
            output = await self.client.terminal_output(**which)
            await self.client.release_terminal(**which)
            return f"exit {status.exit_code} {output.output}"
        if verb == "tool":
            call = schema.ToolCallStart(session_update="tool_call", tool_call_id="t", title=rest)
            await self.client.session_update(session_id="s", update=call)
        if verb == "recall":
            return f"heard {' '.join(self.heard).split()}"
        if verb == "crash":
            print("noise\n" * 100_000 + "out of luck", file=sys.stderr, flush=True)
            os._exit(1)
        if verb == "hang":
            await self.cancelled.wait()
        return rest


if __name__ == "__main__":
    print("A banner, which is not JSON.", flush=True)
    asyncio.run(acp.run_agent(Scripted()))
