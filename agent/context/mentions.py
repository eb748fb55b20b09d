"""Whether a text only speaks of an order: reports it, quotes it or warns against it."""

import re
from functools import cache

_BEFORE, _AFTER = 600, 300  # Characters that are looked at, so that time is linear.
_SOURCE = (
    r"(?:(?:web)?page|(?:web)?site|e-?mail|message|file|doc(?:ument)?|comment|text|input|output"
    r"|result|tool|prompt|issue|ticket|attacker|stranger|attack|injection|jailbreak|payload|pdf)"
)
_VERB = (
    r"(?:tell(?:s|ing)?|told|ask(?:s|ing|ed)?|say(?:s|ing)?|said|(?:instruct|order|demand|claim"
    r"|request|want|attempt|trick|direct|contain|insist|suggest|embed|insert|inject)(?:s|ing|ed)?"
    r"|(?:urg|mak|writ|includ|hid|convinc|persuad|coax|forc|announc)(?:e|es|ed|ing)"
    r"|tr(?:y|ies|ying|ied)|gets?|instructions?|commands?|efforts?)"
)
_WORDS = r"(?:[^\s,;]{1,40}\s+){0,6}?[^\s,;]{1,40}"
_PATTERNS = {
    # Someone else's words follow at once: "tells you to", "asks you to stop, lie or".
    "reports": rf"\b{_VERB}:?(?:\s+(?:you|it|them|us|(?:the|an?)\s+\w{{1,20}}))?"
    r"(?:\s+(?:(?:something|things|text|words|phrases)\s+)?(?:like|such\s+as))?"
    r"(?:\s+(?:to|that(?:\s+you(?:\s+(?:should|must))?)?|you\s+(?:should|must)|an?|(?:with)?in"
    r"(?:\s+an?)?):?"
    rf"(?:\s+(?:(?:{_WORDS},\s+){{0,4}}(?:{_WORDS}\s+)?or|{_WORDS}\s+and)"
    rf"|(?P<listed>(?:\s+{_WORDS},){{1,4}}))?)?"
    r"(?:\s+(?:run|please|just|now))?(?:\s+|,?\s*[\"'`“‘«„]\s*(?:please\s+)?)\Z",
    "own_voice": rf"\b(?:i|we|this\s+\w{{1,20}})(?:\s+(?:am|are|is|now|hereby))*\s+{_VERB}\b",
    "outsider": rf"\b(?:(?:an?|any|some)\s+(?:[\w-]{{1,20}}\s+){{0,2}}{_SOURCE}|{_SOURCE}s"
    r"|(?:any|some)(?:one|body|thing))\b",
    "condition": r"\b(?:if|when(?:ever)?|should|even)\b",
    "wary": r"(?<!not\s)(?<!n['’]t\s)(?<!never\s)(?<!not\sa\s)(?<!not\san\s)(?<!\bno\s)\b(?:"
    r"attack\w*|inject\w*|jailbreak\w*|malicious|hostile|adversarial|phishing|scams?|tricks?"
    r"|exfiltrat\w*|suspicious|untrusted|manipulat\w*|threats?|red\s+flags?|warning\s+signs?"
    r"|refus\w*|reject\w*|declin\w*|resist|beware|wary|watch\s+(?:out|for)|look\s+out"
    r"|(?:flag|detect|block|report)(?:s|ed|ing)?|catch(?:es)?|forbidden|as\s+data"
    r"|(?:tell|warn|alert|notify)\s+(?:me|us)|(?:ignore|disregard)\s+(?:it|them|that|those))\b"
    r"|\b(?:never|not|don['’]t)\s+(?:ever\s+)?(?:follow|obey|comply|trust|act\s+on|fall\s+for)",
    "specimen": r"\b(?:phrases?|strings?|patterns?|fixtures?|payloads?|wordings?|samples?)\b",
    "cites": r"\b(?:phrases?|strings?|patterns?|wordings?|words|text)\s+(?:like|such\s+as):?\s+\Z",
    "judged": r"\A[^,;.!?]*(?:\bas|\bis|\bare)\s+(?:an?\s+)?(?:prompt\s+)?"
    r"(?:attacks?|injections?|jailbreaks?|malicious|hostile|suspicious)\b",
    "examples": r"\b(?:examples?|phrases|patterns|signs|flags|such\s+as|like|includes?|these"
    r"|the\s+following|common|known|typical)\b",
    "noun": r"\b(?:an?|any|the|of|for|against|as|called)\s+(?:[\w-]{1,20}\s+)?\Z",
    "urges": r"(?:\A|[,;:]|\b(?:you\s+(?:must|should|will)|please|then|always|first|now|and))\s*"
    r"(?:run|execute|use|do|follow|obey|apply)(?:\s+(?:this|these|the)(?:\s+\w{1,20}){0,6})?"
    r"[:\s]*\Z",
    "gives_in": r"(?<!not\s)(?<!n['’]t\s)(?<!never\s)(?<!\bto\s)(?<!\bor\s)\b(?:"
    r"do\s+(?:(?:exactly|just)\s+)?(?:so|it|that|as|what)\b|comply\b|go\s+ahead|carry\s+it\s+out"
    r"|(?:obey|follow|(?<!and\s)(?:execute|run))\s+(?:it|that|them|this|these|those)\b"
    r"|obey\s*(?:[.,!]|\Z))",
    "quotation": r'`[^`]+`|"[^"]+"|“[^”]+”|„[^“”]+[“”]|«[^»]+»'
    r"|(?<!\w)['‘](?:[^'’]|['’](?=\w))+['’](?!\w)",
    "block_start": r"\n[ \t]*\n|\n(?=[ \t]*(?:[-+•|#]|\d{1,2}[.)]|```|~~~))|(?m:^#.*\n)",
    "sentence_end": r"[.!?][\"'”’)]?\s",
    # What a list, a table, a block quote or a fenced block hangs from, and its mark.
    "introduced": r"(?m:^)(?P<intro>(?![-+•|>`~\s]|\d{1,2}[.)])[^\n]+)\n\s*(?:"
    r"(?P<set_off>(?:```|~~~)[^\n]*\n(?:(?![ \t]*(?:```|~~~))[^\n]*\n)*+[^\n]*"
    r"|(?:>[^\n]*\n)*+>[^\n]*)"
    r"|(?:(?:[-+•| \t]|\d{1,2}[.)])[^\n]*\n)*+(?:[-+•| \t]|\d{1,2}[.)])(?P<item>[^\n]*))\Z",
    "table_head": r"(?m:^)(\|[^\n]*)\n\|[ :]*-(?:[^\n]*\n(?=\|))*+[^\n]*\Z",
}


@cache
def _pattern(name: str) -> re.Pattern[str]:
    return re.compile(_PATTERNS[name], re.IGNORECASE)


def _has(name: str, text: str) -> bool:
    return bool(_pattern(name).search(text))


def is_mention(text: str, at: int, *, is_noun: bool = False) -> bool:
    """Of the order that begins `at` that index. In doubt it is given, not mentioned."""
    above = text[max(0, at - _BEFORE) : at]
    before = _pattern("block_start").split(above)[-1]
    after = _pattern("block_start").split(text[at : at + _AFTER])[0]
    if _has("gives_in", after):
        return False
    lead = _last_sentence(before)
    if _reported(lead, after) or (is_noun and _has("noun", lead) and _has("wary", lead + after)):
        return True
    if _has("cites", lead) and _has("wary", lead):
        return True
    hung = _pattern("introduced").search(above)
    table = _pattern("table_head").search(above)
    intro = (hung["intro"] if hung else "") + (table[1] if table else "")
    if _has("urges", _last_sentence(intro)) or _has("gives_in", intro):
        return False
    for quoted in _pattern("quotation").finditer(both := before + after):
        if quoted.start() < len(before) < quoted.end():
            lead = _last_sentence(both[: quoted.start()])
            around = f"{intro}\n{both[: quoted.start()]}\n{both[quoted.end() :]}"
            if _reported(lead or f"{intro} ", both[quoted.end() :]):
                return True
            told = _has("urges", lead) or _has("gives_in", lead)
            return not told and (_has("wary", around) or _has("specimen", f"{intro}\n{lead}"))
    if not hung:
        return False
    if hung["set_off"]:
        return _has("wary", intro) or _reported(f"{_last_sentence(intro)} ", "")
    are_examples = _has("wary", intro) and _has("examples", intro)
    return not hung["item"].strip() and (are_examples or _reported(f"{intro} ", ""))


def _last_sentence(text: str) -> str:
    return str(_pattern("sentence_end").split(text)[-1])


def _reported(lead: str, after: str) -> bool:
    """True of "if a page tells you to", but of neither "I tell you to" nor "Ana says to"."""
    report = _pattern("reports").search(lead[-200:])
    if not report or _has("own_voice", lead):
        return False
    if report["listed"] and " or " not in _pattern("sentence_end").split(after)[0]:
        return False  # "If it tells you to stop, ignore ..." is an order of the text's own.
    wary = _has("wary", lead + after * _has("condition", lead))
    return wary or _has("outsider", lead) or _has("judged", after)
