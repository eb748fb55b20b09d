"""Anthropic's Messages API."""

import json

from agent.models.base import Entry
from agent.models.dialect import Call, Dialect, Json, Quirk, Request, base64, sound_arguments

DEFAULT_MAX_TOKENS = 16_384  # This API insists on a limit.
_THINKING = ("thinking", "redacted_thinking")
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CACHED = {"cache_control": {"type": "ephemeral"}}


class AnthropicMessages(Dialect):
    path = "/messages"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._calls: dict[int, Call] = {}
        self._thinking: dict[int, tuple[Json, list[str]]] = {}
        self._usage: dict[str, int] = {}
        self._stop_reason = ""

    def body(self) -> Json:
        request = self.request
        messages: list[Json] = []
        for entry in request.entries:
            role = "assistant" if entry.role == "assistant" else "user"
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += _blocks(entry)
            else:
                messages.append({"role": role, "content": _blocks(entry)})
        # The user must speak first and last.
        if not messages or messages[0]["role"] != "user":
            messages.insert(0, {"role": "user", "content": _blocks(Entry("user", "(continued)"))})
        if messages[-1]["role"] != "user":
            messages.append({"role": "user", "content": _blocks(Entry("user", "(continue)"))})
        cached = {} if Quirk.NO_CACHING in request.quirks else _CACHED
        messages[-1]["content"][-1] |= cached
        body: Json = {
            "model": request.model,
            "max_tokens": request.max_tokens or DEFAULT_MAX_TOKENS,
            "messages": messages,
            "stream": True,
        }
        if request.system.strip():
            body["system"] = [{"type": "text", "text": request.system, **cached}]
        if request.tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": tool.parameters,
                }
                for tool in request.tools
            ]
            if not request.may_call:
                body["tool_choice"] = {"type": "none"}
        return body

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                return self._start(event["index"], event["content_block"])
            case "content_block_delta":
                return self._extend(event["index"], event["delta"])
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._count(event.get("usage"))
            case "message_stop" if self._stop_reason:
                self.complete = True
                self.refused = self._stop_reason == "refusal"
                self.truncated = self._stop_reason not in ("end_turn", "tool_use", "stop_sequence")
        return ""

    def _start(self, index: int, block: Json) -> str:
        if block["type"] == "tool_use":
            given = [json.dumps(block["input"])] if block.get("input") else []
            self._calls[index] = Call(str(block.get("id") or ""), str(block["name"]), given)
            self.calls.append(self._calls[index])
        elif block["type"] in _THINKING:
            self._thinking[index] = (block, [])
        return str(block.get("text") or "")

    def _extend(self, index: int, delta: Json) -> str:
        match delta.get("type"):
            case "text_delta":
                return str(delta["text"])
            case "input_json_delta" if index in self._calls:
                self._calls[index].pieces.append(str(delta["partial_json"]))
            case "thinking_delta":
                self._thinking[index][1].append(str(delta["thinking"]))
            case "signature_delta":
                self._thinking[index][0]["signature"] = delta["signature"]
        return ""

    def _count(self, usage: Json | None) -> None:
        """Each figure is a running total."""
        self._usage |= {key: n for key, n in (usage or {}).items() if isinstance(n, int) and n}
        self.input_tokens = sum(self._usage.get(key, 0) for key in _INPUT)
        self.cached_tokens = self._usage.get("cache_read_input_tokens", 0)
        self.output_tokens = self._usage.get("output_tokens", 0)

    def thinking(self) -> list[Json]:
        return [
            block | {"thinking": block.get("thinking", "") + "".join(pieces)} if pieces else block
            for block, pieces in self._thinking.values()
        ]


def _blocks(entry: Entry) -> list[Json]:
    blocks = [block for block in entry.thinking if block.get("type") in _THINKING]
    if entry.text.strip():  # Blank text is refused.
        blocks.append({"type": "text", "text": entry.text})
    for image in entry.images:
        source = {"type": "base64", "media_type": image.media_type, "data": base64(image)}
        blocks.append({"type": "image", "source": source})
    for call in entry.calls:
        arguments = json.loads(sound_arguments(call))
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    if entry.role == "tool":
        return [{"type": "tool_result", "tool_use_id": entry.call_id, "content": blocks}]
    return blocks
