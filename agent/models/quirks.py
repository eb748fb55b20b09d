"""The ways in which servers differ. The dialects act on these, and never on a provider's name."""

import re
from enum import Enum, auto


class Quirk(Enum):
    """A way of asking that a server needs."""

    NO_IMAGES = auto()
    NO_THINKING = auto()
    NO_USAGE = auto()
    NO_CACHING = auto()
    NO_REASONING = auto()
    NO_TOOL_CHOICE = auto()
    NO_PHASE = auto()
    NEW_TOKEN_LIMIT = auto()
    ASK_FOR_CACHING = auto()
    ALWAYS_REASONING = auto()  # `reasoning_content` on every assistant message, empty if unknown.
    PADDED_REASONING = auto()  # Likewise, but a space if unknown.
    REASONING_IDS = auto()  # Each reasoning item with its id, as the SDK's types have it.
    SIGNED_CALLS = auto()  # A thought signature on the first call of every step.
    SHORT_IDS = auto()  # Call ids of exactly nine letters and digits.
    PLAIN_KEYS = auto()  # Tool arguments with names that are short and ASCII.
    BARE_SCHEMAS = auto()  # Only the schema keywords that every server knows.


#: Known beforehand. Each pattern is searched for in "API PROVIDER MODEL".
_KNOWN = {
    Quirk.ASK_FOR_CACHING: r" anthropic/",  # Claude through OpenRouter.
    Quirk.PLAIN_KEYS: r"^anthropic_messages |claude",
    Quirk.ALWAYS_REASONING: r" (deepseek|kimi-coding(-cn)?|xiaomi) | deepseek-(v\d|chat|reasoner)",
    Quirk.SIGNED_CALLS: r" gemini | (models/)?gemini-",
    Quirk.SHORT_IDS: r"^chat_completions .*(mi[sx]|minis|magis|codes|devs|pix)tral",
}

_NEEDS_REASONING = (
    r"reasoning_content.{0,80}(passed back|missing|required)"
    r"|(missing|requires).{0,40}reasoning_content"
)
_UNKNOWN = r"(unknown|unrecognized|unexpected|unsupported|not permitted|not allowed)"
_REASONING = r"\breasoning(_content|_details)?\b"
#: Learned from a refusal, for good. The first match that is not yet in use is tried.
_SIGNS = {
    Quirk.NO_USAGE: r"stream_options|include_usage",
    Quirk.NO_CACHING: r"cache_control",
    Quirk.NO_REASONING: r"reasoning_effort",
    Quirk.NO_TOOL_CHOICE: r"tool_choice",
    Quirk.NO_PHASE: r"[.'\"`]phase\b",
    Quirk.NEW_TOKEN_LIMIT: r"max_completion_tokens",
    Quirk.NO_IMAGES: r"image input is not supported|support image input|not a multimodal model",
    Quirk.ALWAYS_REASONING: _NEEDS_REASONING,
    Quirk.PADDED_REASONING: _NEEDS_REASONING,
    Quirk.REASONING_IDS: r"(missing|required).{0,80}input\S*\.id\b"
    r"|(input\S*\.id\b|['\"`]id['\"`]).{0,40}(missing|required)|missing field .id\b",
    Quirk.NO_THINKING: rf"{_REASONING}.{{0,40}}{_UNKNOWN}|{_UNKNOWN}.{{0,40}}{_REASONING}",
    Quirk.SIGNED_CALLS: r"missing.{0,10}thought.signature",
    Quirk.SHORT_IDS: r"length (of )?9\b",
    Quirk.PLAIN_KEYS: r"property keys should match",
    Quirk.BARE_SCHEMAS: r"input_schema|invalid schema|json schema|function_?declarations"
    r"|function\.parameters",
}


def known(api: str, provider: str, model: str) -> set[Quirk]:
    subject = f"{api} {provider} {model}".lower()
    return {quirk for quirk, pattern in _KNOWN.items() if re.search(pattern, subject)}


def asked_for(refusal: str) -> list[Quirk]:
    return [quirk for quirk, sign in _SIGNS.items() if re.search(sign, refusal, re.IGNORECASE)]
