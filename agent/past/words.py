"""Text as the index holds it, and a search as SQLite is given it.

SQLite splits text at spaces and punctuation. Where a script has none between its words, each
character and each pair of neighbours is made a word here. Its own trigram tokenizer would not find
words of one or two characters, which most Chinese words are.
"""

import re
import unicodedata

_UNSPACED = (
    "([\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Tibetan, Burmese, Khmer
    "\u3005-\u3007\u3041-\u30fa\u30fc-\u312f\u31f0-\u31ff"  # Kana, Bopomofo
    "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Han
    "\ua000-\ua48f\uac00-\ud7a3]+)"  # Yi, and Hangul, whose particles join their words
)


def indexed(text: str) -> str:
    if text.isascii():
        return text
    pieces = re.split(_UNSPACED, _folded(text))
    pieces[1::2] = [" ".join([*_pairs(run), *run]) for run in pieces[1::2]]
    return " ".join(pieces)


def terms(search: str) -> list[str]:
    """What must all be in an entry. Punctuation alone is nothing to search for."""
    pieces = " ".join(re.split(_UNSPACED, _folded(search))).split()
    return list(dict.fromkeys(each for each in pieces if any(map(str.isalnum, each))))


def expression(wanted: list[str]) -> str:
    """Between double quotes, nothing is an operator."""
    phrases = dict.fromkeys(phrase for term in wanted for phrase in _phrases(term))
    return " ".join('"{}"'.format(phrase.replace('"', " ")) for phrase in phrases)


def _phrases(term: str) -> list[str]:
    """An order is slow to check among common words, so it counts only where parts say little."""
    if re.match(_UNSPACED, term):
        return [" ".join(_pairs(term)) or term]
    if not any(map(str.isalpha, term)):  # A date, a version or an address.
        return [term]
    return "".join(c if _in_words(c) else " " for c in term).split()


def _folded(text: str) -> str:
    """SQLite would take a recent emoji, or the selector after one, for part of a word."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[^\w -~]", lambda found: found[0] if _in_words(found[0]) else " ", text)


def _in_words(char: str) -> bool:
    return unicodedata.category(char)[0] in "LMN" and not "\ufe00" <= char <= "\ufe0f"


def _pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)]
