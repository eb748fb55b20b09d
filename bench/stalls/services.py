"""What arrives over HTTP, and the scheduler."""

import base64
import io
import json
import time
import uuid

import aiohttp

from adapters.console.adapter import MAX_FILE_BYTES
from adapters.whatsapp.webhook import MAX_BODY_BYTES as MAX_WHATSAPP_BODY
from agent.models.answer import MAX_ANSWER
from bench import audit
from bench.stalls import shapes
from bench.stalls.chat import picture
from bench.stalls.rig import case, running, staged, until
from core.config.source import load
from core.database import transaction
from core.people import Chat, Person, Role
from gateway.chat.router import MAX_MESSAGE
from gateway.runtime.http import MAX_BODY
from gateway.services.approval_api import routes, tokens
from gateway.services.approval_api.shapes import MAX_DETAIL, MAX_TEXT
from gateway.services.cron import jobs
from gateway.services.cron.manage import Fields, Manager
from gateway.services.openai_api import messages, server
from gateway.services.webhooks.graph import MAX_BATCH
from tests.console.support import signed_in
from tests.ports import free_port

SECRET = "only-for-this-benchmark"
RUNNING = "SELECT 1 FROM runs WHERE outcome IS NULL"


async def post(url, body, *expected, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    headers["Content-Type"] = "application/json"
    data = io.BytesIO((body if isinstance(body, str) else json.dumps(body)).encode())
    async with aiohttp.request("POST", url, data=data, headers=headers) as response:
        said = await response.text()
        assert response.status in expected, f"{response.status}: {said[:500]}"
        return said


@case
async def webhooks(results):
    port, graph_port, largest = free_port(), free_port(), 25 * 2**20
    route = {"secret": SECRET, "prompt": "See {text} in {__raw__}", "deliver": "log"}
    graph = {"port": graph_port, "client_state": SECRET, "max_body_bytes": largest}
    platforms = {
        "webhook": {"port": port, "routes": {"ci": route}, "max_body_bytes": largest},
        "msgraph_webhook": {"enabled": True, "extra": graph},
    }
    async with staged(results, "telegram", "whatsapp") as rig:
        rig.world.configure(platforms=platforms)
        await rig.start()
        for size in (2**20, largest):
            for name, value in shapes.documents(size):
                async with rig.measuring(f"{size >> 20} MiB of {name}"):
                    signed = {"X_Gitlab_Token": SECRET, "Idempotency_Key": str(uuid.uuid4())}
                    url = f"http://127.0.0.1:{port}/webhooks/ci"
                    await post(url, f'{{"text": {value}}}', 202, **signed)
                    await rig.settled(RUNNING)
        whatsapp = rig.world.chats["whatsapp"]
        async with rig.measuring("WhatsApp, strangers' messages"):
            one = {"type": "text", "text": {"body": "a"}}
            many = [whatsapp.incoming(whatsapp.user(1000 + n), **one) for n in range(1000)]
            assert (await whatsapp.post(whatsapp.delivery(*many)))[0] == 200
        for name, value in shapes.documents(MAX_WHATSAPP_BODY):
            async with rig.measuring(f"WhatsApp, {name}"):
                await whatsapp.post(whatsapp.delivery()[:-1] + f', "more": {value}}}'.encode())
        url = f"http://127.0.0.1:{graph_port}/msgraph/webhook"
        for name, value in shapes.documents(largest):
            async with rig.measuring(f"Graph, forged, {name}"):
                await post(url, f'{{"value": [{{"resourceData": {value}}}]}}', 400, 403, 413)
        async with rig.measuring("Graph, a full batch"):
            one = {"clientState": SECRET, "changeType": "created", "subscriptionId": "s"}
            one["resourceData"] = {"text": "a " * 400}
            batch = [one | {"id": str(n), "resource": f"a/{n}"} for n in range(MAX_BATCH)]
            await post(url, {"value": batch}, 202)


@case
async def completions(results):
    def user(content):
        return {"role": "user", "content": content}

    port = free_port()
    url, key = f"http://127.0.0.1:{port}/v1/chat/completions", f"Bearer {SECRET}"
    encoded = base64.b64encode(picture(server.MAX_BODY * 7 // 10 // messages.MAX_IMAGES)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}
    conversations = {
        "many messages": [user("a " * 240)] * messages.MAX_MESSAGES,
        "many parts": [user([{"type": "text", "text": "a"}] * (server.MAX_BODY // 32))],
        "images": [user([image] * messages.MAX_IMAGES)],
        **{shape: [user(shapes.text(shape, messages.MAX_TEXT))] for shape in shapes.PLAIN[2:]},
    }
    settings = {"api_server": {"enabled": True, "key": SECRET, "port": port}}
    async with running(results, platforms=settings) as rig:
        for name, conversation in conversations.items():
            async with rig.measuring(name):
                await post(url, {"messages": conversation}, 200, Authorization=key)
        for name, value in shapes.documents(server.MAX_BODY):
            async with rig.measuring(f"an unknown field of {name}"):
                body = f'{{"messages": {json.dumps([user("go")])}, "more": {value}}}'
                await post(url, body, 200, Authorization=key)
        for shape in ("one word", "secrets"):
            for stream in (False, True):
                async with rig.measuring(f"an answer of {shape}{', streamed' * stream}"):
                    rig.script(shapes.text(shape, MAX_ANSWER))
                    body = {"messages": [user("go")], "stream": stream}
                    assert len(await post(url, body, 200, Authorization=key)) > MAX_ANSWER // 2


@case
async def approvals(results):
    async with running(results) as rig:
        world = rig.world
        world.configure(gateway={"owners": [f"telegram:{world.owner}"]})
        with transaction(world.home) as db:
            key = f"Bearer {tokens.create(db, 'bench', time.time())}"
        url, console = f"{world.home.url.read_text()}/v1/requests", await signed_in(world)
        for name, command in shapes.commands(MAX_TEXT):
            async with rig.measuring(f"a command of {name}"):
                asked = {"kind": "command", "text": f"rm -r nothing; {command}"}
                await post(url, asked, 200, 201, 202, Authorization=key)
        for name, value in shapes.documents(MAX_BODY):
            async with rig.measuring(f"a body of {name}"):
                await post(url, f'{{"text": {value}}}', 400, Authorization=key)
        async with rig.measuring("a token's most requests"):
            pending = "SELECT 1 FROM client_requests WHERE state = 'pending'"
            for number in range(len(world.query(pending)), routes.MAX_PENDING):
                text = shapes.text(shapes.PLAIN[number % len(shapes.PLAIN)], MAX_TEXT // 2)
                asked = {"kind": "action", "text": text, "detail": text[:MAX_DETAIL]}
                await post(url, asked, 200, 201, 202, Authorization=key)
            await world.idle()
        for page in ("approvals", "history"):
            async with rig.measuring(f"the console's {page}"):
                await console.get(page)


@case
async def console(results):
    async with staged(results) as rig:
        audit.fill(rig.world.home, 30_000)
        await rig.start()
        async with rig.measuring("signing in"):
            client = await signed_in(rig.world)

        async def send(name, **fields):
            response = await client.post(name, **fields)
            assert response.status == 200, response.said

        for page in ("history", "chain", "policy", "suggestions", "people", "health", "doctor"):
            async with rig.measuring(page):
                await client.get(page)
        for form in ("csv", "jsonl"):
            async with rig.measuring(f"an export as {form}"):
                await send("export", format=form)
        for name, command in shapes.commands(MAX_MESSAGE):
            async with rig.measuring(f"a check of {name}"):
                await send("check", command=command)
        for shape in ("links", "emphasis", "Chinese and emoji"):
            async with rig.measuring(f"a chat of {shape}"):
                rig.script(shapes.text(shape, MAX_MESSAGE))
                await send("say", id=shape, message=shapes.text(shape, MAX_MESSAGE * 3 // 5))
                await rig.world.idle()
                await client.get("messages")
        async with rig.measuring("an upload"):
            await send("say", id="upload", file=io.BytesIO(bytes(MAX_FILE_BYTES)))
            await rig.world.idle()


@case
async def cron(results):
    async with staged(results) as rig:
        world, prompt = rig.world, shapes.text("prose", jobs.MAX_PROMPT)
        who = Person("telegram", world.owner), Role.OWNER, Chat("telegram", world.owner)
        with transaction(world.home) as db:
            manager = Manager(db, load(world.home), time.time(), *who)
            ids = [
                manager.add(Fields(schedule=f"{number % 60} 9 29 2 *", prompt=prompt)).id
                for number in range(jobs.MAX_JOBS)
            ]
        await rig.start()
        async with rig.measuring("the tool's list"):
            await rig.tool("cronjob", "29 2", action="list")
        async with rig.measuring("/cron"):
            await world.chat.say(world.owner, "/cron")
            await world.chat.sees(world.owner, "29 2")
        async with rig.measuring("the console's health"):
            await (await signed_in(world)).get("health")
        async with rig.measuring("all due at once"):
            with transaction(world.home) as db:
                for id in ids:
                    job = jobs.get(db, id)
                    job.due = time.time() - 1
                    jobs.save(db, job)
            ended = "SELECT 1 FROM runs WHERE outcome NOT NULL"
            await until(lambda: len(world.query(ended)) >= 20, lambda: world.output)
