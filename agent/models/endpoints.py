"""Which server a setting means, and which key may go there. No I/O."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import asdict

from agent.models.base import ModelError
from agent.models.providers import (
    ANTHROPIC_URL,
    KEY_STARTS,
    LOCAL_CONTEXT,
    MAIN,
    PROVIDERS,
    Provider,
)
from core.config.models import Api, ModelSettings
from core.config.schema import Config
from core.config.spelling import closest, suggestion

MAX_NAME = 200
_UNKNOWN = Provider("", context_length=LOCAL_CONTEXT)
_ALIASES = {"": "auto", "main": "auto"} | {
    alias: name for name, each in PROVIDERS.items() for alias in each.aliases
}
#: Each hosted address, as its host and path, with its provider.
_HOSTED = [
    (urlsplit(url).hostname, urlsplit(url).path.removesuffix("/v1"), name)
    for name, each in PROVIDERS.items()
    for url in (each.url, *each.urls_by_key.values())
    if url.startswith("https://")
]
_OR_A_KEY = ", or put OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY in .env"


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
    name = text.lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    return name if name in PROVIDERS or name in ("auto", "custom") else None


def nearest_provider(config: Config, text: str) -> str | None:
    """The provider of which `text` may be a misspelling."""
    names = [*PROVIDERS, *config.providers, "auto", "custom", *_ALIASES]
    text = text.strip().removeprefix("custom:")
    # A much longer name, such as `openai-codex`, is another provider and no slip.
    spelt = {name.replace("-", "_"): name for name in names if abs(len(name) - len(text)) <= 2}
    meant = closest(text, spelt)
    return provider_named(config, spelt[meant]) if meant else None


def sections(config: Config) -> list[tuple[str, ModelSettings]]:
    """Every model in the settings, under its key."""
    jobs = asdict(config.auxiliary).items()
    return [
        ("model", config.model),
        *((f"fallback_providers.{n}", each) for n, each in enumerate(config.fallback_providers)),
        *((f"auxiliary.{job}", each) for job, each in jobs if each),
    ]


def choose(config: Config, settings: ModelSettings, section: str) -> Choice | None:
    """None if nothing at all is configured. Raises `ModelError` for a setting that cannot work."""
    name, url = settings.default.strip(), settings.base_url.strip()
    if len(name) > MAX_NAME or not name.isprintable():
        raise ModelError(f"A model's name is one line of at most {MAX_NAME} characters.")
    provider = provider_named(config, settings.provider)
    if provider is None:
        if not url:
            known = ", ".join([*PROVIDERS, *config.providers])
            unused = _unused(config, [settings.provider], section)
            raise ModelError(
                f"{section}.provider is {settings.provider!r}, which gatehouse does not know."
                f"{suggestion(nearest_provider(config, settings.provider))} "
                f"Use one of {known}, or set {section}.base_url. {unused}".strip()
            )
        provider = "custom"
    elif url and _is_only_a_label(config, settings, provider, _checked(url, section)):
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
    endpoint = _endpoint(config, settings, section, provider, name)
    # A provider's default model and context only hold on its own host.
    home = _home(endpoint.url)
    known_as = PROVIDERS.get(home or "", _UNKNOWN)
    if provider == "anthropic" and home not in MAIN:  # Its stand-ins answer to its models' names.
        known_as = MAIN[provider]
    if home in ("anthropic", "openai"):
        name = name.removeprefix(f"{home}/")  # OpenRouter's spelling of the same model.
        name = name.replace(".", "-") if home == "anthropic" else name
    context_length = settings.context_length or known_as.context_length
    return Choice(provider, endpoint, name or known_as.model, context_length, settings.max_tokens)


def unused_keys(config: Config) -> list[str]:
    """For each server that gets no key while one in `.env` looks like its own, what to add."""
    found = []
    for key, settings in sections(config):
        section = key.rstrip(".0123456789")
        if provider_named(config, settings.provider) == "auto" and not settings.base_url:
            continue
        try:
            choice = choose(config, settings, section)
        except ModelError:
            continue  # Its own text names the fix.
        if choice and not choice.endpoint.key:
            labels = (urlsplit(choice.endpoint.url).hostname or "").split(".")
            found.append(_unused(config, [settings.provider, *labels[-2:-1]], section))
    return list(filter(None, found))


def _unused(config: Config, names: list[str], section: str) -> str:
    for name in names:
        variable = re.sub(r"\W", "_", name.strip().removeprefix("custom:")).upper() + "_API_KEY"
        if _value(config, variable):
            line = f"api_key: ${{{variable}}}"
            return f"{variable} is not used. To send it there, add `{line}` under {section}."
    return ""


def key_of(config: Config, provider: str) -> tuple[str, str]:
    """A provider's key from the environment, and the variable that holds it or should."""
    names = PROVIDERS.get(provider, _UNKNOWN).keys or ("",)
    name = next((name for name in names if _value(config, name)), names[0])
    return _value(config, name), name


def _value(config: Config, variable: str) -> str:
    return config.env.get(variable, "").strip() if variable else ""


def _moved(config: Config, provider: str) -> str:
    """Where a variable says that the provider is, and so where its key belongs."""
    return _value(config, PROVIDERS.get(provider, _UNKNOWN).url_variable).rstrip("/")


@lru_cache(maxsize=64)
def _home(url: str) -> str | None:
    """The provider whose host this is. Two that share a host differ in their paths."""
    parts = urlsplit(url)
    wanted = parts.hostname  # Parsed anew at each use.
    here = [(path, name) for host, path, name in _HOSTED if host == wanted]
    fits = [(parts.path.startswith(path), len(path), name) for path, name in here]
    return max(fits)[2] if fits else None


def _from_keys(config: Config, model: str, provider: str, key: str) -> str | None:
    if provider == "custom":
        return "openai" if _moved(config, "openai") else None
    if key:  # Only its own form says whose it is; another key's presence does not.
        return next((name for start, name in KEY_STARTS.items() if key.startswith(start)), None)
    ready = {
        name: each.makes
        for name, each in PROVIDERS.items()
        if not each.by_name_only
        and (key_of(config, name)[0] or (name in MAIN and _moved(config, name)))
    }
    # A further provider's key may be there for a skill, and must not draw the chats away.
    ready = {name: makes for name, makes in ready.items() if name in MAIN} or ready
    makers = [name for name, makes in ready.items() if makes and re.match(makes, model.lower())]
    return next(iter(makers or ready), None)


def _is_only_a_label(config: Config, settings: ModelSettings, provider: str, url: str) -> bool:
    """Whether one of Hermes's further names stands beside an address that has another's key."""
    is_main = settings.provider.strip().removeprefix("custom:").lower() in MAIN
    if is_main or provider in config.providers or not PROVIDERS.get(provider, _UNKNOWN).keys:
        return False
    owner, has_key = _owner(config, url), bool(key_of(config, provider)[0])
    if owner in (provider, "custom") or url == _moved(config, provider):
        return False
    return _home(url) in MAIN or not has_key


def _owner(config: Config, url: str) -> str:
    """The provider whose key belongs at `url`. A server that nobody claims is sent no key."""
    home = _home(url)
    if home and home in MAIN:
        return home
    claims = {name: _moved(config, name) for name in PROVIDERS}
    claims |= {name: each.base_url.rstrip("/") for name, each in config.providers.items()}
    return next((name for name, claim in claims.items() if claim == url), home or "custom")


def _endpoint(
    config: Config, settings: ModelSettings, section: str, provider: str, model: str
) -> Endpoint:
    known, named = PROVIDERS.get(provider, _UNKNOWN), config.providers.get(provider)
    url = (
        settings.base_url.strip() or (named and named.base_url.strip()) or _moved(config, provider)
    )
    if not url or url.rstrip("/") == known.url:
        own = settings.api_key.strip() or key_of(config, provider)[0]
        by_key = (each for start, each in known.urls_by_key.items() if own.startswith(start))
        url = next(by_key, known.url)
    if not url and known.url_variable:
        raise ModelError(f"{provider} needs an address. Set {known.url_variable} in .env.")
    url = _checked(url, section)
    parts, home = urlsplit(url), _home(url)

    key, key_setting = _key(config, settings, section, provider, url)
    # Some further providers have free models, for whoever writes the address out.
    is_written = settings.base_url.strip() or named
    if home and not key and (home in MAIN or not is_written):
        logins = [name for name in known.logins if _value(config, name)]
        unused = "".join(f" {name} is a login, and is not used." for name in logins)
        raise ModelError(f"{parts.hostname} needs a key. Set {key_setting}.{unused}")
    if home and key and parts.scheme != "https":
        raise ModelError(f"The base_url for {parts.hostname} must begin with https://.")
    sent = {key_setting: key}
    variables = PROVIDERS.get(home or provider, _UNKNOWN).headers
    sent |= {f"{name} in .env": _value(config, name) for name in variables.values()}
    for setting, value in sent.items():
        if not re.fullmatch(r"[ -~]*", value):
            raise ModelError(f"{setting} holds a character that no key has. Paste it again.")
    headers = [(header, _value(config, name)) for header, name in variables.items()]

    url = re.sub(r"(/chat/completions|(?<=/v1)/messages|(?<=/v1)/responses)$", "", url)
    # A further provider's address, written without its name, is an ordinary compatible server.
    is_guessed = settings.base_url.strip() and provider_named(config, settings.provider) != provider
    speaker = "" if is_guessed and provider not in MAIN else provider
    api = settings.api_mode or _api(speaker, url, model)
    if api == "anthropic_messages":
        url = url.removesuffix("/v1") + "/v1"
    elif known.url.endswith("/v1beta/openai") and url.endswith("/v1beta"):
        url += "/openai"  # Hermes names Gemini's own API, beside which the compatible one lies.
    elif not parts.path and url != known.url:
        url += "/v1"
    return Endpoint(api, url, key, key_setting, section, tuple(each for each in headers if each[1]))


def _key(
    config: Config, settings: ModelSettings, section: str, provider: str, url: str
) -> tuple[str, str]:
    """The key that may go to `url`, and where it is set."""
    named, home = config.providers.get(provider), _home(url)
    if key := settings.api_key.strip():
        return key, f"{section}.api_key in config.yaml"
    if named and named.api_key:
        return named.api_key.strip(), f"providers.{provider}.api_key in config.yaml"
    if named and named.key_env:
        return _value(config, named.key_env), f"{named.key_env} in .env"
    if not PROVIDERS.get(provider, _UNKNOWN).keys:
        provider = home or provider
    elif home and home != provider and url != _moved(config, provider):
        # The main names also stand for their APIs, which the further providers speak.
        if provider not in MAIN or home in MAIN:
            line = f"api_key: ${{{key_of(config, provider)[1]}}}"
            raise ModelError(
                f"{section}.provider is {provider}, but the base_url is {home}'s, which must not "
                f"get that key. Remove one of the two, or add `{line}` if the key is good there."
            )
        provider = home if key_of(config, home)[0] else provider
    key, variable = key_of(config, provider)
    return key, f"{variable} in .env" if variable else f"{section}.api_key in config.yaml"


def _api(provider: str, url: str, model: str) -> Api:
    home = _home(url)
    # What stands in for OpenAI elsewhere seldom has the Responses API.
    speaker = home if home in MAIN else "" if provider == "openai" else provider
    for pattern, api in PROVIDERS.get(speaker or "", _UNKNOWN).apis.items():
        if re.match(pattern, model.lower()):
            return api
    return "anthropic_messages" if re.search(ANTHROPIC_URL, url) else "chat_completions"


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
