"""Chat completions: OpenRouter, Ollama, llama.cpp and most other servers."""

import json
from collections.abc import Iterable, Iterator

from agent.models.base import Entry, Image
from agent.models.dialect import Call, Dialect, Json, Quirk, Request, data_url, sound_arguments
from agent.models.faults import Refusal


class ChatCompletions(Dialect):
    path = "/chat/completions"

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._by_index: dict[int | None, Call] = {}
        self._reasoning: list[str] = []  # DeepSeek and Kimi want theirs back,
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
        if request.model.startswith("anthropic/") and Quirk.NO_CACHING not in request.quirks:
            body["cache_control"] = {
                "type": "ephemeral"
            }  # Through OpenRouter, Claude must be asked.
        return body

    def _messages(self) -> Iterator[Json]:
        if self.request.system:
            yield {"role": "system", "content": self.request.system}
        images: list[Image] = []  # A tool message cannot hold them, so they follow the results.
        for entry in self.request.entries:
            if images and entry.role != "tool":
                yield _with_images("The images from the tool results:", images)
                images = []
            if entry.role == "tool":
                images += entry.images
                yield {"role": "tool", "tool_call_id": entry.call_id, "content": entry.text}
            elif entry.calls:
                yield self._with_calls(entry)
            elif entry.images:
                yield _with_images(entry.text, entry.images)
            else:
                yield {"role": entry.role, "content": entry.text}
        if images:
            yield _with_images("The images from the tool results:", images)

    def _with_calls(self, entry: Entry) -> Json:
        calls: list[Json] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": sound_arguments(call)},
            }
            for call in entry.calls
        ]
        message = {"role": "assistant", "content": entry.text, "tool_calls": calls}
        for kept in entry.thinking:
            if kept.get("type") == "chat_completions" and kept["model"] == self.request.model:
                message |= kept["message"]
                calls[0] |= kept["call"]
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
        if reasoning := delta.get("reasoning_content"):
            self._reasoning.append(reasoning)
        self._details += delta.get("reasoning_details") or ()
        if reason := choice.get("finish_reason"):
            if reason in ("error", "abort", "insufficient_system_resource"):
                raise Refusal(200, choice.get("error"))
            self.complete = True
            self.truncated |= reason in ("length", "model_length", "max_tokens")
            self.refused |= reason == "content_filter"
        text = delta.get("content") or delta.get("refusal") or ""
        if isinstance(text, list):
            return "".join(part["text"] for part in text if part.get("type") == "text")
        return str(text)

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
        fields = {"reasoning_content": "".join(self._reasoning), "reasoning_details": details}
        message = {key: value for key, value in fields.items() if value}
        call = {"extra_content": self._signature} if self._signature else {}
        if not (self.calls and (message or call)):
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


def _with_images(text: str, images: Iterable[Image]) -> Json:
    content: list[Json] = [{"type": "text", "text": text}] if text else []
    content += [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": content}
