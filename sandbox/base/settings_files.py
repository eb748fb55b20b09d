"""Developer tools' settings files, which mix harmless lines with credentials."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache

from core.secret_shapes import mask_shapes

MAX_BYTES = 256 << 10
#: Under the user's home.
SETTINGS_FILES = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/.bunfig.toml"),
    *(".config/pnpm/rc", ".config/pnpm/config.yaml", ".pypirc", ".pip/pip.conf", ".condarc"),
    *(".config/pip/pip.conf", ".config/uv/uv.toml", ".config/pdm/config.toml"),
    *(".config/pypoetry/config.toml", ".cargo/config", ".cargo/config.toml", ".config/go/env"),
    *(".m2/settings.xml", ".gradle/gradle.properties", ".nuget/NuGet/NuGet.Config", ".gemrc"),
    *(".bundle/config", ".gitconfig", ".config/git/config"),
)

_SECRET_NAME = re.compile(
    r"auth(?!or(?!iz))|token|secret|pass(?!ive)|pwd|header|cookie|\botp\b|(?<!signing)keys?\b"
    r"|^bundle_\w*__(com|org|net|io|dev)\b",
    re.I,
)
_QUOTED = r"""(?:"(?:\\.|[^"\\])*+"|'[^']*+')"""
#: A name may hold colons, as in `//host:8080/:_authToken=x`, and yarn puts only a space after it.
_SETTING = re.compile(rf"[\s#;-]*+({_QUOTED}|[^\s=]++)\s*+[=:]?\s*+(.*)", re.S)
_INLINE = re.compile(rf"""(?<=[{{,])\s*+["']?([\w-]++)["']?\s*+[=:]\s*+(?:{_QUOTED}|[^,}}]*+),?""")
_SIGN_IN = re.compile(r"""(?<=://)[^\s"'<>]*@(?=[\w\[])""")
_QUERY = re.compile(r"""(://[^\s"'<>?]{1,2000}+)\?[^\s"'<>]*+""")
#: Some registries take their token as a folder of the address.
_TOKEN_IN_PATH = re.compile(
    r"https?://\S{0,2000}?/(?=\w*?\d)(?=\w*?[A-Za-z])[^\W_]{16,}+(?![^/\s\"'])"
)
_VARIABLE = re.compile(r"\$\{(?:env\.)?(\w++)\}")
_SWITCH = re.compile(r"""["']?(true|false)["']?""", re.I)


def read(path: str) -> bytes | None:
    """None unless it is an ordinary file within the limit."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                data = file.read(MAX_BYTES + 1)
            return data if len(data) <= MAX_BYTES else None
    return None


def holding_credentials(user_home: str) -> Iterator[str]:
    """Also those that cannot be checked."""
    for path in (f"{user_home}/{name}" for name in SETTINGS_FILES):
        if os.path.isfile(path) and ((data := read(path)) is None or _has_credential(data)):
            yield path


@lru_cache
def _has_credential(data: bytes) -> bool:
    text = _text(data)
    if not text.lstrip().startswith("<"):
        return "\0" in text or "".join(_harmless_lines(text)) != text
    return _harmless_xml(text) != _harmless_xml(text, censor=False) or not _harmless_xml(text)


def without_credentials(data: bytes, passed: Collection[str]) -> bytes:
    """Comments go too. So does a line that needs a variable other than these: yarn would fail."""
    text = _text(data)
    if text.lstrip().startswith("<"):
        return _harmless_xml(text).encode()
    kept = (
        line
        for line in _harmless_lines("" if "\0" in text else text)
        if not line.lstrip().startswith(("#", ";"))
        and all(name in passed or not _is_secret(name) for name in _VARIABLE.findall(line))
    )
    return "".join(kept).encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="surrogateescape")


def _is_secret(name: str) -> bool:
    """Only the last part of a name says what it is: `//auth.example.org/:email` is no secret."""
    last = name.strip("\"':").rpartition("/")[2]
    return bool(_SECRET_NAME.search(last)) and not last.endswith(":registry")


def _is_placeholder(value: str) -> bool:
    value = value.strip()
    return bool(_VARIABLE.fullmatch(value.strip("\"'")) or _SWITCH.fullmatch(value))


def _harmless_text(text: str) -> str:
    """With the sign-in taken out of each address; nothing if it may still hold a secret."""
    text = _SIGN_IN.sub(lambda found: found[0] * _names_nobody(found), _QUERY.sub(r"\1", text))
    return "" if _TOKEN_IN_PATH.search(text) or mask_shapes(text, False) != text else text


def _names_nobody(sign_in: re.Match[str]) -> bool:
    """As in `ssh://git@host`, `https://host/@scope` and `https://${USER}:${TOKEN}@host`."""
    return bool(
        re.fullmatch(r"git@|[^:@]*+(:\d++/[^:@]*+)?(?<=/)@|:?@", _VARIABLE.sub("", sign_in[0]))
    )


def _harmless_lines(text: str) -> Iterator[str]:
    """INI, TOML, YAML and properties files are alike enough. A secret may span lines."""
    lines = text.splitlines(keepends=True)[::-1]
    while lines:
        line = lines.pop()
        setting = None if line.lstrip().startswith("[") else _SETTING.match(line)
        if setting and _is_secret(setting[1]) and not _is_placeholder(setting[2]):
            _drop_rest(line, lines)
        else:
            yield _harmless_text(_INLINE.sub(lambda p: "" if _is_secret(p[1]) else p[0], line))


def _drop_rest(first: str, lines: list[str]) -> None:
    def depth(line: str) -> int:
        return len(line) - len(line.lstrip())

    closer = next((quote for quote in ('"""', "'''") if first.count(quote) == 1), "")
    closer, line = closer or "]" * first.rstrip().endswith("["), first
    while lines and (
        closer
        or line.rstrip().endswith("\\")
        or (depth(lines[-1]) > depth(first) and lines[-1].strip())
    ):
        line = lines.pop()
        closer = "" if closer in line else closer


def _harmless_xml(text: str, *, censor: bool = True) -> str:
    """Maven's and NuGet's. Nothing if it cannot be parsed."""
    from xml.dom import minidom
    from xml.parsers.expat import ExpatError

    def clean(parent: minidom.Element) -> None:
        for node in list(parent.childNodes):
            if isinstance(node, minidom.Text):
                node.data = _harmless_text(node.data)
            elif isinstance(node, minidom.Element):
                names = (node.tagName, node.getAttribute("key"))
                value = "".join(each.toxml() for each in node.childNodes)
                if any(map(_is_secret, names)) and not _is_placeholder(value):
                    parent.removeChild(node)
                for name, value in node.attributes.items():
                    node.setAttribute(name, _harmless_text(value))
                clean(node)
            elif re.search(r"://\S*@|<\w*(pass|token|secret)", node.toxml(), re.I):
                parent.removeChild(node)  # A setting that has been commented out.

    try:
        root = minidom.parseString(text.lstrip()).documentElement
        if root and censor:
            clean(root)
        return root.toxml() if root else ""
    except (ExpatError, ValueError, RecursionError):
        return ""
