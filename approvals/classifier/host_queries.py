"""The read-only queries that go to the host unasked. Whatever is not spelt out here is not one."""

import re
from collections.abc import Sequence

from approvals.classifier.shell.walk import Step

_NAME = r"\w[\w@.:-]*"
_VALUE = r"[^ -][^ ]*"
_FIELD = (
    "(?:pid|ppid|pgid|user|uid|comm|cmd|command|args|%cpu|%mem|pcpu|pmem|rss|vsz|stat|state|etime"
    "|etimes|time|start|lstart|tty|ni|nlwp)"
)
_FIELDS = f"{_FIELD}=?(?:,{_FIELD}=?)*"
_SORT = f"(?: --sort[= ][-+]?{_FIELD}(?:,[-+]?{_FIELD})*| --no-headers)*"
_SYSTEMCTL = (
    r"(?: --(?:user|no-pager|no-legend|failed|all|full|plain|quiet|show-types)| -[alq]"
    r"| (?:--type|--state|-t)[= ][a-z,]+| (?:-n |--lines=)\d+)*"
)
_LISTING = rf"(?: -[aqsl]+| --(?:all|quiet|size|no-trunc)| (?:--format|--filter|-f)[= ]{_VALUE})*"
_CONTAINERS = (
    rf" (?:(?:ps|images|(?:container|image|volume|network) ls){_LISTING}|stats --no-stream"
    r"|system df|version)"
)

#: Each pattern matches all of a program's arguments, with a space before each.
_QUERIES = {
    # Whole shapes only: where options conflict, procps rereads `-e` as "show the environment".
    "ps": (
        rf"(?: -?(?:aux|axu|ax)f?w{{0,2}}| -[eA][fF]?| (?:-[eA] -o|-[eA]o|axo) {_FIELDS}"
        rf"| -f?p \d+(?:,\d+)*| -p \d+ -o {_FIELDS})?{_SORT}"
    ),
    "pgrep": rf"(?: -[aflcxino]+| --(?:full|exact|count|list-name|list-full))* {_VALUE}",
    "pidof": f" {_NAME}",
    "pstree": r"(?: -[apuAT]+)*(?: \d+)?",
    "lsof": r"(?: -[nPt]+)* -[nPt]*i ?(?:TCP|UDP)?(?::\d+)?(?: -[nPt]+| -sTCP:LISTEN)*",
    "top": r" (?:-b(?: -)?n ?1|-n ?1 -b)",
    "systemctl": (
        rf"{_SYSTEMCTL}(?: (?:status|is-active|is-enabled|is-failed|is-system-running|list-units"
        rf"|list-timers|list-unit-files|list-sockets|list-paths|list-jobs|list-dependencies)"
        rf"(?:{_SYSTEMCTL} {_NAME})*{_SYSTEMCTL})?"
    ),
    "journalctl": (
        " --disk-usage|"
        rf"(?=.* (?:-[xe]*u|--unit)[ =])(?: --(?:user|no-pager|reverse|utc)| -[xerbq]+"
        rf"| (?:-[xe]*u |--unit[= ]){_NAME}| (?:-n ?|--lines[= ])\d+"
        rf"| (?:--since|--until|-S|-U|-p|--priority)[= ]{_VALUE}| -o (?:cat|short|short-iso))+"
    ),
    "docker": _CONTAINERS,
    "podman": _CONTAINERS,
    "ss": r"(?: -[tulnpas46]+)*",
    "netstat": r"(?: -[tulnpa46]+)*",
    "hostnamectl": "(?: status)?",
    "timedatectl": "(?: status)?",
    "df": r"(?: -[hHTikP]+)*(?: /)?",
    "free": r"(?: -[hmgkbtw]+)*",
    "uptime": r"(?: -[ps])?",
    "uname": r"(?: -[asrnmvo]+)*",
    "hostname": "",
    "nproc": "",
}
#: Literal headings may stand between queries.
_STARTS = {**_QUERIES, "echo": ".*"}
#: May follow a query in a pipeline. None of these shapes names a file.
_FILTERS = {
    "head": r"(?: -(?:[nc] ?)?\d+)?",
    "tail": r"(?: -(?:[nc] ?\+?)?\d+)?",
    "grep": rf"(?: -[ivEFwcnox]+| -[ABCm] ?\d+)* {_VALUE}",
    "wc": r"(?: -[lwc]+)*",
    "sort": r"(?: -[rnhuf]+| -[rnh]*k ?\d[\d,rnh]*)*",
    "uniq": r"(?: -[cdu]+)*",
    "cut": r"(?: -[cf] ?[\d,-]+| -d ?[^ ])+",
    "column": " -t",
}
_MAX_ARGUMENTS = 400  # Characters.
_SILENCED = re.compile(r" 2>(?:&1|/dev/null)$")
_ONLY_JOINS = re.compile(r"(?:\s*+(?:(?:&&|\|\|?|;)\s*+)?\0)+[\s;]*")


def is_host_query(command: str, steps: Sequence[Step]) -> bool:
    if not any(step.words and step.words[0] in _QUERIES for step in steps):
        return False
    outline, at = "", 0
    for step in steps:
        start = command.find(step.text, at)
        joint, at = command[at:start], start + len(step.text)
        outline += joint + "\0"
        if start < 0 or not _is_listed(step, _FILTERS if joint.strip() == "|" else _STARTS):
            return False
    return bool(_ONLY_JOINS.fullmatch(outline + command[at:]))


def _is_listed(step: Step, shapes: dict[str, str]) -> bool:
    if len(step.calls) != 1 or not step.words or step.words[0] not in shapes:
        return False
    call = step.calls[0]
    if call.context.assignments or len(call.redirects) != bool(_SILENCED.search(step.text)):
        return False
    if any(type(word) is not str or word[:1] == "~" for word in step.words):
        return False
    arguments = "".join(" " + word.replace(" ", "\xa0") for word in step.words[1:])
    return len(arguments) <= _MAX_ARGUMENTS and bool(re.fullmatch(shapes[step.words[0]], arguments))
