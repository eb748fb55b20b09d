"""A scripted model on the wire: chat completions, Anthropic messages and OpenAI responses.

Unscripted, it keeps no state. To the last user text it answers `echo: TEXT`, unless that has lines

    run: CMD            a `terminal` call
    host: CMD           the same, with `host: true`
    tool: NAME {json}   any call

which it makes one after another, and then answers `result: ` and the results, one to a line.
It refuses what the real services refuse: see `model_rules`.
"""

import asyncio
import json
import re
import uuid
from collections import deque
from dataclasses import dataclass, field, replace

from aiohttp import web

from tests.standins import model_rules, model_types
from tests.standins.model_cache import PromptCache, sizes
from tests.standins.model_rules import digest, sign, turns
from tests.support import serve

MODEL = "stand-in"
KEY = "stand-in-model-key"


@dataclass
class Step:
    """One answer. In a script, a `str` stands for `Step(text)` and an `int` for a status."""

    text: str = ""
    calls: list = field(default_factory=list)  # Of (name, arguments as a dict or as raw text).
    status: int = 200
    error: str = ""  # With status 200, it comes inside the stream, after the text.
    code: dict = field(default_factory=dict)  # The `type` or `code` of an error in the stream.
    cut: bool = False  # The stream stops before its ending, with valid HTTP framing.
    drop: bool = False  # The same, but the connection breaks.
    truncated: bool = False  # It ends properly, for want of room.
    thinking: str = ""
    usage: tuple | None = (11, 7)  # Input and output tokens.
    cached: int = 0  # How many of the input tokens came from the cache.
    raw: list | None = None  # Exact events (or bytes) to send instead.


def run(command, **more):
    return Step(calls=[("terminal", {"command": command, **more})])


def follow_orders(body):
    """The default answer."""
    text, results = "", []
    for kind, said, _ in turns(body):
        if kind == "user" and said != "The images from the tool results:":
            text, results = said, []
        elif kind == "result":
            results.append(said)
    calls = []
    for order, rest in re.findall(r"^(run|host|tool): (.*)$", text, re.MULTILINE):
        if order == "tool":
            name, _, arguments = rest.partition(" ")
            calls.append((name, arguments or "{}"))
        else:
            calls.append(
                ("terminal", {"command": rest} | ({"host": True} if order == "host" else {}))
            )
    if body.get("tools") and len(results) < len(calls):
        return Step(calls=[calls[len(results)]])
    return Step("result: " + "\n".join(results) if results else f"echo: {text}")


class ModelStandIn:
    def __init__(self):
        self.url = ""
        self.requests = []  # The body of each completion request.
        self.headers = []  # The headers of every request.
        self.uploads = []  # For each transcription: model, name, content.
        self.models = [MODEL, "stand-in-large"]
        self.list_status = 200  # With 0, a request for the list is never answered.
        self.listings = 0
        self.transcript = "hello from a voice note"
        self.answer = follow_orders  # Takes the body; returns what a script may hold.
        self.held = 0  # How many streams are paused now.
        self.vendor = ""  # Whose ways chat completions have: see `model_rules`.
        self.context_length = None  # In tokens. A longer request is refused.
        self.measure = False  # Report the request's real size, and how much of it was cached.
        self.thinks = False  # Every answer comes with thinking.
        self.typed = False  # Also refuse what the SDKs' own types do not allow, which is slow.
        self.refused = []  # The reason for each refusal that was not scripted.
        self._cache = PromptCache()
        self._script = deque()
        self._open = asyncio.Event()
        self._open.set()

    async def start(self):
        app = web.Application(client_max_size=2**27)
        for path in _FORMATS:
            app.router.add_post(path, self._complete)
        app.router.add_get("/v1/models", self._list)
        app.router.add_post("/v1/audio/transcriptions", self._transcribe)
        self._runner, origin = await serve(app)
        self.url = f"{origin}/v1"
        return self

    async def stop(self):
        await self._runner.cleanup()

    def settings(self, **more):
        return {"default": MODEL, "provider": "custom", "base_url": self.url, "api_key": KEY} | more

    def script(self, *steps):
        """Queue answers. The SDKs try a 408, 409, 429 or 5xx three times, each taking one step."""
        self._script.extend(steps)

    def hold(self):
        """Pause each stream after its first piece of text; one without text, before it starts."""
        self._open.clear()

    def release(self):
        self._open.set()

    async def _list(self, request):
        self.headers.append(request.headers)
        self.listings += 1
        if not self.list_status:
            await asyncio.Event().wait()
        if self.list_status != 200:
            return web.json_response({"error": f"fault {self.listings}"}, status=self.list_status)
        return web.json_response({"data": [{"id": name} for name in self.models]})

    async def _transcribe(self, request):
        self.headers.append(request.headers)
        form = await request.post()
        with form["file"].file as file:
            name, content = form["file"].filename, file.read()
        self.uploads.append({"model": form["model"], "name": name, "content": content})
        return web.json_response({"text": self.transcript})

    def _faults(self, body, path):
        yield from model_rules.faults(body, path, self.vendor)
        if self.typed:
            yield from model_types.faults(body, path, self.vendor)
        if self.context_length and (size := sizes(body)[-1]) > self.context_length:
            yield _TOO_LONG[path].format(size=size, limit=self.context_length)

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(request.headers)
        if fault := next(self._faults(body, request.path), None):
            self.refused.append(fault)
            step = Step(status=400, error=fault)
        else:
            step = self._script.popleft() if self._script else self.answer(body)
        if not isinstance(step, Step):
            step = Step(step) if isinstance(step, str) else Step(status=step)
        if step.status != 200:
            error = {"type": "error", "error": {"message": step.error or "scripted fault"}}
            return web.json_response(error, status=step.status, headers={"retry-after-ms": "1"})

        if self.thinks and not step.thinking:
            step = replace(step, thinking=f"thought {len(self.requests)}")
        if self.measure and step.usage:
            size, cached = self._cache.use(body, request.path)
            step = replace(step, usage=(size, step.usage[1]), cached=cached)
        opening, middle, ending = _FORMATS[request.path](step, body, self.vendor)
        if step.raw is not None:
            opening, middle, ending = [], step.raw, []
        elif step.error:
            ending = [{"type": "error", "error": {"message": step.error, **step.code}}]
        elif step.cut or step.drop:
            ending = []
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(_frames(opening))
        self.held += 1
        try:
            await self._open.wait()
        finally:
            self.held -= 1
        await response.write(_frames(middle + ending))
        if step.drop:
            request.transport.close()
        return response


def _frames(events):
    def frame(event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()

    return b"".join(event if isinstance(event, bytes) else frame(event) for event in events)


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _calls(step):
    for name, arguments in step.calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        yield f"call_{uuid.uuid4().hex[:12]}", name, text


def chunk(finish_reason=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}


def _reasoning(thought, body, vendor):
    for half in _halves(thought):
        if vendor == "openrouter":
            yield chunk(
                reasoning=half, reasoning_details=[{"type": "reasoning.text", "text": half}]
            )
        elif vendor != "gemini":  # It shows only a signature, on the first call.
            yield chunk(**{"reasoning" if vendor == "ollama" else "reasoning_content": half})
    if thought and vendor == "openrouter":
        signed = {"type": "reasoning.text", "signature": sign(body, thought)}
        yield chunk(reasoning_details=[signed])


def _chat_completions(step, body, vendor):
    opening = [chunk(role="assistant"), *_reasoning(step.thinking, body, vendor)]
    text = [chunk(content=half) for half in _halves(step.text)]
    middle = text[1:]
    for index, (id, name, arguments) in enumerate(_calls(step)):
        start = {"id": id, "type": "function", "function": {"name": name, "arguments": ""}}
        if vendor == "gemini" and not index:
            start["extra_content"] = {"google": {"thought_signature": digest(body["model"], name)}}
        elif vendor == "mistral":
            start["id"] = id[-9:]
        pieces = [start, *({"function": {"arguments": half}} for half in _halves(arguments))]
        middle += [chunk(tool_calls=[{"index": index, **piece}]) for piece in pieces]
    ending = [chunk("length" if step.truncated else "tool_calls" if step.calls else "stop")]
    if step.usage:
        usage = dict(zip(("prompt_tokens", "completion_tokens"), step.usage, strict=True))
        if vendor == "deepseek":
            usage["prompt_cache_hit_tokens"] = step.cached
        elif vendor != "ollama":
            usage["prompt_tokens_details"] = {"cached_tokens": step.cached}
        ending.append({"choices": [], "usage": usage})
    return opening + text[:1], middle, [*ending, b"data: [DONE]\n\n"]


def _anthropic_messages(step, body, vendor):
    def block(start, *deltas):
        index = next(indexes)
        return [
            {"type": "content_block_start", "index": index, "content_block": start},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]

    def deltas(kind, key, text):
        return [{"type": f"{kind}_delta", key: half} for half in _halves(text)]

    indexes = iter(range(len(step.calls) + 2))
    read, written = step.usage or (0, 0)
    fresh = read - step.cached
    usage = {
        "input_tokens": fresh - fresh // 2,
        "cache_creation_input_tokens": fresh // 2,
        "cache_read_input_tokens": step.cached,
    }
    opening = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
    if step.thinking:
        opening += block(
            {"type": "thinking", "thinking": "", "signature": ""},
            *deltas("thinking", "thinking", step.thinking),
            {"type": "signature_delta", "signature": sign(body, step.thinking)},
        )
    text = (
        block({"type": "text", "text": ""}, *deltas("text", "text", step.text)) if step.text else []
    )
    middle = text[2:]
    for id, name, arguments in _calls(step):
        start = {"type": "tool_use", "id": id, "name": name, "input": {}}
        middle += block(start, *deltas("input_json", "partial_json", arguments))
    reason = "max_tokens" if step.truncated else "tool_use" if step.calls else "end_turn"
    stop = {"delta": {"stop_reason": reason}, "usage": {"output_tokens": written}}
    return opening + text[:2], middle, [{"type": "message_delta", **stop}, {"type": "message_stop"}]


def _responses(step, body, vendor):
    def done(**item):
        return {"type": "response.output_item.done", "item": item}

    opening = [{"type": "response.created", "response": {"error": None}}]
    if step.thinking:
        sealed = digest(body["model"]) + step.thinking
        opening.append(done(type="reasoning", id="rs_1", summary=[], encrypted_content=sealed))
    text = [{"type": "response.output_text.delta", "delta": half} for half in _halves(step.text)]
    if text:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        phase = "commentary" if step.calls else "final_answer"
        text.append(done(type="message", role="assistant", content=content, phase=phase))
    calls = [
        done(type="function_call", call_id=id, name=name, arguments=arguments)
        for id, name, arguments in _calls(step)
    ]
    usage = step.usage and dict(zip(("input_tokens", "output_tokens"), step.usage, strict=True))
    if usage:
        usage["input_tokens_details"] = {"cached_tokens": step.cached}
    kind = "response.incomplete" if step.truncated else "response.completed"
    return opening + text[:1], text[1:] + calls, [{"type": kind, "response": {"usage": usage}}]


_TOO_LONG = {
    "/v1/chat/completions": "This model's maximum context length is {limit} tokens. However, your "
    "messages resulted in {size} tokens.",
    "/v1/messages": "prompt is too long: {size} tokens > {limit} maximum",
    "/v1/responses": "Your input exceeds the context window of this model.",
}
_FORMATS = {
    "/v1/chat/completions": _chat_completions,
    "/v1/messages": _anthropic_messages,
    "/v1/responses": _responses,
}
