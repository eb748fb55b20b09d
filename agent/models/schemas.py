"""Tool schemas as servers accept them. One bad schema gets the whole request refused.

A schema only ever gets looser here. The tool itself still checks its arguments.
"""

import json
import re
from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import count
from typing import Any

from agent.models.base import ToolSpec
from agent.models.dialect import Json, encode
from agent.models.quirks import Quirk

MAX_DEPTH = 24  # Below this, a schema allows anything.
MAX_INLINED = 100  # References that are spelled out in one bare schema.
_CHOICES = ("anyOf", "oneOf", "allOf")
_NOT_AT_THE_TOP = {*_CHOICES, "$ref", "$schema", "enum", "const", "not", "if", "then", "else"}
_MAPS = ("properties", "$defs", "definitions", "patternProperties")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_PLAIN_KEY = re.compile(r"[\w.-]{1,64}", re.ASCII)
_INTO_A_CHOICE = re.compile(r"#/(anyOf|oneOf|allOf)/")


def shaped(tool: ToolSpec, quirks: Set[Quirk]) -> ToolSpec:
    schema = _shape(
        encode(tool.parameters), Quirk.PLAIN_KEYS in quirks, Quirk.BARE_SCHEMAS in quirks
    )
    return ToolSpec(tool.name, tool.description, schema)


@lru_cache(maxsize=512)
def _shape(text: bytes, plain_keys: bool, bare: bool) -> Json:
    root = _modern(json.loads(text), MAX_DEPTH)
    properties, required = _members(root, root, set(), MAX_DEPTH)
    schema = {key: value for key, value in root.items() if key not in _NOT_AT_THE_TOP}
    notes = [schema["description"]] if "description" in schema else []
    for forms in (root.get("anyOf", ()), root.get("oneOf", ())):
        groups = [_members(form, root, set(), MAX_DEPTH)[1] for form in forms]
        if groups and all(groups):
            notes.append(f"Give one of these sets of arguments: {json.dumps(groups)}.")
    if odd := [key for key in properties if plain_keys and not _PLAIN_KEY.fullmatch(key)]:
        described = {key: properties.pop(key) for key in odd}
        needed = [key for key in odd if key in required]
        notes.append(f"More arguments: {json.dumps(described)}. Required: {json.dumps(needed)}.")
        required = [key for key in required if key not in odd]
        schema.pop("additionalProperties", None)
    schema |= {"type": "object", "properties": properties}
    if required or "required" in schema:
        schema["required"] = required
    if notes:
        schema["description"] = " ".join(notes)
    if b'"#/' in text:  # References may lead into the choices, which have left the top.
        moved = {f"{k}_{n}": form for k in _CHOICES for n, form in enumerate(root.get(k, ()))}
        for name, form in moved.items():
            if f'"#/$defs/{name}' in json.dumps(root):
                schema["$defs"] = schema.get("$defs", {}) | {name: form}
    return _bare(schema, schema, count(), MAX_DEPTH) if bare else schema


def _modern(node: Any, depth: int) -> Json:
    """Without the habits of older drafts, and with the `items` that OpenAI demands of an array."""
    if not isinstance(node, dict) or not depth:
        return {}
    found: Json = {}
    for key, value in node.items():
        if key in _MAPS:
            inner = value if isinstance(value, dict) else {}
            found[key] = {name: _modern(each, depth - 1) for name, each in inner.items()}
        elif key in (*_CHOICES, "prefixItems"):
            if isinstance(value, list) and value:
                found[key] = [_modern(each, depth - 1) for each in value]
        elif key == "items" or (key == "additionalProperties" and not isinstance(value, bool)):
            choice = {"anyOf": value} if isinstance(value, list) else value
            found[key] = _modern(choice, depth - 1)
        elif key == "$ref" and isinstance(value, str):
            found[key] = _INTO_A_CHOICE.sub(r"#/$defs/\1_", value)
        elif _sound(key, value):
            found[key] = value
    if "array" in _types(found.get("type")):
        found.setdefault("items", {})
    return found


def _types(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _sound(key: str, value: Any) -> bool:
    match key:
        case "type":
            return bool(value) and all(each in _TYPES for each in _types(value))
        case "required":
            return isinstance(value, list) and all(isinstance(each, str) for each in value)
        case "exclusiveMinimum" | "exclusiveMaximum":
            return not isinstance(value, bool)
        case "description" | "$ref":
            return isinstance(value, str)
    return True


def _members(node: Json, root: Json, seen: set[int], depth: int) -> tuple[Json, list[str]]:
    """Every property of any form that `node` allows, and those that all its forms require."""
    if id(node) in seen or not depth:
        return {}, []
    seen.add(id(node))
    options = {key: [each] for key, each in node.get("properties", {}).items()}
    required = list(node.get("required", ()))
    groups = [[form] for form in (*node.get("allOf", ()), *_target(node, root))]
    for group in (*groups, node.get("anyOf", ()), node.get("oneOf", ())):
        forms = [_members(form, root, seen, depth - 1) for form in group]
        for properties, _ in forms:
            for key, each in properties.items():
                options.setdefault(key, []).append(each)
        if forms:
            common = set(forms[0][1]).intersection(*(names for _, names in forms))
            required += [name for name in forms[0][1] if name in common]
    return {key: _any_of(each) for key, each in options.items()}, list(dict.fromkeys(required))


def _any_of(options: list[Json]) -> Json:
    different = list({json.dumps(each): each for each in options}.values())
    return different[0] if len(different) == 1 else {"anyOf": different}


def _target(node: Json, root: Json) -> list[Json]:
    """The definition that `node` refers to, if any."""
    match node.get("$ref", "").split("/"):
        case ["#", section, name] if section in _MAPS and name in root.get(section, ()):
            return [root[section][name]]
    return []


def _bare(node: Json, root: Json, inlined: Iterator[int], depth: int) -> Json:
    """For a server that refused the full schema. Of a choice, the first form stands for all."""
    while depth and ("$ref" not in node or next(inlined) < MAX_INLINED):
        forms = [*_target(node, root), *(form for key in _CHOICES for form in node.get(key, ()))]
        if not (forms := [form for form in forms if form.get("type") != "null"]):
            break
        own = {key: value for key, value in node.items() if key not in (*_CHOICES, "$ref")}
        node, depth = forms[0] | own, depth - 1
    fallback = "object" if "properties" in node else "string"
    kind = next((each for each in _types(node.get("type")) if each not in (None, "null")), fallback)
    found = {"type": kind} | ({"description": node["description"]} if "description" in node else {})
    values = node["enum"] if isinstance(node.get("enum"), list) else ()
    if kind == "string" and (words := [each for each in values if isinstance(each, str)]):
        found["enum"] = words
    elif kind == "array":
        found["items"] = _bare(node["items"] if depth else {}, root, inlined, max(depth - 1, 0))
    elif kind == "object" and depth:
        inner = node.get("properties", {})
        found["properties"] = {
            k: _bare(each, root, inlined, depth - 1) for k, each in inner.items()
        }
        found["required"] = [name for name in node.get("required", ()) if name in inner]
    return found
