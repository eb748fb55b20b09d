"""How often something may happen, and how long to wait before trying it again."""

from bisect import insort
from collections.abc import Iterator


class RateWindow:
    """Counts what happened within the last `seconds`. The caller supplies the clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._moments: list[float] = []  # Oldest first, though mail may be read out of order.

    def wait(self, limit: int, now: float) -> float:
        """Seconds until there is room for another, or 0 if there is room now."""
        if len(self._moments) < limit:
            return 0
        return max(0, self._moments[-limit] + self._seconds - now)

    def note(self, now: float) -> None:
        insort(self._moments, now)
        while self._moments[0] <= now - self._seconds:
            del self._moments[0]

    def take_back(self) -> None:
        """The latest one does not count after all."""
        del self._moments[-1:]


def pauses(first: float, longest: float) -> Iterator[float]:
    """The seconds to wait after each failure in a row: they double, up to `longest`."""
    pause = first
    while True:
        yield pause
        pause = min(pause * 2, longest)
