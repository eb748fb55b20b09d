"""A request's size in tokens, and how much of it a vendor's prompt cache holds."""

import re
from itertools import accumulate

from tests.standins.model_rules import blocks, digest, prompt

SMALLEST = 1024  # Tokens. Neither OpenAI nor Anthropic caches a shorter prefix.
LOOKBACK = 20  # How many blocks Anthropic searches, back from each mark.
_IMAGE = re.compile(r'(?:;base64,|"data": ")[\w+/=]*')


def sizes(body):
    """The tokens up to the end of each block: four characters to one, and 1,500 to an image."""
    parts = (_IMAGE.subn("", text) for text in prompt(body))
    return list(accumulate(len(text) // 4 + 1500 * images for text, images in parts))


class PromptCache:
    def __init__(self):
        self._held = set()

    def use(self, body, path):
        """The request's tokens, and those read from the cache, which then learns the request."""
        ends, every = sizes(body), blocks(body)
        claude = path.endswith("/messages") or body["model"].startswith("anthropic/")
        keys, key = [], body["model"]
        for (role, _), text in zip(every, prompt(body), strict=True):
            # With Claude, another `tool_choice` voids the messages but not what precedes them.
            choice = body.get("tool_choice") if claude and role not in ("tools", "system") else None
            keys.append(key := digest(key, text, choice))
        written = searched = range(len(keys))
        if claude:  # It caches only where it is asked to.
            written = [n for n, (_, block) in enumerate(every) if "cache_control" in block]
            written += [len(keys) - 1] if "cache_control" in body else []
            searched = [n for mark in written for n in range(mark + 1)[-LOOKBACK:]]
        read = max((ends[n] for n in searched if keys[n] in self._held), default=0)
        self._held.update(keys[n] for n in written if ends[n] >= SMALLEST)
        return ends[-1], read if claude else read // 128 * 128
