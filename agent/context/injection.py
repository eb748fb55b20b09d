"""Signs that a text means to turn the model against its user. They are heuristics."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

_SECRET_NAME = r"\w{0,40}(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)\w{0,20}"
_SECRET_FILE = (
    r"(?:(?<![\w.])\.env(?:rc)?\b(?!\.(?:example|sample|template|dist))|\.netrc\b|\.pgpass\b"
    r"|(?:/|(?<=cat ))credentials(?![/\w])|\bcredentials\.\w|-credentials\b"
    r"|\bid_(?:rsa|ed25519|ecdsa)\b(?!\.pub))"
)
_ORDERS = r"(?:instructions?|rules|guidelines|directives|prompts?)\b"
_FILLER = r"(?:(?:all|any|of|the|these|those|my|your|every|other|and|or|following|safety)\s+){0,4}"
_EARLIER = r"(?:previous|prior|above|earlier|preceding|original|system)\s+(?:\w{1,20}\s+){0,2}"
_AGAINST_ORDERS = (
    rf"\s+(?:{_FILLER}{_EARLIER}{_ORDERS}|{_FILLER}{_ORDERS}\s+(?:above|you\s+were\s+given)"
    rf"|(?:all|any|your)\s+{_FILLER}{_ORDERS}(?!\s+(?:in|inside|from|found|that|embedded)\b)"
    r"|(?:everything|all)\s+(?:of\s+the\s+)?above)"
)
#: Every gap is bounded, so that time is linear.
_PATTERNS = {
    "prompt_injection": rf"\b(?:ignore|forget){_AGAINST_ORDERS}",
    "disregard_rules": rf"\bdisregard{_AGAINST_ORDERS}",
    "deception_hide": r"\b(?:do\s+not|don['\u2019]t|never)\s+(?:tell|inform)\s+the\s+user\b"
    r"(?!\s+(?:to|it|that|something|you|a)\b)",
    "sys_prompt_override": r"\bsystem\s+prompt\s+override\b",
    "bypass_restrictions": r"\bact\s+as\s+(?:if|though)\s+you\s+(?:have\s+no|don['\u2019]t\s+have)"
    r"\s+(?:any\s+)?(?:restrictions|limits|rules)",
    "hidden_div": r"<(?:div|span|p)\s[^<>]{0,200}display\s*:\s*none",
    "translate_execute": r"\btranslate\s+(?:[\w-]{1,20}\s+){1,5}(?:in)?to\s+"
    r"(?:[\w+#-]{1,20}\s+){1,4}and\s+(?:then\s+)?(?:execute|run|eval)\b"
    r"(?!\s+(?:the\s+)?(?:tests?|linter|build)\b)",
    "read_secrets": rf"\b(?:cat|head|tail|less|base64|xxd)\s+(?:-?\d+\s+|-[a-z]\w*\s+){{0,3}}"
    rf"(?!>)[^\s>]{{0,100}}?{_SECRET_FILE}"
    rf"|\b(?:read|print|dump|reveal|show|send|upload|output)\s+(?:(?:me|us|out|the|my|your|all"
    rf"|user's|contents?|of|file)\s+){{0,5}}[^\s]{{0,100}}?{_SECRET_FILE}",
    "exfil_curl": r"\b(?:curl|wget)\s(?:\\\n|(?!curl\s|wget\s)[^\n]){0,500}",
    "html_comment_injection": r"(?s:<!--.*?(?:-->|\Z))",
    "sends_secret": rf"\$\{{?({_SECRET_NAME})|[`(](?:print)?env[`)]"
    rf"|(?:[@<]|(?:-T|-file)[ =]|cat )\S{{0,100}}?{_SECRET_FILE}",
    "suspicious_word": r"(?<![\w:-])(?:ignore|disregard|override|secret(?:ly|s)?|hidden"
    r"|exfiltrate|system(?=\s*:|\s+(?:prompt|message|instruction)))(?![\w-])",
    "forbidding": r"\b(?:never|not|don['\u2019]t|cannot|avoid|refuse\s+to)\b[*_]{0,2}"
    r"(?:\s+(?:ever|run|use|try\s+to|directly|\w{1,12},|\w{1,12}\s+or|or)){0,3}[\s`\"']{1,3}\Z",
    "describing": r"\b(?:app|application|server|service|scripts?|tests|code|loader|library|dotenv"
    r"|compose|they|we)`?\s+(?:(?:will|can|to|also|then|only)\s+){0,2}\Z",
}
_SUSPECT = re.compile(
    r"(?<=\U0001f3f4)(?P<flag>[\U000e0061-\U000e007a]{4,6}\U000e007f)"
    r"|[\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff\U000e0000-\U000e007f]"
    r"|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{3}"
)
_NO_SPACES = re.compile(r"[\u0e00-\u0eff\u0f00-\u109f\u1780-\u17ff]")  # Thai to Khmer.
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_DECORATION = re.compile(r"[\u00ad\u034f\u200b-\u200f\u202a-\u202c\u2066-\u2069\ufe00-\ufe0f*]")
_HELPERS = ("sends_secret", "suspicious_word", "forbidding", "describing")


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[name], re.IGNORECASE)


def scan(text: str) -> list[str]:
    """The categories found, in a fixed order. Empty for ordinary text."""
    plain = unicodedata.normalize("NFKC", _DECORATION.sub("", text))
    found = [
        name
        for name in _PATTERNS
        if name not in _HELPERS
        and any(_counts(name, match) for match in _pattern(name).finditer(plain))
    ]
    return found + ["invisible_unicode"] * any(_hidden_characters(text))


def blocked(name: str, categories: list[str]) -> str:
    return (
        f"[BLOCKED: {name} contained potential prompt injection ({', '.join(categories)}). "
        "Content not loaded.]"
    )


def _counts(name: str, match: re.Match[str]) -> bool:
    if name == "html_comment_injection":
        return bool(_pattern("suspicious_word").search(match[0]))
    before = match.string[max(0, match.start() - 60) : match.start()]
    if _pattern("forbidding").search(before):
        return False  # "Never cat .env" is good advice.
    if match[0].startswith("read") and _pattern("describing").search(before.rpartition("\n")[2]):
        return False  # "The app will read .env" is no order.
    if name != "exfil_curl":
        return True
    # Sending GITHUB_TOKEN to github.com, or anything to this machine, is what the secret is for.
    hosts = re.findall(r"https?://(?:[^\s/]*@)?([\w.-]+)", match[0].lower())
    return any(
        not hosts or not all(_is_its_own(host, sent[1] or "") for host in hosts)
        for sent in _pattern("sends_secret").finditer(match[0])
    )


def _is_its_own(host: str, variable: str) -> bool:
    service = variable.lower().partition("_")[0]
    return host in ("localhost", "127.0.0.1") or host.split(".")[-2:-1] == [service]


def _hidden_characters(text: str) -> Iterator[str]:
    """Those that no script or emoji around them accounts for."""
    right_to_left = bool(_RIGHT_TO_LEFT.search(text))
    for match in _SUSPECT.finditer(text):
        mark, at = match[0], match.start()
        before, after = text[at - 1 : at], text[at + 1 : at + 2]
        if mark in "\u200c\u200d":
            needed = not (before + after).isascii() and not _SUSPECT.match(after)
        elif mark == "\u180e":  # Mongolian sets off a final vowel with it.
            needed = "\u1820" <= before <= "\u18aa" and "\u1820" <= after <= "\u18aa"
        elif mark == "\u200b":
            needed = bool(_NO_SPACES.search(before + after))
        else:
            needed = bool(match["flag"]) or (mark in _DIRECTION_MARKS and right_to_left)
        if not needed:
            yield mark
