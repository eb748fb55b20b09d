"""What the tools are given, and what they bring back."""

import json

from aiohttp import web

from agent.context.memory import MAX_MEMORY_CHARACTERS
from agent.context.reading import MAX_CONTEXT_BYTES
from agent.delegation.tool import MAX_TASK_CHARACTERS
from agent.files.read import MAX_FILE_BYTES
from agent.files.send import MAX_SENT_BYTES
from agent.images import MAX_IMAGE_BYTES
from agent.mcp import servers
from agent.models.answer import MAX_ANSWER
from agent.skills.library import MAX_SKILLS
from agent.skills.manifest import MAX_DESCRIPTION, MAX_MANIFEST_BYTES
from agent.web.extract import MAX_PAGE_BYTES, MAX_URLS
from bench.stalls import shapes
from bench.stalls.chat import picture
from bench.stalls.rig import case, running, staged, until
from sandbox.checkpoints.diff import MAX_CHARS
from sandbox.commands.script import MAX_COMMAND_BYTES
from tests.console.support import signed_in
from tests.standins import mcp_server
from tests.standins.model import Step, run
from tests.support import serve

SUBAGENTS = 16  # The most that can work at once.


@case
async def commands(results):
    async with running(results, approvals={"facts_seconds": 3}) as rig:
        for name, command in shapes.commands(MAX_COMMAND_BYTES):
            async with rig.measuring(f"{name}, on a card"):
                asks = f"rm -r nothing; {command}"
                await rig.tool("terminal", "", command=asks, press="deny")
        async with rig.measuring("one that runs"):
            await rig.tool("terminal", "exit 0", command="true " + "a " * 49_000)
        async with rig.measuring("a script"):
            await rig.tool("execute_code", "exit 0", code=shapes.repeated("a = 1\n", 90_000))


@case
async def output(results):
    async with running(results) as rig:
        for shape in shapes.PLAIN:
            (rig.world.workspace / "out").write_bytes(shapes.encoded(shape, 50_000_000))
            async with rig.measuring(shape):
                await rig.tool("terminal", "exit 0", command="cat out")
        async with rig.measuring("in the background"):
            wait = Step(calls=[("process", {"action": "wait", "id": 1, "text": "a" * 500})])
            await rig.turn("go", run("cat out", background=True), wait)
            await rig.world.idle()


@case
async def files(results):
    async with running(results) as rig:
        file = rig.world.workspace / "a.txt"
        for shape in shapes.PLAIN:
            file.write_bytes(b"needle\n" + shapes.encoded(shape, MAX_FILE_BYTES - 100))
            async with rig.measuring(f"read {shape}"):
                await rig.tool("read_file", "needle", path="a.txt")
            async with rig.measuring(f"search {shape}"):
                await rig.tool("search_files", "", pattern="needle|a|北")
            async with rig.measuring(f"patch {shape}"):
                await rig.tool("patch", "", path="a.txt", old_string="needle", new_string="pin")
                assert file.read_bytes().startswith(b"pin")
            async with rig.measuring(f"miss a patch of {shape}"):
                await rig.tool("patch", "ERROR", path="a.txt", old_string="b\n c", new_string="d")
            async with rig.measuring(f"write {shape}"):
                content = shapes.text(shape, MAX_ANSWER // 8)
                content *= (MAX_ANSWER - 100) // len(json.dumps(content))
                await rig.tool("write_file", "", path="a.txt", content=content)
                assert file.read_text() == content
        for shape in ("prose", "one word"):  # These mask the whole file.
            key = f"-----BEGIN PRIVATE KEY-----\n{'Ab1' * 20}\n".encode()
            file.write_bytes(key + shapes.encoded(shape, MAX_FILE_BYTES - 100))
            async with rig.measuring(f"read a key, then {shape}"):
                await rig.tool("read_file", "[REDACTED]", path="a.txt")
        for shape in ("prose", "secrets"):
            file.write_bytes(shapes.encoded(shape, MAX_SENT_BYTES))
            async with rig.measuring(f"send {shape}"):
                await rig.tool("send_file", "", path="a.txt")
                await rig.world.idle()
        async with rig.measuring("read an image"):
            (rig.world.workspace / "a.png").write_bytes(picture(MAX_IMAGE_BYTES))
            await rig.tool("read_file", "", path="a.png")


@case
async def diffs(results):
    async with running(results, checkpoints={"enabled": True}) as rig:
        chat, person = rig.world.chat, rig.person()
        console = await signed_in(rig.world)
        for name, command in {
            "short lines": f"yes a | head -c {MAX_CHARS // 2} > lines",
            "secrets": f"yes token=abc123 | head -c {MAX_CHARS * 9 // 10} > tokens",
            "many files": "mkdir many; seq 2000 | split -l 1 -a 4 - many/",
        }.items():
            async with rig.measuring(name):
                await rig.turn("go", run(command), person=person)
                await rig.world.idle()
                seen = len(chat.messages)
                await chat.say(person, "/diff")
                await until(lambda seen=seen: chat.messages[seen:])
                await rig.world.idle()
            async with rig.measuring(f"{name}, in the console"):
                turn = (await console.get("changes")).partition("turn=")[2]
                await console.get("changes", turn=turn.split('"')[0].split("&")[0])


@case
async def pages(results):
    bodies = {
        "paragraphs": ("text/html", b"<p>Some words, and <a href='/a'>a link</a>.</p>"),
        "nesting": ("text/html", b"<div>"),
        "secrets": ("text/plain", shapes.UNITS["secrets"].encode()),
        "short lines": ("text/plain", b"a\n"),
        "Chinese and emoji": ("text/plain", shapes.UNITS["Chinese and emoji"].encode()),
    }

    async def page(request):
        kind, unit = bodies[request.query["name"]]
        return web.Response(body=shapes.repeated(unit, MAX_PAGE_BYTES), content_type=kind)

    app = web.Application()
    app.router.add_get("/", page)
    server, url = await serve(app)
    settings = {"security": {"allow_private_urls": True}, "web": {"timeout": 5}}
    async with running(results, **settings) as rig:
        for name in bodies:
            async with rig.measuring(name):
                await rig.tool("web_extract", url, urls=[f"{url}/?name={name}"])
        async with rig.measuring(f"{MAX_URLS} at once"):
            urls = [f"{url}/?name=secrets&n={number}" for number in range(MAX_URLS)]
            await rig.tool("web_extract", "token", urls=urls)
    await server.cleanup()


@case
async def context(results):
    async with staged(results, agent={"max_subagents": SUBAGENTS}) as rig:
        for number in range(MAX_SKILLS):
            (folder := rig.world.home.path / "skills" / f"s{number}").mkdir(parents=True)
            head = f"---\nname: s{number}\ndescription: {'a ' * (MAX_DESCRIPTION // 2)}\n---\n"
            size = MAX_MANIFEST_BYTES - 2000 if number < len(shapes.PLAIN) else 1000
            shape = shapes.PLAIN[number % len(shapes.PLAIN)]
            (folder / "SKILL.md").write_bytes(head.encode() + shapes.encoded(shape, size))
        await rig.start()
        for number, shape in enumerate(shapes.PLAIN):
            async with rig.measuring(f"a skill of {shape}"):
                await rig.tool("skill_view", "", name=f"s{number}")
            async with rig.measuring(f"a context file of {shape}"):
                content = shapes.encoded(shape, MAX_CONTEXT_BYTES)
                (rig.world.workspace / "AGENTS.md").write_bytes(content)
                await rig.turn("go")
            async with rig.measuring(f"a memory of {shape}"):
                content = shapes.text(shape, MAX_MEMORY_CHARACTERS - 10)
                await rig.tool("memory", "", action="add", content=content)
        async with rig.measuring("a skill that is not there"):
            await rig.tool("skill_view", "ERROR", name="s" * 100_000)
        async with rig.measuring("sub-agents"):
            task = shapes.text("secrets", MAX_TASK_CHARACTERS)
            tasks = [{"name": f"n{number}", "task": task} for number in range(SUBAGENTS)]
            await rig.tool("delegate", "Finished", tasks=tasks)


@case
async def mcp(results):
    fields = {f"field{number}": {"type": "string"} for number in range(800)}
    tool = {"description": "a " * 500, "inputSchema": {"type": "object", "properties": fields}}
    listed = [{"name": f"t{number}", **tool} for number in range(servers.MAX_TOOLS)]
    image = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoA" + "A" * 4_900_000}
    answers = {
        "secrets": {"content": [{"type": "text", "text": shapes.text("secrets", 5_000_000)}]},
        "many blocks": {"content": [{"type": "text", "text": "a"}] * 5000},
        "images": {"content": [image] * 4},
        "rows": {"content": [], "structuredContent": {"rows": [{"a": 1}] * 50_000}},
    }

    async def post(request):
        message = await request.json()
        if message["method"] == "tools/list":
            result = {"tools": listed}
        elif message["method"] == "tools/call":
            result = answers[message["params"]["arguments"]["field0"]]
        else:
            reply = mcp_server.answer(message, None)
            return web.json_response(reply) if reply else web.Response(status=202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})

    app = web.Application()
    app.router.add_post("/mcp", post)
    server, url = await serve(app)
    async with running(results) as rig:
        async with rig.measuring(f"{servers.MAX_TOOLS} tools"):
            rig.world.configure(mcp_servers={"big": {"url": f"{url}/mcp"}})
            person = rig.person()
            while "mcp_big_t0" not in json.dumps(rig.world.model.requests[-1]).replace("__", "_"):
                await rig.turn("go", person=person)
            await rig.turn("go")
        names = (each["function"]["name"] for each in rig.world.model.requests[-1]["tools"])
        first = next(name for name in names if name.endswith("_t0"))
        for name in answers:
            async with rig.measuring(name):
                await rig.tool(first, "", field0=name)
    await server.cleanup()
