"""The text behind a script's name, a make target or a package's script. It is read, never run."""

import json
import os
import re

from sandbox.facts.inside.sight import Seen, Sight, Unknown, count

_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_RULE = re.compile(r"([^\s:=#][^:=#]*?)\s*::?(?![:=])([^;#]*)")
_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)*([\w.-]+)\s*(?::{1,3}|[?+!])?=")
_VARIABLE = re.compile(r"\$[({]([\w.-]+)")
_INCLUDE = re.compile(r"(?m)^\s*[-s]?include\s")
_NESTED = re.compile(r"\b(?:npm|pnpm|yarn|bun) (?:run(?:-script)? )?([\w:.-]+)")


def script(sight: Sight, path: str) -> Seen:
    return _shown(sight.name(path), sight.read(path).strip("\n"))


def _shown(name: str, text: str, note: str = "") -> Seen:
    return Seen(f"{name}, {count(len(text.splitlines()), 'line')}{note}", text)


def make(sight: Sight, folder: str, file: str, targets: list[str]) -> Seen:
    """Not by `make -n`, which runs `$(shell ...)` and any line that begins with `+`."""
    sight.require(folder)
    usual = (name for name in _MAKEFILES if os.path.lexists(f"{folder}/{name}"))
    path = os.path.join(folder, file or next(usual, "Makefile"))
    text = sight.read(path)
    rules, variables = _read_makefile(text)
    goal = re.search(r"(?m)^\.DEFAULT_GOAL\s*:?=\s*(\S+)", text)
    first = [name for name in rules if name[0] != "." and "%" not in name][:1]
    targets = targets or ([goal[1]] if goal else first)
    if absent := [name for name in targets or ["any target"] if name not in rules]:
        raise Unknown(f"{sight.name(path)} has no plain rule for {absent[0]}")
    reached = list(targets)
    for name in reached:  # It grows meanwhile.
        for rule in rules[name]:
            again = re.findall(r"(?:\$[({]MAKE[)}]|\bmake)\s(.*)", rule)
            words = " ".join([rule.partition("\n")[0].partition(":")[2], *again]).split()
            reached += [each for each in dict.fromkeys(words) if each in rules.keys() - reached]
    shown = list(dict.fromkeys(rule for name in reached for rule in rules[name]))
    used = list(dict.fromkeys(_VARIABLE.findall("\n".join(shown))))
    for name in used:
        inner = _VARIABLE.findall("\n".join(variables.get(name, ())))
        used += [each for each in dict.fromkeys(inner) if each not in used]
    # These run as the file is read, whatever the target.
    lines = [line for name in variables for line in variables[name] if name in used or _runs(line)]
    note = ", and whatever it includes" * bool(_INCLUDE.search(text))
    return _shown(f"{' '.join(targets)} in {sight.name(path)}", "\n".join(lines + shown), note)


def _runs(line: str) -> bool:
    return bool(re.search(r"\$[({]shell\s|!=", line))


def _read_makefile(text: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Each target's rules and each variable's lines, as they are written."""
    blocks: list[tuple[list[str], list[str]]] = []
    variables: dict[str, list[str]] = {}
    lines = iter(re.split(r"(?<!\\)\n", text))
    for line in lines:
        if line.startswith("\t") and blocks:
            blocks[-1][1].append(line)
        elif defined := re.match(r"define\s+([\w.-]+)", line):
            body = iter(lambda: next(lines, "endef").rstrip(), "endef")
            variables.setdefault(defined[1], []).extend([line, *body, "endef"])
        elif assigned := _ASSIGNMENT.match(line.strip()):
            variables.setdefault(assigned[1], []).append(line)
        elif rule := _RULE.match(line):
            blocks.append((rule[1].split(), [line]))
        elif _runs(line):
            variables.setdefault("", []).append(line)
    rules: dict[str, list[str]] = {}
    for names, written in blocks:
        for name in names:
            rules.setdefault(name, []).append("\n".join(written))
    return rules, variables


def package(sight: Sight, folder: str, name: str, certain: bool) -> Seen:
    """Unless `certain`, the name may be one of the package manager's own commands."""
    sight.require(folder)
    above = folder
    while above != "/" and not os.path.lexists(f"{above}/package.json"):
        above = os.path.dirname(above)
    path = os.path.join(folder if above == "/" else above, "package.json")
    if not (certain or os.path.lexists(path)):
        return Seen("")
    try:
        scripts = dict(json.loads(sight.read(path)).get("scripts", {}))
    except (ValueError, TypeError, AttributeError):
        raise Unknown(f"{sight.name(path)} is not a package's JSON") from None
    if name not in scripts:
        if certain:
            raise Unknown(f"{sight.name(path)} has no script {name}")
        return Seen("")
    reached, lines = [name], []
    for each in reached:  # It grows meanwhile.
        for key in filter(scripts.__contains__, (f"pre{each}", each, f"post{each}")):
            lines.append(f"{key}: {scripts[key]}")
            nested = dict.fromkeys(_NESTED.findall(lines[-1]))
            reached += [inner for inner in nested if inner in scripts and inner not in reached]
    return _shown(f"{name} in {sight.name(path)}", "\n".join(dict.fromkeys(lines)))
