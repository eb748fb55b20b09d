"""A card's buttons as a question that one letter answers."""

import re
from dataclasses import dataclass

from core.replies import Button, Reply

_WORD = re.compile(r"\b(once|session|always|deny|cancel)\b")
_REFUSALS = ("deny", "cancel")
_WORDS = ("once", "session", "always", *_REFUSALS)


@dataclass(frozen=True, eq=False)
class Question:
    message_id: str
    card: Reply
    buttons: dict[str, Button]  # By word.
    refusal: Button

    @classmethod
    def of(cls, message_id: str, card: Reply) -> "Question | None":
        """None unless the buttons include a way to say no, which Enter alone must mean."""
        buttons: dict[str, Button] = {}
        for button in card.buttons:
            if word := _WORD.search(button.label.lower()):
                buttons.setdefault(word[0], button)
        refusal = buttons.get("deny") or buttons.get("cancel")
        return cls(message_id, card, buttons, refusal) if refusal else None

    @property
    def menu(self) -> str:
        return " | ".join(f"[{word[0]}]{word[1:]}" for word in self.buttons)

    @property
    def prompt(self) -> str:
        letters = (word[0].upper() if word in _REFUSALS else word[0] for word in self.buttons)
        return f"Choice [{'/'.join(letters)}]: "

    def button(self, word: str) -> Button | None:
        return self.refusal if word in _REFUSALS else self.buttons.get(word)


def choice_in(line: str) -> str | None:
    """The word that a line stands for, whether or not this card offers it."""
    typed = line.strip().lower().removesuffix(".") if line.strip() else "deny"
    return next((word for word in _WORDS if typed in (word, word[0])), None)
