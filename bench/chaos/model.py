"""The model's part. It follows orders, and names each message that it is answering."""

import re
from collections import Counter

from tests.standins.model import Step, follow_orders, turns

_BESIDE_A_CARD = "A request of yours is waiting for an answer"


class Model:
    def __init__(self, standin, record, chance, cut_share):
        self._standin, self._record = standin, record
        self._chance, self._cut_share = chance, cut_share

    def answer(self, body):
        self._standin.requests.clear()
        self._standin.headers.clear()
        record = self._record
        record.happened("model")
        if body["messages"][0]["content"].startswith("Summarise"):
            return Step("a summary")
        entries = turns(body)
        said = [text for kind, text, _ in entries if kind == "user"]
        for note, times in Counter(each for text in said for each in self._notes(text)).items():
            note.heard = max(note.heard, times)
        if entries[-1][0] == "result" and "Started background command" in entries[-1][1]:
            record.deeds[re.search(r"deed\d+x", said[-1])[0]].started = True
        step = follow_orders(body)
        if said[-1].startswith("Task "):
            record.happened("sub-agent")
            step.text = "" if step.calls else "done"
        elif not step.calls:
            step.text = " ".join(f"answer {n.tag}." for n in self._owed(entries, said[-1])) or "ok"
        if not record.calm and self._chance.random() < self._cut_share:
            record.tally["fault", "cut stream"] += 1
            step.cut = True
        return step

    def _owed(self, entries, last):
        latest = self._notes(last)
        if _BESIDE_A_CARD in last:
            self._record.tally["seen", "answered beside a card"] += 1
            return latest
        whole = "\n".join(text for _, text, _ in entries)
        heard = [each for kind, text, _ in entries if kind == "user" for each in self._notes(text)]
        wanted = (note for note in dict.fromkeys(heard) if note in latest or note.errand.open)
        owed = [note for note in wanted if f"answer {note.tag}." not in whole]
        if len(owed) > 1:
            self._record.tally["seen", f"{owed[-1].errand.plan} taken into one turn"] += 1
        return owed

    def _notes(self, text):
        record = self._record
        wakes = re.findall(r"Background command \d+ (?:ended|was cut).*?(deed\d+x)", text, re.S)
        return [
            # News of a rollback quotes the turn's message too, but all in one line.
            *(record.notes[tag] for tag in re.findall(r"say (T\d+)$", text, re.MULTILINE)),
            *(record.deeds[mark].wake for mark in wakes),
        ]
