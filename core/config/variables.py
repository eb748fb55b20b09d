"""Settings that come from `.env` and the environment."""

from collections.abc import Iterable

from core.config import hermes, keys, layout, spelling
from core.config.documents import Entry
from core.config.platforms import Platforms

Path = tuple[str, ...]


def _sections(other_platforms: Iterable[str]) -> dict[str, Path]:
    """A variable prefix -> the section that it sets."""
    found: dict[str, Path] = {"GATEWAY_": ("gateway",), "TERMINAL_": ("terminal",)}
    for name in (*Platforms.__struct_fields__, *other_platforms):
        found.setdefault(f"{name.upper().replace('-', '_')}_", ("platforms", name))
        if name in hermes.PREFIXES:
            found[hermes.PREFIXES[name]] = ("platforms", name)
    return found


def names(other_platforms: Iterable[str] = ()) -> dict[str, Path]:
    """Every variable that sets a key. Of two for one key, the earlier wins."""
    found: dict[str, Path] = {}
    for name, key in hermes.VARIABLES.items():
        if keys.find(path := tuple(key.split("."))):
            found[name] = found[name.replace("GATEHOUSE_", "HERMES_")] = path
    for prefix, section in _sections(other_platforms).items():
        kind = keys.find(section)
        known = [key for key, _ in keys.walk(kind) if key != "extra"] if kind else []
        aliases = {a: key for a, key in hermes.ALIASES.items() if key in known and "_" in a}
        for name, key in (*aliases.items(), *zip(known, known, strict=True)):
            found.setdefault(prefix + name.upper().replace(".", "_"), (*section, *key.split(".")))
    return found


def overlay(top: Entry, env: dict[str, Entry], warnings: list[str], ignored: list[str]) -> Entry:
    """config.yaml's entries with the variables over them. An empty variable sets nothing."""
    others = layout.section(layout.get(top, ["platforms"]))
    known = names(others)
    for name, path in reversed(known.items()):
        if (entry := env.get(name)) and str(entry.value).strip():
            layout.note_override(".".join(path), layout.get(top, path), entry, warnings)
            top = layout.put(top, path, entry)
    disable = env.get("GATEHOUSE_DISABLE_LAZY_INSTALLS") or env.get("HERMES_DISABLE_LAZY_INSTALLS")
    if disable and str(disable.value).lower() not in ("", "0", "false", "no", "off"):
        top = layout.put(top, ("security", "allow_lazy_installs"), Entry("false", disable.where))
    sections = {**_sections(others), "TIRITH_": (), "GATEHOUSE_": (), "HERMES_": ()}
    for name, entry in env.items():
        if name in known or entry.blank or name.endswith("_DISABLE_LAZY_INSTALLS"):
            continue
        in_file = entry.where.startswith(".env")
        meant = _meant(name, known, sections, in_file)
        if meant and spelling.SECURITY_WORDS.search(meant):
            raise entry.error(f"unknown variable. Did you mean {meant}?")
        if meant and in_file:
            warnings.append(f"{entry.where} sets nothing. Did you mean {meant}?")
        elif in_file and name.startswith(tuple(p for p, section in sections.items() if section)):
            ignored.append(name)
    return top


def _meant(name: str, known: dict[str, Path], sections: dict[str, Path], in_file: bool) -> str:
    """The variable that `name` is a slip for. Other programs' variables must not count."""
    name = name.upper().replace("-", "_")
    if name in known:
        return name if in_file else ""
    for prefix in sorted(sections, key=len, reverse=True):
        if name.startswith(prefix):
            rest = name.removeprefix(prefix)
            if sections[prefix] and spelling.lacking(sections[prefix][0], rest.lower()):
                return ""
            rests = [other.removeprefix(prefix) for other in known if other.startswith(prefix)]
            close = spelling.closest(rest, rests, 0.8 if in_file else 0.9)
            return prefix + close if close else ""
    first, _, rest = name.partition("_")
    if in_file and first.lower() not in hermes.PLATFORMS:
        fitting = [prefix for prefix in sections if prefix + rest in known]
        if close := spelling.closest(f"{first}_", fitting):
            return close + rest
    return ""
