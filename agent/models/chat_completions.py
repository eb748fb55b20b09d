"""Chat completions: OpenRouter, Ollama, llama.cpp and most other servers."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby

from agent.models.base import Entry, Image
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

_REASONING = ("reasoning_content", "reasoning")  # DeepSeek's name for it, and Ollama's.
#: Gemini's documented signature for a call that it did not make.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatCompletions(Dialect):
    path = "/chat/completions"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._by_index: dict[int | None, Call] = {}
        self._reasoning: dict[str, list[str]] = {}  # Most servers want this back, by its name,
        self._details: list[Json] = []  # OpenRouter these,
        self._signature: Json | None = None  # and Gemini this, on the first call.

    def body(self) -> Json:
        request = self.request
        body: Json = {"model": request.model, "messages": list(self._messages()), "stream": True}
        if Quirk.NO_USAGE not in request.quirks:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
            if not request.may_call:
                body["tool_choice"] = "none"
            if Quirk.NO_REASONING in request.quirks:
                body["reasoning_effort"] = "none"
        if request.max_tokens:
            new = Quirk.NEW_TOKEN_LIMIT in request.quirks
            body["max_completion_tokens" if new else "max_tokens"] = request.max_tokens
        if Quirk.ASK_FOR_CACHING in request.quirks and Quirk.NO_CACHING not in request.quirks:
            body["cache_control"] = {"type": "ephemeral"}
        return body

    def _messages(self) -> Iterator[Json]:
        if self.request.system:
            yield {"role": "system", "content": self.request.system}
        for entry in alternating(_images_apart(self.request.entries)):
            if entry.role == "tool":
                yield {"role": "tool", "tool_call_id": entry.call_id, "content": entry.text}
            elif entry.role == "assistant":
                yield self._assistant(entry)
            elif entry.images:
                yield _with_images(entry.text, entry.images)
            else:
                yield {"role": "user", "content": entry.text}

    def _assistant(self, entry: Entry) -> Json:
        quirks = self.request.quirks
        message: Json = {"role": "assistant", "content": entry.text}
        if Quirk.ALWAYS_REASONING in quirks:
            message["reasoning_content"] = " " if Quirk.PADDED_REASONING in quirks else ""
        signature = _UNSIGNED if Quirk.SIGNED_CALLS in quirks else {}
        for kept in entry.thinking:
            if kept.get("type") == "chat_completions" and kept["model"] == self.request.model:
                message |= kept["message"]
                signature = kept["call"] or signature
        if entry.calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": sound_arguments(call)},
                }
                for call in entry.calls
            ]
            message["tool_calls"][0] |= signature
        return message

    def feed(self, event: Json) -> str:
        if usage := event.get("usage"):
            self.input_tokens = int(usage.get("prompt_tokens") or 0)
            # DeepSeek and Kimi each have a name of their own for it.
            self.cached_tokens = int(
                (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
                or usage.get("prompt_cache_hit_tokens")
                or usage.get("cached_tokens")
                or 0
            )
            self.output_tokens = int(usage.get("completion_tokens") or 0)
        if not event.get("choices"):
            return ""
        choice = event["choices"][0]
        delta = choice.get("delta") or choice.get("message") or {}
        for piece in delta.get("tool_calls") or ():
            self._add_to_call(piece)
        self._add_reasoning(delta)
        if reason := choice.get("finish_reason"):
            if reason in ("error", "abort", "insufficient_system_resource"):
                busy = {"code": 503} if reason == "insufficient_system_resource" else None
                raise Refusal(200, choice.get("error") or busy)
            self.complete = True
            self.truncated |= reason in ("length", "model_length", "max_tokens")
            self.refused |= reason == "content_filter"
        text = delta.get("content") or delta.get("refusal") or ""
        if isinstance(text, list):
            self.length += sum(len(str(part["thinking"])) for part in text if "thinking" in part)
            return "".join(part["text"] for part in text if part.get("type") == "text")
        return str(text)

    def _add_reasoning(self, delta: Json) -> None:
        """A server may send the same words under several names. They count, and go back, once."""
        details = delta.get("reasoning_details") or ()
        self._details += details
        length = sum(
            len(each.get("text") or each.get("summary") or "") + sealed_length(each.get("data"))
            for each in details
        )
        if name := next((name for name in _REASONING if delta.get(name)), None):
            self._reasoning.setdefault(name, []).append(str(delta[name]))
            length = max(length, len(self._reasoning[name][-1]))
        self.length += length

    def _add_to_call(self, piece: Json) -> None:
        self.complete = False  # A call that goes on after the ending needs another ending.
        function, index = piece.get("function") or {}, piece.get("index")
        id, name = str(piece.get("id") or ""), str(function.get("name") or "")
        call = self._by_index.get(index)
        # Some servers put every call at index 0, with or without ids.
        if call is None or (name and call.name and (id != call.id if id else _closed(call))):
            call = self._by_index[index] = Call()
            self.calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        if arguments := function.get("arguments"):
            call.pieces.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
            self.arguments_length += len(call.pieces[-1])
        self._signature = self._signature or piece.get("extra_content")

    def thinking(self) -> list[Json]:
        details: list[Json] = []
        for piece in self._details:
            last = details[-1] if details else {}
            if piece.get("type") == last.get("type") == "reasoning.text" and not last.get(
                "signature"
            ):
                text = (last.get("text") or "") + (piece.get("text") or "")
                last |= {key: value for key, value in piece.items() if value} | {"text": text}
            else:
                details.append(dict(piece))
        message: Json = {name: "".join(pieces) for name, pieces in self._reasoning.items()}
        if details:
            message.pop("reasoning", None)
            message["reasoning_details"] = details
        call = {"extra_content": self._signature} if self._signature else {}
        if not (message or call):
            return []
        model = self.request.model
        return [{"type": "chat_completions", "model": model, "message": message, "call": call}]


def _closed(call: Call) -> bool:
    if not (call.pieces and call.pieces[-1].rstrip().endswith("}")):
        return False
    try:
        json.loads("".join(call.pieces))
    except ValueError:
        return False
    return True


def _images_apart(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A tool message cannot hold images, so they follow the results as the user's."""
    for are_results, group in groupby(entries, lambda entry: entry.role == "tool"):
        run = list(group)
        yield from run
        if are_results and (images := tuple(image for entry in run for image in entry.images)):
            yield Entry("user", "The images from the tool results:", images=images)


def _with_images(text: str, images: Iterable[Image]) -> Json:
    content: list[Json] = [{"type": "text", "text": text}] if text else []
    content += [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": content}
