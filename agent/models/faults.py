"""A server's refusal, in words that say what to do about it."""

import re
from typing import Any

from agent.models.base import ContextOverflow, ModelError, PassingFault, UnexplainedRefusal
from agent.models.endpoints import Endpoint

MAX_QUOTE = 300  # Characters of the server's own explanation that reach the chat.

_OVERFLOW = re.compile(
    r"context[ _](length|window|size|limit)|exceed_context|(prompt|input) is too long"
    r"|too many (input )?tokens|maximum (number of tokens|prompt length|model length)"
    r"|(model|input|prompt) token limit|range of input length"
    r"|input (length|token count).{0,40}exceed"
    r"|reduce the length of|prompt (too long|exceeds max)|too large for model",
    re.IGNORECASE,
)
_UNPAID = re.compile(r"insufficient_quota|credit balance|billing_error", re.IGNORECASE)
_OVERLOADED = re.compile(
    r"overload|rate_limit|(api|server|timeout)_error|unavailable|^(429|5\d\d)$"
)
#: How long an answer may be: by the account's credit at OpenRouter, or by the model.
_ROOM = re.compile(
    r"can only afford (\d{1,9})|max_tokens: \d+ > (\d{1,9})|at most (\d{1,9}) completion tokens"
    r"|range of max_tokens (?:is|should be) \[1, (\d{1,9})\]",
    re.IGNORECASE,
)
_LEAST_ROOM = 16  # OpenAI refuses a lower limit.
_NO_TOOLS = re.compile(r"support tool|--jinja|enable-auto-tool-choice", re.IGNORECASE)
_KEY_LIKE = re.compile(r"\b(sk-|Bearer )[\w*.-]+")  # Some servers quote part of the key.


class Refusal(Exception):
    """The server answered with an error. One that came inside a stream has status 200."""

    def __init__(self, status: int, body: Any) -> None:
        super().__init__(status)
        self.status = status
        body = body[0] if isinstance(body, list) and body else body  # As Gemini wraps it.
        error = (body.get("error") or body) if isinstance(body, dict) else body
        self._codes: list[str] = []
        if isinstance(error, dict):
            self._codes = [str(error.get(key)).lower() for key in ("type", "code", "status")]
            self.message = str(error.get("message") or error.get("detail") or "")
        else:
            self.message = str(error or "")
        self.text = str(error)[:10_000]  # With its codes, for matching only.

    @property
    def unpaid(self) -> bool:
        return self.status == 402 or bool(_UNPAID.search(self.text))

    @property
    def overflow(self) -> bool:
        return self.status == 413 or (self.status != 429 and bool(_OVERFLOW.search(self.text)))

    @property
    def overloaded(self) -> bool:
        """A passing fault inside a stream, where the SDK's own retries do not reach."""
        passing = self.status == 200 and any(map(_OVERLOADED.search, self._codes))
        return passing and not (self.overflow or self.unpaid)

    def room_below(self, asked: int | None) -> int | None:
        """The lower limit on the answer's tokens that the server says it would accept."""
        found = _ROOM.search(self.text)
        room = int(found[found.lastindex or 0]) if found else 0
        return room if room >= _LEAST_ROOM and (asked is None or room < asked) else None

    def explain(self, endpoint: Endpoint) -> ModelError:
        host, section = endpoint.host, endpoint.section
        if self.overflow:
            return ContextOverflow(
                "The conversation is too long for the model. Start again with /new, or set "
                f"{section}.context_length to the model's real size."
            )
        fault = ModelError
        if self.unpaid:
            words = f"The account at {host} is out of credit. Add some, or switch with /model."
        elif "anthropic-workspace-id" in self.text:
            words = f"{host} needs the key's workspace. Set ANTHROPIC_WORKSPACE_ID in .env."
        elif self.status == 401:
            problem = "refused the key" if endpoint.key else "wants a key"
            return ModelError(f"{host} {problem}. Set {endpoint.key_setting}.")
        elif self.status == 403:
            words = f"{host} refused access. Check that {endpoint.key_setting} may use this model."
        elif _NO_TOOLS.search(self.text):
            words = f"This model at {host} cannot call tools. Choose another with /model."
        elif self.status in (404, 405) or 300 <= self.status < 400:
            words = (
                f"{host} has no such model or path (HTTP {self.status}). Check {section}.default "
                f"and {section}.base_url; /model lists the models."
            )
        elif self.status == 429:
            fault, words = PassingFault, f"{host} is limiting requests. Wait a little."
        elif self.status == 200:
            fault, words = PassingFault, f"{host} failed while it answered."
        elif self.status >= 500 or self.status in (408, 409):
            fault, words = PassingFault, f"{host} is overloaded or down (HTTP {self.status})."
        else:
            fault = UnexplainedRefusal if self.status in (400, 422) else ModelError
            words = (
                f"{host} refused the request (HTTP {self.status}). If /new does not help, check "
                f"the {section} settings."
            )
        said = self.message.replace(endpoint.key, "[key]") if endpoint.key else self.message
        said = " ".join(_KEY_LIKE.sub("[key]", said).split())[:MAX_QUOTE]
        return fault(f"{words} It said: {said}" if said and said[0] != "<" else words)
