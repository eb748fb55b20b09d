"""Anthropic's Messages API."""

import json

from agent.models.base import Entry, ToolCall
from agent.models.dialect import (
    Call,
    Dialect,
    Json,
    Request,
    base64,
    sealed_length,
    sound_arguments,
)
from agent.models.mending import NO_REPLY, alternating
from agent.models.quirks import Quirk

DEFAULT_MAX_TOKENS = 16_384  # This API insists on a limit.
_LOOKBACK = 20  # How many blocks before a cache mark are searched for an earlier one.
_THINKING = ("thinking", "redacted_thinking")
_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_CACHED = {"cache_control": {"type": "ephemeral"}}


class AnthropicMessages(Dialect):
    path = "/messages"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._calls: dict[int, Call] = {}
        self._thinking: dict[int, tuple[Json, list[str]]] = {}
        self._layout: dict[int, Json] = {}  # Each block in order; of a text, only its length.
        self._usage: dict[str, int] = {}
        self._stop_reason = ""

    def body(self) -> Json:
        request = self.request
        messages: list[Json] = []
        mark = previous = blocks = 0  # Where the request before this one ended, and how far back.
        for entry in alternating(request.entries):
            role = "assistant" if entry.role == "assistant" else "user"
            content = _blocks(entry, request.model)
            if role == "assistant" and entry is not NO_REPLY:
                mark, previous = len(messages) - 1, blocks
            blocks += len(content)
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += content
            else:
                messages.append({"role": role, "content": content})
        cached = {} if Quirk.NO_CACHING in request.quirks else _CACHED
        messages[-1]["content"][-1] |= cached
        if blocks - previous >= _LOOKBACK:
            messages[mark]["content"][-1] |= cached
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
            self.arguments_length += sum(map(len, given))
        elif block["type"] in _THINKING:
            self._thinking[index] = (block, [])
            self.length += len(block.get("thinking") or "") + sealed_length(block.get("data"))
        text = str(block.get("text") or "")
        self._layout[index] = {"type": block["type"], "length": len(text)}
        return text

    def _extend(self, index: int, delta: Json) -> str:
        match delta.get("type"):
            case "text_delta":
                self._layout.setdefault(index, {"type": "text", "length": 0})
                self._layout[index]["length"] += len(delta["text"])
                return str(delta["text"])
            case "input_json_delta" if index in self._calls:
                self._calls[index].pieces.append(str(delta["partial_json"]))
                self.arguments_length += len(delta["partial_json"])
            case "thinking_delta":
                self._thinking[index][1].append(str(delta["thinking"]))
                self.length += len(delta["thinking"])
            case "signature_delta":
                self._thinking[index][0]["signature"] = delta["signature"]
                self.length += sealed_length(delta["signature"])
        return ""

    def _count(self, usage: Json | None) -> None:
        """Each figure is a running total."""
        self._usage |= {key: n for key, n in (usage or {}).items() if isinstance(n, int) and n}
        self.input_tokens = sum(self._usage.get(key, 0) for key in _INPUT)
        self.cached_tokens = self._usage.get("cache_read_input_tokens", 0)
        self.output_tokens = self._usage.get("output_tokens", 0)

    def thinking(self) -> list[Json]:
        """Thinking may come between texts and calls, and is valid only in the same place."""
        if not self._thinking:
            return []
        layout = self._layout | {
            index: block | {"thinking": block.get("thinking", "") + "".join(more)}
            if more
            else block
            for index, (block, more) in self._thinking.items()
        }
        model = self.request.model
        return [{"type": "anthropic_messages", "model": model, "layout": list(layout.values())}]


def _blocks(entry: Entry, model: str) -> list[Json]:
    layout = [block for block in entry.thinking if block.get("type") in _THINKING]  # An older form.
    for kept in entry.thinking:
        if kept.get("type") == "anthropic_messages" and kept["model"] == model:
            layout = kept["layout"]
    text, calls = entry.text, list(map(_tool_use, entry.calls))
    if sum(each["length"] for each in layout if each["type"] == "text") != len(text):
        layout = [each for each in layout if each["type"] in _THINKING]
    blocks: list[Json] = []
    for each in layout:
        if each["type"] in _THINKING:
            blocks.append(each)
        elif each["type"] == "text":
            blocks += _text(text[: each["length"]])
            text = text[each["length"] :]
        elif each["type"] == "tool_use" and calls:
            blocks.append(calls.pop(0))
    blocks += _text(text)
    for image in entry.images:
        source = {"type": "base64", "media_type": image.media_type, "data": base64(image)}
        blocks.append({"type": "image", "source": source})
    if entry.role == "tool":
        return [{"type": "tool_result", "tool_use_id": entry.call_id, "content": blocks}]
    return blocks + calls


def _text(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []  # Blank text is refused.


def _tool_use(call: ToolCall) -> Json:
    arguments = json.loads(sound_arguments(call))
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
