"""Which server a setting means, and which key may go there. No I/O."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agent.models.base import ModelError
from core.config.models import Api, ModelSettings
from core.config.schema import Config

MAX_NAME = 200
LOCAL_CONTEXT = 32_768  # Assumed of a server that we know nothing about.


@dataclass(frozen=True)
class Provider:
    url: str
    prefix: str = ""  # Of its variables, PREFIX_API_KEY and PREFIX_BASE_URL.
    model: str = ""  # Without one, the server's first model is used.
    context_length: int = LOCAL_CONTEXT
    api: Api = "chat_completions"


# With several keys and no other hint, the first provider that has one is used.
PROVIDERS = {
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", "OPENROUTER", "anthropic/claude-sonnet-5.5", 128_000
    ),
    "anthropic": Provider(
        "https://api.anthropic.com", "ANTHROPIC", "claude-sonnet-5-6", 200_000, "anthropic_messages"
    ),
    # OpenAI's current models will not both reason and call tools through chat completions.
    "openai": Provider(
        "https://api.openai.com/v1", "OPENAI", "gpt-6.2-sol", 128_000, "codex_responses"
    ),
    "ollama": Provider("http://127.0.0.1:11434/v1"),
    "llamacpp": Provider("http://127.0.0.1:8080/v1"),
}
_ALIASES = {"": "auto", "main": "auto", "llama.cpp": "llamacpp", "llama-cpp": "llamacpp"}
_HOSTED = {urlsplit(each.url).hostname: name for name, each in PROVIDERS.items() if each.prefix}
_KEY_STARTS = {"sk-or-": "openrouter", "sk-ant-": "anthropic", "sk-proj-": "openai"}
_OR_A_KEY = ", or put OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY in .env"
_MAKERS = {
    "openrouter": r".+/",
    "anthropic": r"(anthropic/)?claude",
    "openai": r"(openai/)?(gpt|o\d)",
}


@dataclass(frozen=True)
class Endpoint:
    api: Api
    url: str
    key: str = field(repr=False)
    key_setting: str  # Where the operator puts the key, for messages.
    section: str  # The part of config.yaml that chose this endpoint, likewise.
    headers: tuple[tuple[str, str], ...] = ()  # Those that go with the key.

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc


@dataclass(frozen=True)
class Choice:
    provider: str
    endpoint: Endpoint
    name: str  # Empty means the first model that the server offers.
    context_length: int
    max_tokens: int | None


def provider_named(config: Config, text: str) -> str | None:
    """The provider that `text` names, if any. `auto` and `custom` count."""
    text = text.strip().removeprefix("custom:")
    if text in config.providers:
        return text
    name = _ALIASES.get(text.lower(), text.lower())
    return name if name in PROVIDERS or name in ("auto", "custom") else None


def choose(config: Config, settings: ModelSettings, section: str) -> Choice | None:
    """None if nothing at all is configured. Raises `ModelError` for a setting that cannot work."""
    name, url = settings.default.strip(), settings.base_url.strip()
    if len(name) > MAX_NAME or not name.isprintable():
        raise ModelError(f"A model's name is one line of at most {MAX_NAME} characters.")
    provider = provider_named(config, settings.provider)
    if provider is None:
        if not url:
            known = ", ".join([*PROVIDERS, *config.providers])
            raise ModelError(
                f"{section}.provider is {settings.provider!r}, which gatehouse does not know. "
                f"Use one of {known}, or set {section}.base_url."
            )
        provider = "custom"
    if provider in ("auto", "custom"):
        if url:
            found: str | None = _owner(config, _checked(url, section))
        else:
            found = _from_keys(config, name, provider, settings.api_key.strip())
        if found is None:
            if not (name or settings.api_key or provider == "custom"):
                return None
            raise ModelError(
                f"Nothing says where the model runs. Set {section}.provider or {section}.base_url "
                f"in config.yaml{'' if settings.api_key else _OR_A_KEY}."
            )
        provider = found
    endpoint = _endpoint(config, settings, section, provider)
    # A provider's default model and context only hold on its own host.
    home = _HOSTED.get(urlsplit(endpoint.url).hostname)
    known_as = PROVIDERS.get(home or ("anthropic" if provider == "anthropic" else ""), Provider(""))
    if home in ("anthropic", "openai"):
        name = name.removeprefix(f"{home}/")  # OpenRouter's spelling of the same model.
        name = name.replace(".", "-") if home == "anthropic" else name
    context_length = settings.context_length or known_as.context_length
    return Choice(provider, endpoint, name or known_as.model, context_length, settings.max_tokens)


def _variable(config: Config, provider: str, suffix: str) -> str:
    prefix = PROVIDERS[provider].prefix if provider in PROVIDERS else ""
    return config.env.get(f"{prefix}_{suffix}", "").strip() if prefix else ""


def _from_keys(config: Config, model: str, provider: str, key: str) -> str | None:
    if provider == "custom":
        return "openai" if _variable(config, "openai", "BASE_URL") else None
    if key:  # Only its own form says whose it is; another key's presence does not.
        return next((name for start, name in _KEY_STARTS.items() if key.startswith(start)), None)
    ready = [
        name
        for name in PROVIDERS
        if _variable(config, name, "API_KEY") or _variable(config, name, "BASE_URL")
    ]
    makers = [name for name in ready if re.match(_MAKERS[name], model)]
    return next(iter(makers or ready), None)


def _owner(config: Config, url: str) -> str:
    """The provider whose key belongs at `url`. A server that nobody claims is sent no key."""
    parts = urlsplit(url)
    if parts.hostname in _HOSTED:
        return _HOSTED[parts.hostname]
    claims = {name: _variable(config, name, "BASE_URL") for name in PROVIDERS}
    claims |= {name: each.base_url for name, each in config.providers.items()}
    return next((name for name, claim in claims.items() if claim.rstrip("/") == url), "custom")


def _endpoint(config: Config, settings: ModelSettings, section: str, provider: str) -> Endpoint:
    known, named = PROVIDERS.get(provider, Provider("")), config.providers.get(provider)
    url = settings.base_url.strip() or (named and named.base_url.strip())
    url = _checked(url or _variable(config, provider, "BASE_URL") or known.url, section)
    parts = urlsplit(url)
    home = _HOSTED.get(parts.hostname)

    key, key_setting = settings.api_key.strip(), f"{section}.api_key in config.yaml"
    if not key and named and named.api_key:
        key, key_setting = named.api_key.strip(), f"providers.{provider}.api_key in config.yaml"
    elif not key and named and named.key_env:
        key, key_setting = config.env.get(named.key_env, "").strip(), f"{named.key_env} in .env"
    elif not key and known.prefix:
        # PREFIX_BASE_URL says where PREFIX_API_KEY belongs, even if that is another's host.
        if home not in (None, provider) and url != _variable(config, provider, "BASE_URL").rstrip(
            "/"
        ):
            raise ModelError(
                f"{section}.provider is {provider}, but the base_url is {home}'s, which must not "
                "get that key. Remove one of the two."
            )
        key, key_setting = _variable(config, provider, "API_KEY"), f"{known.prefix}_API_KEY in .env"
    if home and not key:
        raise ModelError(f"{parts.hostname} needs a key. Set {key_setting}.")
    if home and parts.scheme != "https":
        raise ModelError(f"The base_url for {parts.hostname} must begin with https://.")
    if not re.fullmatch(r"[ -~]*", key):
        raise ModelError(f"{key_setting} holds a character that no key has. Paste it again.")

    api = settings.api_mode or (PROVIDERS[home].api if home else None)
    if api is None:
        anthropic = provider == "anthropic" or parts.path.endswith("/anthropic")
        api = "anthropic_messages" if anthropic else "chat_completions"
    url = re.sub(r"(/chat/completions|(?<=/v1)/messages|(?<=/v1)/responses)$", "", url)
    if api == "anthropic_messages":
        url = url.removesuffix("/v1") + "/v1"
    elif not parts.path:
        url += "/v1"
    return Endpoint(api, url, key, key_setting, section)


def _checked(url: str, section: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or re.search(r"[\s?#]", url) or not url.isprintable() or "@" in parts.netloc:
        # The value is not repeated, because it may hold a password.
        raise ModelError(
            f"{section}.base_url (or the provider's own) must look like http://127.0.0.1:11434/v1, "
            "with no password or query. A key goes in api_key."
        )
    return url.rstrip("/")
