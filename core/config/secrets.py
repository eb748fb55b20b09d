"""Which of the settings' values are secrets, and masking them. See also `core.redaction`."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import quote, quote_plus, unquote

from core.config import keys
from core.config.schema import Config
from core.secret_shapes import MASK, mask_shapes

MIN_SECRET_CHARS = 8  # Shorter values, such as `api_key: ollama`, are everyday words.
MIN_PASSWORD_CHARS = 6
MAX_ISSUED = 12  # Of one holder: its present tokens, and the latest that they replaced.

# Model providers, tools and terminal backends whose keys the gateway itself may hold.
_SERVICES = re.compile(
    r"(?:OPENAI|OPENROUTER|ANTHROPIC|CLAUDE_CODE|AZURE_OPENAI|AZURE_FOUNDRY|GEMINI|GOOGLE(?=_API)"
    r"|DEEPSEEK|DEEPINFRA|MISTRAL|GROQ|TOGETHER|FIREWORKS|PERPLEXITY|COHERE|CEREBRAS|XAI|ZAI|Z_AI"
    r"|GLM|KIMI|MINIMAX|DASHSCOPE|NVIDIA|NOUS|NOVITA|OLLAMA|LM|LLM|OPENCODE|VOICE_TOOLS|ELEVENLABS"
    r"|ALIBABA_CODING_PLAN|ARCEEAI|COPILOT|GMI|KILOCODE|STEPFUN|TOKENHUB|UPSTAGE|XIAOMI"
    r"|BRAVE|TAVILY|EXA|PARALLEL|FIRECRAWL|BROWSERBASE|BROWSER_USE|FAL|TOOL_GATEWAY"
    r"|MODAL|DAYTONA|VERCEL|SUDO|GATEWAY|GATEHOUSE|HERMES)_"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,256}:([^\s/]{1,256})@")
_RANDOM_RUN = re.compile(r"[A-Za-z0-9]{20,}")
_NOT_A_SECRET = re.compile(r"[/~][\w./ -]*[./][\w./ -]*|\./.*|(?i:true|false|disabled|required)")


class _Secrets(NamedTuple):
    config: Config  # Held so that its id is not reused.
    values: tuple[str, ...]
    spellings: tuple[str, ...]  # Longest first, so that no tail of a longer one is left.
    issued: dict[str, tuple[str, ...]]  # `_issued` as it was.
    own: frozenset[str]  # Values that only the gateway may have.


_prepared: dict[int, _Secrets] = {}
#: Tokens that are in no setting. They belong to the process, as a turn's settings may be older.
_issued: dict[str, tuple[str, ...]] = {}


def note_issued(holder: str, tokens: Iterable[str]) -> None:
    """Mask these too from now on, whatever the settings."""
    known = _issued.get(holder, ())
    fresh = [token for token in tokens if len(token) >= MIN_SECRET_CHARS]
    if not set(fresh) <= set(known):
        _issued[holder] = tuple(dict.fromkeys((*fresh, *known)))[:MAX_ISSUED]


def mask(text: str, config: Config, *, always: bool = False) -> str:
    """Replace the configured secrets and, unless that is switched off, what looks like one."""
    text = mask_known(text, config)
    return mask_shapes(text, always) if always or config.security.redact_secrets else text


def mask_known(text: str, config: Config) -> str:
    """Replace only the configured secrets. Each line keeps its number."""
    for secret in _secrets(config).spellings:
        if secret in text:
            text = text.replace(secret, MASK + f"\n{MASK}" * secret.count("\n"))
    return text


def secret_values(config: Config) -> tuple[str, ...]:
    """Every value that `mask` looks for, oldest first."""
    return _secrets(config).values


def is_gateway_secret(name: str, config: Config) -> bool:
    """Whether a variable holds one of the gateway's own credentials, which no child may get."""
    if _is_own_name(name, config):
        return True
    value = config.env.get(name, "")
    return any(secret in value for secret in _secrets(config).own)


def _is_own_name(name: str, config: Config) -> bool:
    if any(name == provider.key_env for provider in config.providers.values() if name):
        return True
    if name in config.terminal.secrets:  # Only the network gate may send it anywhere.
        return True
    name = name.upper()
    platforms = (*config.platforms.__struct_fields__, *config.other_platforms)
    ours = _SERVICES.match(name) or name.startswith(tuple(f"{each.upper()}_" for each in platforms))
    return bool(ours) and keys.is_secret_name(re.sub(r"(?<=TOKEN)_ID$", "", name))


def _secrets(config: Config) -> _Secrets:
    if (found := _prepared.get(id(config))) is None or found.issued != _issued:
        if len(_prepared) >= 32:
            _prepared.clear()
        found = _prepared[id(config)] = _prepare(config)
    return found


def _prepare(config: Config) -> _Secrets:
    own: list[str] = []
    others: list[str] = []
    for key, value in keys.flatten(config).items():
        # What `docker_env` or a server's `env` holds is there to be handed on.
        handed_on = re.search(r"[._]env\.|^mcp_servers\.", key)
        (others if handed_on else own).extend(_in_setting(key, value))
    for name, value in config.env.items():
        if _is_own_name(name, config):
            own += _in_setting("key" if "PASS" not in name else name, value)
        elif not _NOT_A_SECRET.fullmatch(value):
            others += _in_setting(name, value)
            if name in config.env_file_names and _looks_random(name, value):
                others.append(value)
    values = tuple(dict.fromkeys((*config.former_secrets, *others, *own)))
    issued = _issued.copy()
    spellings = {each for value in chain(values, *issued.values()) for each in _spellings(value)}
    longest_first = tuple(sorted(spellings, key=len, reverse=True))
    return _Secrets(config, values, longest_first, issued, frozenset(own))


def _in_setting(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _in_setting(name, item)
    if isinstance(value, bool) or not isinstance(value, str | int):
        return
    text = str(value).strip()
    for password in _URL_PASSWORD.findall(text):
        yield from (p for p in (password, unquote(password)) if len(p) >= MIN_SECRET_CHARS)
    if keys.is_secret_name(name):
        shortest = MIN_PASSWORD_CHARS if "pass" in name.lower() else MIN_SECRET_CHARS
        if len(text) >= shortest:
            yield text
        # Token lists, the half of a bot token after its id, `Bearer x`, and a key's lines.
        yield from (part for part in re.split(r"[,:\s]", text) if len(part) >= 16)


def _looks_random(name: str, value: str) -> bool:
    if re.search(r"_(?:IDS?|USERS|CHANNELS?|IMAGE|MODEL|HOST)$", name) or " " in value:
        return False
    return any(not run.isalpha() and not run.isdigit() for run in _RANDOM_RUN.findall(value))


def _spellings(value: str) -> set[str]:
    raw = value.encode(errors="surrogateescape")
    encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    lower = {re.sub(r"%[0-9A-F]{2}", lambda found: found[0].lower(), text) for text in encoded}
    return {value, *encoded, *lower, json.dumps(value)[1:-1], repr(value)[1:-1]}
