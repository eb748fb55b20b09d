"""Masking secrets that nobody configured, by how they look.

Approval cards show masked commands, and the text is the attacker's to choose. So no pattern
here matches a space, quote, `$` or shell operator, or a value that starts as a path or an
option does; and each is bounded or possessive, so that time is linear.
"""

import re
from collections.abc import Callable
from functools import cache

MASK = "[REDACTED]"
STRIDE = 200_000  # Characters.

_PREFIXED = (
    r"gh[pousr]_[A-Za-z0-9]{10,}+",
    r"github_pat_\w{20,}+",
    r"glpat-[\w-]{16,}+",
    r"sk-(?=[a-z_-]{0,40}[A-Z0-9]|[a-z]{20})[\w-]{12,}+",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}+",
    r"x(?:ox[a-z]|app)-[A-Za-z0-9-]{10,}+",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"AIza[\w-]{30,}+",
    r"(?:hf_|npm_|gsk_|xai-|pplx-|tvly-|dop_v1_)[A-Za-z0-9]{24,}+",
    r"pypi-AgE[\w-]{20,}+",
    r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*+",  # A JSON web token.
    r"[MNO][\w-]{23,27}+\.[\w-]{6}\.[\w-]{27,}+",  # A Discord bot token.
)
_VALUE = r"[\w+][\w+/=.~%@!#^:-]*+"
# No group is possessive: before Python 3.11.5, one keeps part of a failed repeat.
_BREAK = r"[ \t]*+(?:(?:\r?\n|(?:\\r)?\\n)[ \t]*+)+"
# A line of a key has capitals, which no path to a system program has.
_KEY_LINE = r"(?=[a-z0-9+/]*+[A-Z=])[A-Za-z0-9+/]{%d,}+={0,2}+(?=[\r\n\"']|\\[rn]|-----END|\Z)"
_SECRET_WORD = r"token|secret|passw(?:or)?d|passphrase|key"
_NOT_A_WORD = re.compile(r"\W")
_PATTERNS = {
    "prefixed": rf"(?<![\w-])(?:{'|'.join(_PREFIXED)})",
    "telegram": r":(?<=[0-9]{5}:)[\w-]{34,}+|%3[Aa](?<=[0-9]{5}%3[Aa])[\w-]{34,}+",
    "bot_url": r"(/bot[0-9]{1,20}(?::|%3[Aa]))[\w-]{8,}+",
    "scheme": r"((?:Bearer|bearer|BEARER|uthorization: (?:Basic|Bot|[Tt]oken)) )"
    r"(\w[\w+/=.~-]{5,}+)",
    "url": r"(://[\w.~%+-]{0,256}+:)[\w.~%+!=^,:-]{1,256}+(?=@)",
    "hook": r"(hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/[0-9]{1,25}/)"
    r"[\w/-]{20,}+",
    "pem": rf"(-----BEGIN [A-Z ]{{0,30}}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_BREAK}(?:Proc-Type|DEK-Info): [\w,-]{{1,80}}+){{0,2}}{_BREAK})"
    rf"{_KEY_LINE % 20}(?:{_BREAK}{_KEY_LINE % 2})*",
    "mysql": r"(\b(?:mysql|mariadb)[a-z-]{0,10}+ "
    r"(?:-(?!p)[\w=@.:/-]{1,80}+ (?:\w[\w@.:/-]{0,80}+ )?){0,8}"
    rf"-p[\"']?){_VALUE}",
    "named": rf"(?i:{_SECRET_WORD})(?P<sign>\\?[\"']?(?:=|: ?| = ))(?P<quote>\\?[\"']|)"
    rf"(?P<value>{_VALUE})",
    "expanded": r"\$\{?[!#]?(\w++)",
    "code": r"(?i:none|null|nil|true|false|undefined|lambda|string|str|bytes|self|await|[.x]+)",
    "identifier": r"[A-Za-z_][A-Za-z_.]*+:?",
    "program": r"[a-z][a-z._/-]*+[0-9.]*+",
    "data_line": r"(?<!\\)\n[ \t]*+"
    r"(?:(?:- |const |let |var )?[\"']?[\w.-]*+|\[?\{\"[^;&|`(\n]*+)\Z",
}


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[name], re.ASCII)


def mask_shapes(text: str, always: bool) -> str:
    if "PRIVATE KEY" in text:
        text = _pattern("pem").sub(rf"\1{MASK}", text)
    text = _replaced("prefixed", lambda found: MASK, text)
    text = _pattern("telegram").sub(f":{MASK}", text)
    for name, sign in (("bot_url", "/bot"), ("url", "://"), ("hook", "hooks")):
        if sign in text:
            text = _pattern(name).sub(rf"\1{MASK}", text)
    if " -p" in text:
        text = _replaced("mysql", lambda found: found[1] + MASK, text)
    lower = text.lower()
    if "bearer " in lower or "uthorization: " in lower:
        text = _pattern("scheme").sub(_mask_credential, text)
    if any(word in lower for word in ("token", "secret", "pass", "key")):
        # A variable that the same text expands may be the command itself.
        used = set() if always else set(_pattern("expanded").findall(text))
        text = _replaced("named", lambda found: _mask_named(found, used), text)
    return text


def _replaced(name: str, replace: Callable[[re.Match[str]], str], text: str) -> str:
    """As `sub`. No other thread runs during a search, so each looks only so far for a start."""
    pattern = _pattern(name)
    if len(text) <= STRIDE:
        return pattern.sub(replace, text)
    to_next = re.compile(rf"(?s:.{{0,{STRIDE}}}?)(?={pattern.pattern})", re.ASCII)
    pieces: list[str] = []
    done = at = 0
    while at < len(text):
        if (gap := to_next.match(text, at)) and (found := pattern.match(text, gap.end())):
            pieces += text[done : found.start()], replace(found)
            done = at = found.end()
        else:
            at += STRIDE
    return "".join([*pieces, text[done:]])


def _mask_credential(found: re.Match[str]) -> str:
    value = found[2]
    in_header = found.string.endswith(": ", 0, found.start()) or ":" in found[1]
    is_word = _pattern("identifier").fullmatch(value) and len(value) < 20
    return found[0] if ".." in value or (is_word and not in_header) else found[1] + MASK


def _mask_named(found: re.Match[str], used: set[str]) -> str:
    text, value, quote, sign = found.string, found["value"], found["quote"], found["sign"]
    word_end = found.start("sign")
    start = max(0, word_end - 60)
    name = _NOT_A_WORD.split(text[start:word_end][::-1], maxsplit=1)[0][::-1]  # The last word.
    before = text[word_end - len(name) - 1 : word_end - len(name)]
    after = text[found.end() : found.end() + 2]
    as_parameter = before in ("?", "&", "-") or name.isupper()
    if len(value) < 4 or name in used or ".." in value or _pattern("code").fullmatch(value):
        return found[0]
    if name.lower().endswith("key") and not re.search(
        r"(?i)(?:api|secret|access|private|auth|master|signing|encryption|license)[_-]?key$",
        text[max(0, word_end - 20) : word_end],
    ):
        # A bare "key" is mostly a dictionary's or a sort's.
        mixed = any(map(str.isdigit, value)) and len(value) >= (6 if sign == "=" else 20)
        if not re.search(r"(?i)(?:^|_)key$", name) or not (mixed or before in ("?", "&")):
            return found[0]
    if after[:1] in ("(", "[") or (quote and not after.startswith(quote) and after[:1] != "$"):
        return found[0]  # A call, or the first word of a sentence.
    if not quote and _pattern("identifier").fullmatch(value):
        named_thing = "." in value or "_" in value or value.lower() in name.lower()
        if sign != "=" or (not as_parameter and (named_thing or after[:1] in (",", ")"))):
            return found[0]
    if not quote and sign != "=" and (sign != ": " or value.isdigit() or "." in value):
        return found[0]
    if sign.endswith(" ") and _pattern("program").fullmatch(value):
        # After a space the value is a word of its own: `flock token: python3` runs it.
        line = ("\n" if word_end <= 200 else "") + text[max(0, word_end - 200) : word_end]
        if not _pattern("data_line").search(line):
            return found[0]
    return text[found.start() : found.start("value")] + MASK
