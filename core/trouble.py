"""A fault that lasts until something shows that it has ended."""

import time
from dataclasses import dataclass


@dataclass
class Trouble:
    why: str = ""  # The latest cause, with its fix. Empty while all is well. It is not masked.
    since: float = 0
    latest: float = 0
    count: int = 0

    def note(self, why: str, *, since: float = 0) -> None:
        self.latest = time.time()
        self.why, self.since, self.count = why, self.since or since or self.latest, self.count + 1

    def clear(self) -> None:
        self.why, self.since, self.count = "", 0, 0

    def __bool__(self) -> bool:
        return bool(self.count)
