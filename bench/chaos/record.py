"""What people asked for and what they saw, kept apart from anything that the gateway stores."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(eq=False)
class Errand:
    """One thing that a person wants, in one or two messages."""

    plan: str
    chat: object
    user: str
    notes: list = field(default_factory=list)
    open: bool = True
    in_flight: int = 0  # Kills and resets that found a reply to its person being sent.


@dataclass(eq=False)
class Note:
    """A message that holds `say TAG`, or a wake. The model answers it with `answer TAG.`."""

    tag: str
    errand: Errand
    event: str = ""
    outcome: str = ""
    heard: int = 0  # The most times that one request to the model held it.


@dataclass(eq=False)
class Deed:
    """A command, connection or relayed call, which leaves its mark each time that it happens."""

    mark: str
    errand: Errand
    kind: str
    answer: str  # To its cards: once, deny or ignore. Empty if it needs none.
    ledger: Path | None  # The file to which a command adds a line.
    approved: bool = False  # Its person has pressed the button.
    early: bool = False  # It had happened before that.
    arrivals: int = 0  # At the server outside.
    wake: Note | None = None
    started: bool = False  # The model was told that it runs in the background.

    @property
    def times(self):
        if self.ledger and self.ledger.exists():
            return len(self.ledger.read_text().split())
        return self.arrivals


@dataclass
class Record:
    errands: list = field(default_factory=list)
    notes: dict = field(default_factory=dict)
    deeds: dict = field(default_factory=dict)
    folders: list = field(default_factory=list)  # Each must end as it began.
    tally: Counter = field(default_factory=Counter)
    calm: bool = False  # No more faults come, and nobody begins anything.
    interrupted: bool = False
    _awaited: tuple = ()

    def interrupt(self):
        self.interrupted = True

    def note(self, errand):
        note = Note(f"T{len(self.notes)}", errand)
        self.notes[note.tag] = note
        errand.notes.append(note)
        return note

    def deed(self, errand, kind, answer, runs=None):
        mark = f"deed{len(self.deeds)}x"
        self.deeds[mark] = Deed(mark, errand, kind, answer, runs and runs / mark)
        return self.deeds[mark]

    def arrived(self, mark):
        self.deeds[mark].arrivals += 1
        self.happened("arrival")

    def happened(self, moment):
        if self._awaited and moment == self._awaited[0]:
            self._awaited[1].set()

    async def next(self, moment):
        self._awaited = moment, asyncio.Event()
        await self._awaited[1].wait()
