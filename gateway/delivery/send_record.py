"""Whether a platform takes what is sent to it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from adapters.base import BadMarkup, Held, Permanent, RetryAfter, ThreadGone
from core import descriptors
from core.people import Chat

#: A platform whose sends have all failed for this long is not ready.
FAILING_SECONDS = 20
SHORT_LIMIT_SECONDS = 60


class SendRecord:
    def __init__(self) -> None:
        self._succeeded = 0.0
        self._failing: dict[Chat, tuple[float, str]] = {}  # Since when, and why.
        self._unanswered: dict[object, float] = {}

    @contextmanager
    def attempt(self, chat: Chat, *, upload: bool) -> Iterator[None]:
        mark, began = object(), time.time()
        if not upload:  # A file may rightly take long.
            self._unanswered[mark] = began
        try:
            yield
        except (Permanent, BadMarkup, ThreadGone, Held):  # That is the chat's or the message's.
            self._failing.pop(chat, None)
            raise
        except Exception as error:
            if not isinstance(error, RetryAfter) or error.seconds > SHORT_LIMIT_SECONDS:
                since, _ = self._failing.get(chat, (began, ""))
                why = descriptors.shortage(error) or str(error) or type(error).__name__
                self._failing[chat] = since, why
            raise
        else:
            self._succeeded = time.time()
            self._failing.clear()
        finally:
            self._unanswered.pop(mark, None)

    def fault(self) -> tuple[float, str] | None:
        """Since when nothing has been taken, and why, if that is too long. It is not masked."""
        waits = ((began, "it does not answer") for began in self._unanswered.values())
        if first := min([*self._failing.values(), *waits], default=None):
            since = max(first[0], self._succeeded)
            if time.time() - since >= FAILING_SECONDS:
                return since, first[1]
        return None
