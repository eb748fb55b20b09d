"""OpenAI's Responses API. The whole history is sent each time, and nothing is stored there."""

from collections.abc import Iterator

from agent.models.base import Entry
from agent.models.dialect import (
    Call,
    Dialect,
    Json,
    Request,
    data_url,
    sealed_length,
    sound_arguments,
)
from agent.models.faults import Refusal
from agent.models.mending import alternating
from agent.models.quirks import Quirk


class Responses(Dialect):
    path = "/responses"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._reasoning: list[Json] = []
        self._unlabelled = 0  # Characters of text since the last message ended.
        self._streamed = 0  # Characters of arguments since the last call ended.

    def body(self) -> Json:
        request = self.request
        body: Json = {
            "model": request.model,
            "instructions": request.system,
            "input": [
                item for entry in alternating(request.entries) for item in _items(entry, request)
            ],
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "stream": True,
        }
        if request.tools:
            # Strict schemas would make every optional argument required.
            body["tools"] = [
                {"type": "function", **vars(tool), "strict": False} for tool in request.tools
            ]
            if not request.may_call:
                body["tool_choice"] = "none"
        if request.max_tokens:
            body["max_output_tokens"] = request.max_tokens
        return body

    def feed(self, event: Json) -> str:
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._unlabelled += len(event["delta"])
                return str(event["delta"])
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self.length += len(event["delta"])
            case "response.function_call_arguments.delta":
                self._streamed += len(event["delta"])
                self.arguments_length += len(event["delta"])
            case "response.output_item.done":
                self._add(event["item"])
            case "response.failed":
                raise Refusal(200, event["response"].get("error"))
            case "response.completed" | "response.incomplete" as ending:
                response = event["response"]
                usage, details = (
                    response.get("usage") or {},
                    response.get("incomplete_details") or {},
                )
                self.input_tokens = int(usage.get("input_tokens") or 0)
                cached = (usage.get("input_tokens_details") or {}).get("cached_tokens")
                self.cached_tokens = int(cached or 0)
                self.output_tokens = int(usage.get("output_tokens") or 0)
                self.complete = True
                self.truncated = ending == "response.incomplete"
                self.refused = details.get("reason") == "content_filter"
        return ""

    def _add(self, item: Json) -> None:
        if item["type"] == "function_call":
            self.calls.append(Call(str(item["call_id"]), item["name"], [item["arguments"]]))
            self.arguments_length += max(len(item["arguments"]) - self._streamed, 0)
            self._streamed = 0
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            self._reasoning.append(item | {"model": self.request.model})
            self.length += sealed_length(item["encrypted_content"])
        elif item["type"] == "message" and item.get("phase") and self._unlabelled:
            self.phases.append((str(item["phase"]), self._unlabelled))
            self._unlabelled = 0

    def thinking(self) -> list[Json]:
        return self._reasoning if self.calls else []


def _items(entry: Entry, request: Request) -> Iterator[Json]:
    # Given an id, OpenAI and Azure may look for a stored item, and nothing is stored.
    keys = ["type", "summary", "encrypted_content"]
    keys += ["id"] if Quirk.REASONING_IDS in request.quirks else []
    for block in entry.thinking:
        if block.get("type") == "reasoning" and block.get("model", request.model) == request.model:
            yield {key: block[key] for key in keys if key in block}
    content: str | list[Json] = entry.text
    if entry.images:
        content = [{"type": "input_text", "text": entry.text}] if entry.text else []
        content += [
            {"type": "input_image", "image_url": data_url(image), "detail": "auto"}
            for image in entry.images
        ]
    if entry.role == "tool":
        yield {"type": "function_call_output", "call_id": entry.call_id, "output": content}
    elif entry.phases and Quirk.NO_PHASE not in request.quirks:
        yield from _by_phase(entry)
    elif content:
        yield {"type": "message", "role": entry.role, "content": content}
    for call in entry.calls:
        arguments = sound_arguments(call)
        yield {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments,
        }


def _by_phase(entry: Entry) -> Iterator[Json]:
    """The messages that the text came as. If it has changed since, the last label covers it."""
    whole = sum(length for _, length in entry.phases) == len(entry.text)
    start = 0
    for phase, length in entry.phases if whole else [(entry.phases[-1][0], len(entry.text))]:
        if text := entry.text[start : start + length]:
            yield {"type": "message", "role": "assistant", "content": text, "phase": phase}
        start += length
