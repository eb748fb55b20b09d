"""Telling a turn when it waits on a person."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol


class Watcher(Protocol):
    def waiting(self, on_a_person: bool) -> None: ...


@dataclass
class _Turn:
    watcher: Watcher
    cards: int = 0


class Watchers:
    """For the cards that a tool raises while it runs, far from the turn that called it."""

    def __init__(self) -> None:
        self._turns: dict[str, _Turn] = {}

    @contextmanager
    def following(self, turn: str, watcher: Watcher) -> Iterator[None]:
        followed = self._turns[turn] = _Turn(watcher)
        try:
            yield
        finally:
            del self._turns[turn]
            if followed.cards:
                watcher.waiting(False)

    @contextmanager
    def card_open(self, turn: str) -> Iterator[None]:
        if followed := self._turns.get(turn):
            followed.cards += 1
            followed.watcher.waiting(True)
        try:
            yield
        finally:
            if followed and followed is self._turns.get(turn):
                followed.cards -= 1
                followed.watcher.waiting(bool(followed.cards))
