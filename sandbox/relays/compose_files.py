"""Finds the paths that a Compose file names in turn. One that is missed is absent, never live."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import yaml

_READ = ("env_file", "label_file")
_VARIABLE = re.compile(r"\$(?:\$|(\w+)|\{(\w+)(?:(:?[-+?])([^{}]*))?\})")
_SETTING = re.compile(r"""^(?:export +)?(\w+) *= *(?:"(.*)"|'(.*)'|(.*?))(?: +#.*)?\s*?$""", re.M)


@dataclass
class Included:
    files: list[str]
    directory: str = ""  # Where their paths start, if not beside the first.
    env_files: list[str] = field(default_factory=list)


@dataclass
class Named:
    """The paths are as written, but with their variables filled in."""

    files: list[str] = field(default_factory=list)
    builds: list[str] = field(default_factory=list)  # Read only to build an image.
    extended: list[str] = field(default_factory=list)
    included: list[Included] = field(default_factory=list)


def variables(env_file: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, double, single, bare in _SETTING.findall(env_file):
        found[name] = single or _filled(double or bare, found)[:4096]
    return found


def named(text: str, env: Mapping[str, str]) -> Named:
    """Nothing for a file that is not YAML, which Compose will say itself. Blocks."""
    try:  # This loader builds only text, lists and maps, whatever tags such as `!reset` say.
        documents = list(yaml.load_all(text, yaml.BaseLoader))
    except (yaml.YAMLError, RecursionError):
        return Named()

    def paths(value: object, key: str = "path") -> list[str]:
        """Written as one path, a map that holds one, or a list of either."""
        held = (_map(each).get(key) if isinstance(each, dict) else each for each in _list(value))
        return [_filled(p, env) for each in held for p in _list(each) if isinstance(p, str) and p]

    found = Named()
    for top in map(_map, documents):
        for entry in _list(top.get("include")):
            directory = "".join(paths(_map(entry).get("project_directory"))[:1])
            if files := paths(entry):
                found.included += [Included(files, directory, paths(_map(entry).get("env_file")))]
        for kind in ("secrets", "configs"):
            found.files += paths(list(_map(top.get(kind)).values()), "file")
        for service in map(_map, _map(top.get("services")).values()):
            found.files += [path for key in _READ for path in paths(service.get(key))]
            found.extended += paths(_map(service.get("extends")).get("file"))
            if "build" in service:
                build = _map(service["build"])
                context = next(iter(paths(service["build"], "context")), ".")
                more = build.get("additional_contexts")
                others = paths(list(_map(more).values())) or paths(more)
                found.builds += [context, *(each.rpartition("=")[2] for each in others)]
                for file in paths(build.get("dockerfile")):
                    found.builds += [file if file.startswith("/") else f"{context}/{file}"]
    return found


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _map(value: object) -> dict[object, object]:
    """With what `<<` merges into it."""
    return {key: each for part in reversed(list(_parts(value))) for key, each in part.items()}


def _parts(value: object) -> Iterator[dict[object, object]]:
    waiting, seen = [value], set()
    while waiting:
        if isinstance(part := waiting.pop(0), dict) and id(part) not in seen:
            seen.add(id(part))
            yield part
            waiting[:0] = _list(part.get("<<"))


def _filled(text: str, env: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        name, how, other = found[1] or found[2], found[3] or "", found[4]
        if not name:
            return "$"
        is_set = bool(env.get(name)) if how.startswith(":") else name in env
        if how.endswith("+"):
            return other if is_set else ""
        return other if how.endswith("-") and not is_set else env.get(name, "")

    return _VARIABLE.sub(value, text)
