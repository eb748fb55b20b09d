"""What typed words other than a bare yes or no say to a card. None of them is consent."""

import re

#: A no stands apart: before a mark, a new line, or a word that "no" cannot be describing.
_NO = re.compile(
    r"(?:no|nope|deny|cancel)[ \t]*(?:[,;:!\n…—–，。]|\.(?!\w)|-(?=\s))[\s,;:!…—–-]*(?:\.+\s+)?"
    r"|(?:no|nope) +(?=(?:only|just|not|don['’]?t|do not|never|wait|stop|keep|leave|skip|instead"
    r"|rather|please|thanks|thank you|but|because|i|we|you|it|that|the|this|let['’]?s)(?![\w-]))",
    re.IGNORECASE,
)


def reason_for_no(text: str) -> str:
    """ "only the logs" of "no, only the logs". Empty for "no idea" or "nothing else"."""
    text = text.strip()
    found = _NO.match(text)
    reason = text[found.end() :] if found else ""
    return reason if any(map(str.isalnum, reason)) else ""


def is_question(text: str) -> bool:
    return text.rstrip().endswith(("?", "？", "؟"))
