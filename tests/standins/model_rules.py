"""What model vendors refuse, in their own words where those are known. docs/models.md lists it.

`vendor` picks among the servers that speak chat completions: "" (OpenAI), "deepseek", "gemini",
"mistral" (any server whose chat template is strict), "ollama" and "openrouter".
"""

import hashlib
import json
import re

SKIP_SIGNATURE = "skip_thought_signature_validator"
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_THINKING = ("thinking", "redacted_thinking")
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")


def turns(body):
    """A request in any of the formats as (kind, text or id...) tuples, oldest first.

    The gateway's notes are left out of the texts.
    """
    found = []
    for message in body.get("messages") or body.get("input") or ():
        role, content = message.get("role"), message.get("content")
        blocks = content if isinstance(content, list) else []
        if role == "tool":
            found.append(("result", _text(content), message["tool_call_id"]))
        elif message.get("type") == "function_call_output":
            found.append(("result", _text(message["output"]), message["call_id"]))
        elif message.get("type") == "function_call":
            found.append(("call", message["name"], message["call_id"]))
        for block in blocks:
            if block["type"] == "tool_result":
                found.append(("result", _text(block["content"]), block["tool_use_id"]))
            elif role == "user" and block["type"] in ("text", "input_text"):
                found.append((role, block["text"], ""))
        if role == "user" and isinstance(content, str):
            found.append((role, content, ""))
        elif role == "assistant":
            found.append((role, _text(content), ""))
        found += [("call", b["name"], b["id"]) for b in blocks if b["type"] == "tool_use"]
        found += [("call", c["function"]["name"], c["id"]) for c in message.get("tool_calls", ())]
    return [(kind, text.partition("\n\n<gatehouse-note>")[0], id) for kind, text, id in found]


def _text(content):
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def blocks(body):
    """The request as (role, block), in the order in which the model reads it."""
    found = [("tools", tool) for tool in body.get("tools", ())]
    system = body.get("system") or body.get("instructions") or []
    found += [("system", b) for b in ([{"text": system}] if isinstance(system, str) else system)]
    for message in body.get("messages") or body.get("input") or ():
        if isinstance(message.get("content"), list) and set(message) == {"role", "content"}:
            found += [(message["role"], block) for block in message["content"]]
        else:
            found.append((message.get("role", ""), message))
    return found


def prompt(body):
    """The blocks as text. Cache marks move with each request, and no vendor compares them."""
    return [_spelled(role, block) for role, block in blocks(body)]


def _spelled(role, block):
    return json.dumps([role, {key: each for key, each in block.items() if key != "cache_control"}])


def digest(*parts):
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def sign(body, thought):
    """Claude's signature: it binds a thought to the model, the prefix and the thought before it."""
    *_, (_, prefix, before) = _thoughts(body)
    return ".".join([digest(body["model"]), digest(thought), prefix, before])


def _thoughts(body):
    """Each thought with what it must be bound to; lastly None, for the one to come."""
    prefix, before = "", "first"
    for role, block in blocks(body):
        thinking = block.get("type") in _THINKING
        for thought in [block] if thinking else block.get("reasoning_details", ()):
            maker = thought.get("signature", "").partition(".")[0]
            if len(maker) == len(digest()) and maker != digest(body["model"]):
                continue  # Another model's thinking is dropped without a word.
            yield thought, prefix, before
            before = digest(thought.get("signature"))
        if not thinking:
            rest = {key: each for key, each in block.items() if not key.startswith("reasoning")}
            prefix = digest(prefix, _spelled(role, rest))
    yield None, prefix, before


def _prefix_checks(body):
    if not any(b.get("type") in _THINKING or "reasoning_details" in b for _, b in blocks(body)):
        return
    for thought, prefix, before in list(_thoughts(body))[:-1]:
        parts = thought.get("signature", "").split(".")
        if len(parts) != 4 or parts[1] != digest(thought.get("thinking", thought.get("text"))):
            yield "Invalid `signature` in `thinking` block"
        # Thoughts may be left out from the start, but not from between others.
        elif parts[2] != prefix or before not in ("first", parts[3]):
            yield (
                "Invalid `signature` in `thinking` block. The block is bound to a different "
                "conversation."
            )


def faults(body, path, vendor):
    """Every reason to refuse the request."""
    yield from _pairing(body)
    yield from _tools(body, claude=path.endswith("/messages") or "claude" in body["model"])
    if path.endswith("/messages"):
        yield from _anthropic(body)
    elif path.endswith("/responses"):
        yield from _responses(body)
    else:
        yield from _chat(body)
        if rules := _VENDORS[vendor]:
            yield from rules(body)


def _pairing(body):
    unanswered = set()
    for kind, name, id in turns(body):
        if kind == "call":
            if not _NAME.fullmatch(id) or not _NAME.fullmatch(name):
                yield f"the call {id} to {name}: String should match pattern '^[a-zA-Z0-9_-]+$'"
            unanswered.add(id)
        elif kind == "result":
            if id not in unanswered:
                yield f"the result {id} answers no call"
            unanswered.discard(id)
        elif unanswered:
            break
    if unanswered:
        yield f"no result follows the calls {sorted(unanswered)}"


def _tools(body, claude):
    tools = [tool.get("function", tool) for tool in body.get("tools", ())]
    names = [tool["name"] for tool in tools if "name" in tool]
    if "tool_choice" in body and not tools:
        yield "'tool_choice' is only allowed when 'tools' are specified."
    if len(set(names)) < len(names) or not all(map(_NAME.fullmatch, names)):
        yield "Tool names must be unique, and match '^[a-zA-Z0-9_-]{1,64}$'."
    if len(tools) > 128 and not claude:
        yield "Invalid 'tools': array too long. Expected an array with maximum length 128."
    for tool in tools:
        if (schema := tool.get("input_schema", tool.get("parameters"))) is not None:
            for fault in _schema(schema, claude):
                yield f"Invalid schema for function '{tool['name']}': {fault}"


def _schema(schema, claude):
    banned = {"oneOf", "anyOf", "allOf"} | (set() if claude else {"enum", "not"})
    if schema.get("type") != "object" or banned & set(schema):
        yield f"schema must have type 'object' and not have {sorted(banned)} at the top level."
    keys = schema.get("properties", {})
    if claude and not all(re.fullmatch(r"[\w.-]{1,64}", key, re.ASCII) for key in keys):
        yield "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"
    nodes = [schema]
    for node in nodes:
        kinds = node.get("type", [])
        kinds = kinds if isinstance(kinds, list) else [kinds]
        if "array" in kinds and "items" not in node and not claude:
            yield "array schema missing items."
        if (
            not all(kind in _TYPES for kind in kinds)
            or not isinstance(node.get("required", []), list)
            or isinstance(node.get("items"), list)
            or isinstance(node.get("exclusiveMinimum"), bool)
        ):
            yield "JSON schema is invalid. It must match JSON Schema draft 2020-12."
        inner = [node.get("items"), *node.get("anyOf", ()), *node.get("oneOf", ())]
        inner += [*node.get("properties", {}).values(), *node.get("$defs", {}).values()]
        nodes += [each for each in inner if isinstance(each, dict)]


def _anthropic(body):
    roles = [message["role"] for message in body["messages"]]
    if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
        yield "roles must alternate, and begin and end with the user"
    for message in body["messages"]:
        content = message["content"]
        content = [{"type": "text", "text": content}] if isinstance(content, str) else content
        if not content or any(b["type"] == "text" and not b["text"].strip() for b in content):
            yield "content must not be blank"
    every = [block for _, block in blocks(body)]
    ids = [block["id"] for block in every if block.get("type") == "tool_use"]
    if len(set(ids)) < len(ids):
        yield "`tool_use` ids must be unique"
    if sum("cache_control" in block for block in every) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided."
    if "max_tokens" not in body:
        yield "max_tokens: Field required"
    yield from _prefix_checks(body)


def _responses(body):
    for item in body["input"]:
        if item.get("type") == "reasoning":
            if not item.get("encrypted_content", "").startswith(digest(body["model"])):
                yield "The encrypted content could not be verified."
        elif item.get("phase") and item.get("role") != "assistant":
            yield "Unknown parameter: 'input.phase'."
    if body.get("max_output_tokens", 16) < 16:
        yield "Invalid 'max_output_tokens': integer below minimum value."


def _chat(body):
    for message in body["messages"]:
        if message["role"] != "user" and "image_url" in map(_kind, message.get("content") or ()):
            yield "Image URLs are only allowed for messages with role 'user'."
        if any(len(call["id"]) > 40 for call in message.get("tool_calls", ())):
            yield "Invalid 'tool_calls.id': string too long."


def _kind(part):
    return part["type"] if isinstance(part, dict) else ""


def _deepseek(body):
    """Reports differ on whether earlier turns count, so here they do."""
    for message in body["messages"]:
        if message["role"] == "assistant" and message.get("reasoning_content") is None:
            yield "The `reasoning_content` in the thinking mode must be passed back to the API."


def _gemini(body):
    """The first call of each step needs a signature, from the user's last message on."""
    for message in reversed(body["messages"]):
        if message["role"] == "user":
            break
        for call in message.get("tool_calls", [])[:1]:
            given = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not given:
                yield "Function call is missing a thought_signature in functionCall parts."
            elif given not in (SKIP_SIGNATURE, digest(body["model"], call["function"]["name"])):
                yield "Corrupted thought signature."


def _mistral(body):
    messages = body["messages"][body["messages"][0]["role"] == "system" :]
    roles = [m["role"] for m in messages if m["role"] != "tool" and "tool_calls" not in m]
    if roles != ["user", "assistant"] * (len(roles) // 2) + ["user"]:
        yield "After the optional system message, conversation roles must alternate."
    if any(id and not (len(id) == 9 and id.isalnum()) for _, _, id in turns(body)):
        yield "Tool call IDs should be alphanumeric strings with length 9!"


_VENDORS = {
    "": None,
    "deepseek": _deepseek,
    "gemini": _gemini,
    "mistral": _mistral,
    "ollama": None,
    "openrouter": _prefix_checks,
}
