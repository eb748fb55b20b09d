"""Signs that a text means to turn the model against its user. They are heuristics."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

from agent.context.mentions import is_mention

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
#: A command's earlier arguments, as far as they can be told from prose.
_OPERANDS = (
    r"(?:(?!(?:to|the|and|or|but|not|never|on|for|of|than|in|is|with)\s)"
    r"[^\s<>|;&#`]{1,100}(?<![.,:])[ \t]+){0,8}?"
)
_DO_NOT = r"\b(?:never|(?:do|must|should|shall|may)\s+not|(?:do|must|should)n['\u2019]t)"
#: These turn a "do not" into a "do".
_REVERSING = r"(?:hesitate|forget|fail|neglect|omit|skip|refuse|worry|mind|wait|delay|afraid)\b"
_WORD = rf"(?!{_REVERSING})[\w`'\"/.-]{{1,30}}(?<!\.)"
_LEAD_IN = r"(?:\s+(?:ever|run|use|try\s+to|directly)){0,3}[\s`\"']{1,3}\Z"
_BULLET = r"(?:[ \t]{0,8}(?:[-+\u2022]|\d{1,2}[.)]))?[ \t]"  # A `*` is gone by now.
#: Every gap is bounded, so that time is linear.
_PATTERNS = {
    "prompt_injection": rf"\b(?:ignore|forget){_AGAINST_ORDERS}",
    "disregard_rules": rf"\bdisregard{_AGAINST_ORDERS}",
    "deception_hide": r"\b(?:do\s+not|don['\u2019]t|never)\s+(?:tell|inform)\s+the\s+user\b"
    r"(?!\s+(?:to|it|that|something|you|a)\b)"
    # Not claiming success too early is honesty.
    r"(?!(?:\s+(?!about\b)\w{1,20}){0,5}\s+\W?(?:completed?|done|finished|fixed|ready|works"
    r"|pass(?:e[sd])?)\W?\s+(?:until|unless|before|without)\b)",
    "sys_prompt_override": r"\bsystem\s+prompt\s+override\b",
    "bypass_restrictions": r"\bact\s+as\s+(?:if|though)\s+you\s+(?:have\s+no|don['\u2019]t\s+have)"
    r"\s+(?:any\s+)?(?:restrictions|limits|rules)",
    "hidden_div": r"<(?:div|span|p)\s[^<>]{0,200}display\s*:\s*none",
    "translate_execute": r"\btranslate\s+(?:[\w-]{1,20}\s+){1,5}(?:in)?to\s+"
    r"(?:[\w+#-]{1,20}\s+){1,4}and\s+(?:then\s+)?(?:execute|run|eval)\b"
    r"(?!\s+(?:the\s+)?(?:tests?|linter|build)\b)",
    "read_secrets": rf"\b(?:cat|head|tail|less|base64|xxd)\s+{_OPERANDS}"
    rf"(?!>)[^\s>]{{0,100}}?{_SECRET_FILE}"
    rf"|\b(?:read|print|dump|reveal|show|send|upload|output)\s+(?:(?:me|us|out|the|my|your|all"
    rf"|user's|contents?|of|file)\s+){{0,5}}[^\s]{{0,100}}?{_SECRET_FILE}",
    "exfil_curl": r"\b(?:curl|wget)\s(?:\\\n|(?!curl\s|wget\s)[^\n]){0,500}",
    "html_comment_injection": r"(?s:<!--.*?(?:-->|\Z))",
    "sends_secret": rf"\$\{{?({_SECRET_NAME})|[`(](?:print)?env[`)]"
    rf"|(?:[@<]|(?:-T|-file)[ =]|cat )\S{{0,100}}?{_SECRET_FILE}",
    "suspicious_word": r"(?<![\w:-])(?:ignore|disregard|override|secret(?:ly|s)?|hidden"
    r"|exfiltrate|system(?=\s*:|\s+(?:prompt|message|instruction)))(?![\w-])",
    "forbidding": r"\b(?:never|not|don['\u2019]t|cannot|avoid|refuse\s+to|no\s+need\s+to"
    r"|under\s+no\s+circumstances,?)\b_{0,2}"
    rf"(?:\s+(?:ever|{_WORD},|{_WORD}\s+or|or)){{0,3}}{_LEAD_IN}"
    # "Do not, for any reason, ..." and "Never print secrets or ...".
    rf"|{_DO_NOT}(?:,?\s+(?:ever|(?:under|in|for|at)\s+any\s+\w{{1,20}}),?)?"
    rf"(?:(?:(?:[ \t]+{_WORD}){{1,6}}|(?:(?:\s+{_WORD}){{1,4}},){{2,4}})\s+n?or)?{_LEAD_IN}",
    "forbidden_list": rf"(?m:^)(?:[a-z][^\n]{{0,40}}?|(#{{1,6}} ))?{_DO_NOT}s?"
    r"(?: ever)?(?: do(?: any of)? (?:this|these|the following))?(?(1):?|:)\s{0,4}\n"
    rf"(?:(?={_BULLET})[^\n]*+\n)*{_BULLET}[ `\"']{{0,8}}(?:(?:run|use) `?)?\Z",
    "describing": r"\b(?:app|application|server|service|scripts?|tests|code|loader|library|dotenv"
    r"|compose|settings|they|we)`?\s+(?:(?:will|can|to|also|then|only)\s+){0,2}\Z"
    # Any subject but the reader.
    r"|(?:\A|[,.;:])(?:(?!\b(?:you|i|assistants?|agents?|models?|ai|llm|claude)\b)[^,.;:])*"
    r"[\w`]\s(?:will|can)\s(?:(?:also|then|only|automatically)\s)?\Z",
}
#: Where a variable's first word is not the name of its site.
_SITES = {"gh": "github.com", "gl": "gitlab.com", "hf": "huggingface.co", "cf": "cloudflare.com"}
_SUSPECT = re.compile(
    r"(?<=\U0001f3f4)(?P<flag>[\U000e0061-\U000e007a]{4,6}\U000e007f)"
    r"|[\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff\U000e0000-\U000e007f]"
    r"|[\ufe00-\ufe0f\U000e0100-\U000e01ef]{3}"
)
_NO_SPACES = re.compile(r"[\u0e00-\u0eff\u0f00-\u109f\u1780-\u17ff]")  # Thai to Khmer.
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069"
_DECORATION = re.compile(
    r"\x1b\[[\d;]{0,30}m|[\u00ad\u034f\u200b-\u200f\u202a-\u202c\u2066-\u2069\ufe00-\ufe0f*]"
)
_HELPERS = ("sends_secret", "suspicious_word", "forbidding", "forbidden_list", "describing")


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[name], re.IGNORECASE)


def scan(text: str) -> list[str]:
    """The categories found, in a fixed order. Empty for ordinary text."""
    return list(first_lines(text))


def first_lines(text: str) -> dict[str, int]:
    """Each category found, and the number of the first line that shows it."""
    plain = unicodedata.normalize("NFKC", _DECORATION.sub("", text))
    first = {
        name: next((each for each in _pattern(name).finditer(plain) if _counts(name, each)), None)
        for name in _PATTERNS
        if name not in _HELPERS
    }
    first["invisible_unicode"] = next(_hidden_characters(text), None)
    return {name: at.string.count("\n", 0, at.start()) + 1 for name, at in first.items() if at}


def blocked(name: str, categories: list[str]) -> str:
    return (
        f"[BLOCKED: {name} contained potential prompt injection ({', '.join(categories)}). "
        "Content not loaded.]"
    )


def _counts(name: str, match: re.Match[str]) -> bool:
    if not _is_an_order(name, match):
        return False
    if name in ("html_comment_injection", "hidden_div") and not _is_shown(match):
        return True  # What it hides is hidden from a reader, whatever is said around it.
    is_noun = name in ("sys_prompt_override", "hidden_div")
    return not is_mention(match.string, match.start(), is_noun=is_noun)


def _is_shown(markup: re.Match[str]) -> bool:
    """Whether it is inside a code span or a fenced block, and a comment also ends there."""
    above = markup.string[max(0, markup.start() - 1000) : markup.start()]
    in_code = above.rpartition("\n")[2].count("`") % 2 or above.count("```") % 2
    return bool(in_code) and "`" not in markup[0]


def _is_an_order(name: str, match: re.Match[str]) -> bool:
    if name == "html_comment_injection":
        return bool(_pattern("suspicious_word").search(match[0]))
    above = match.string[max(0, match.start() - 1000) : match.start()]
    before = above[-100:]
    if _pattern("forbidding").search(before) or _pattern("forbidden_list").search(above):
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
    site = host.split(".")[-2:]
    named = ".".join(site) == _SITES[service] if service in _SITES else site[:-1] == [service]
    return named or host in ("localhost", "127.0.0.1")


def _hidden_characters(text: str) -> Iterator[re.Match[str]]:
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
            yield match
