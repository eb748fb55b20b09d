"""Checks a request against the types that the vendors' SDKs declare for it.

Pydantic would not do: it ignores unknown keys, and leaves an `Iterable` unchecked until it is read.
"""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from types import UnionType
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

_PARAMETERS = {
    "/v1/chat/completions": "openai.types.chat.completion_create_params:Completion",
    "/v1/responses": "openai.types.responses.response_create_params:Response",
    "/v1/messages": "anthropic.types.message_create_params:Message",
}
#: What each vendor documents beyond OpenAI's chat completions.
_EXTRAS = {
    "deepseek": {"reasoning_content"},
    "gemini": {"extra_content"},
    "ollama": {"reasoning"},
    "openrouter": {"reasoning", "reasoning_details", "cache_control"},
    "": {"reasoning_content"},  # As llama.cpp and vLLM take it.
    "mistral": {"reasoning_content"},
}
#: Where nothing is stored, an id would name an item that the server does not have.
_WAIVED = {("ResponseReasoningItemParam", "id")}


def faults(body, path, vendor):
    module, _, name = _PARAMETERS[path].partition(":")
    kind = getattr(import_module(module), f"{name}CreateParamsStreaming")
    extras = _EXTRAS[vendor] if path.endswith("/completions") else set()
    return list(_mismatches(body, kind, "body", extras))


@cache
def _fields(kind):
    return get_type_hints(kind, include_extras=True)


def _mismatches(value, kind, where, extras):
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, Annotated):
        yield from _mismatches(value, arguments[0], where, extras)
    elif origin in (Union, UnionType):
        if all(any(_mismatches(value, each, where, extras)) for each in arguments):
            yield f"{where} has none of its declared types: {str(value)[:300]}"
    elif origin is Literal:
        if value not in arguments:
            yield f"{where} is not one of {arguments}"
    elif is_typeddict(kind) and isinstance(value, dict):
        fields = _fields(kind)
        for key, field in fields.items():
            if key in value:
                yield from _mismatches(value[key], field, f"{where}.{key}", extras)
            elif get_origin(field) is Required and (kind.__name__, key) not in _WAIVED:
                yield f"{where}.{key}: Field required"
        for key in value.keys() - fields.keys() - extras:
            yield f"{where}.{key}: Extra inputs are not permitted"
    elif origin in (list, Iterable) and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _mismatches(item, arguments[0], f"{where}.{index}", extras)
    elif kind is not Any and not _is_a(value, origin or kind):
        yield f"{where} is not {kind}"


def _is_a(value, kind):
    return kind in (object, type(value)) or (kind is float and type(value) is int)
