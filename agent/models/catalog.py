"""The models that the current settings name. Connections are shared and outlive a reload."""

import asyncio
from contextlib import suppress
from pathlib import PurePath
from typing import Literal

import structlog
from msgspec.structs import replace

from agent.models.base import Entry, Model, ModelError
from agent.models.client import Client
from agent.models.connection import Connection, network_settings
from agent.models.endpoints import Choice, Endpoint, choose, key_of, provider_named, unused_keys
from agent.models.faults import Refusal
from agent.models.providers import MAIN, PROVIDERS
from core.checks import Check
from core.config.models import ModelSettings
from core.config.schema import Config
from core.descriptor_share import DescriptorShare

log = structlog.get_logger()

NO_MODEL = (
    "No model is set up yet. Put OPENROUTER_API_KEY, ANTHROPIC_API_KEY or OPENAI_API_KEY in the "
    ".env file of your gatehouse home (~/.gatehouse), or set model.base_url in its config.yaml "
    "for a local server, such as http://127.0.0.1:11434/v1. Until then, !command runs a shell "
    "command through the gate."
)
CHECK_SECONDS = 60
QUESTION = Entry("user", "Answer with the one word: ready")
MAX_AUDIO_BYTES = 25_000_000
MAX_CLIENTS = 256  # /model can name any number of models.


class Models:
    """Every method raises `ModelError`, naming the fix, for a setting that cannot work."""

    def __init__(self) -> None:
        self._connections: dict[tuple[Endpoint, tuple[str, ...]], Connection] = {}
        self._clients: dict[tuple[Choice, Connection], Client] = {}
        self._room = DescriptorShare(4)  # A request takes one, so they get a quarter.

    def main(self, config: Config, name: str = "") -> Model | None:
        """`name` overrides the configured model, as `model` or `provider:model`."""
        choice = _main(config, name.strip())
        return self._client(config, choice) if choice else None

    def side(self, config: Config, job: Literal["approval", "vision"]) -> Model | None:
        settings = getattr(config.auxiliary, job) or ModelSettings()
        choice = _beside_main(config, settings, f"auxiliary.{job}")
        return self._client(config, choice) if choice else None

    def fallbacks(self, config: Config) -> list[Model]:
        """A broken entry is skipped, so that it cannot take the others down. `check` reports it."""
        found: list[Model] = []
        for settings in config.fallback_providers:
            try:
                if choice := _beside_main(config, settings, "fallback_providers"):
                    found.append(self._client(config, choice))
            except ModelError as error:
                log.warning("skipped a fallback model", problem=str(error))
        return found

    def chain(self, config: Config) -> list[Client]:
        """The main model, and then its usable fallbacks. Empty if there is no main model."""
        if (main := _main(config)) is None:
            return []
        choices: list[Choice | None] = [main]
        for settings in config.fallback_providers:
            with suppress(ModelError):  # `check` reports it.
                choices.append(_beside_main(config, settings, "fallback_providers"))
        return [self._client(config, choice) for choice in choices if choice]

    async def names(self, config: Config) -> list[str]:
        choice = _main(config)
        if choice is None:
            return []
        try:
            return sorted(await self._connection(config, choice).names())
        except Refusal as refusal:
            raise refusal.explain(choice.endpoint) from None

    async def transcribe(
        self, config: Config, name: str, media_type: str, content: bytes
    ) -> str | None:
        settings, section = config.auxiliary.transcription, "auxiliary.transcription"
        if settings is None:
            return None
        if len(content) > MAX_AUDIO_BYTES:
            raise ModelError(f"Audio over {MAX_AUDIO_BYTES // 10**6} MB cannot be transcribed.")
        choice = _beside_main(config, settings, section)
        if choice is None or choice.endpoint.api == "anthropic_messages":
            raise ModelError(
                f"Transcription needs an OpenAI-compatible server. Set {section}.provider to "
                f"openai, or set {section}.base_url."
            )
        official = choice.endpoint.host == "api.openai.com"
        model = settings.default or ("gpt-transcribe" if official else "whisper-1")
        # Servers go by the extension, and do not know the ones that voice notes come with.
        suffix = PurePath(name).suffix.lower()
        suffix = ".ogg" if suffix in (".oga", ".opus") or not suffix[1:].isalnum() else suffix
        media_type = media_type if media_type.isascii() and media_type.isprintable() else ""
        file = (f"audio{suffix}", content, media_type or "application/octet-stream")
        try:
            return await self._connection(config, choice).transcribe(model, file)
        except Refusal as refusal:
            raise refusal.explain(choice.endpoint) from None

    async def preload(self, config: Config) -> None:
        """Get the main model's SDK ready. A bad setting is left for the first turn to report."""
        try:
            if choice := _main(config):
                await self._connection(config, choice).open()
        except ModelError as error:
            log.warning("the model is not usable", problem=str(error))

    async def check(self, config: Config) -> Check:
        """Make one small call to the main model, and look over the other models' settings."""
        try:
            choice = _main(config)
            if choice is None:
                return Check("model", "warning", "no model is set up", NO_MODEL)
            self.side(config, "approval")
            self.side(config, "vision")
            for settings in config.fallback_providers:
                _beside_main(config, settings, "fallback_providers")
            client = self._client(config, choice)
            async with asyncio.timeout(CHECK_SECONDS):
                await client.complete("", [QUESTION])
        except ModelError as error:
            problem, _, fix = str(error).partition(". ")
            return Check("model", "failure", problem, " ".join([*unused_keys(config), fix]))
        except TimeoutError:
            fix = "If the server is still loading the model, try again."
            return Check("model", "failure", f"no answer in {CHECK_SECONDS} s", fix)
        detail = f"{client.name} answered from {choice.endpoint.host}"
        if unused := unused_keys(config):
            return Check("model", "warning", f"{detail}, but a key is unused", " ".join(unused))
        ollama = choice.provider == "ollama" or choice.endpoint.host.endswith(":11434")
        if ollama and not config.model.context_length:
            return Check(
                "model",
                "warning",
                f"{detail}, but Ollama silently drops what exceeds its context, often 4096 tokens",
                "Start Ollama with OLLAMA_CONTEXT_LENGTH=32768, and match model.context_length.",
            )
        return Check("model", "ok", detail)

    async def close(self) -> None:
        for connection in list(self._connections.values()):
            await connection.close()

    def _connection(self, config: Config, choice: Choice) -> Connection:
        key = (choice.endpoint, network_settings(config.env))
        if key not in self._connections:
            self._connections[key] = Connection(*key, self._room)
        return self._connections[key]

    def _client(self, config: Config, choice: Choice) -> Client:
        key = (choice, self._connection(config, choice))
        if key not in self._clients:
            if len(self._clients) >= MAX_CLIENTS:
                self._clients.clear()
            self._clients[key] = Client(*key)
        return self._clients[key]


def _main(config: Config, name: str = "") -> Choice | None:
    if not name:
        return choose(config, config.model, "model")
    prefix, colon, rest = name.partition(":")
    # Ollama's names have colons too, such as qwen3:8b.
    provider = provider_named(config, prefix) if colon else None
    try:
        current = _main(config)
    except ModelError:
        current = None  # Naming a provider is a way around a broken main model.
    if current and current.provider == provider:
        return _beside_main(config, ModelSettings(default=rest), "model")
    # And some begin as a provider's do, such as solar:10.7b.
    lesser = provider in PROVIDERS.keys() - MAIN.keys() - config.providers.keys()
    if provider is None or (lesser and provider != prefix and not key_of(config, provider)[0]):
        return _beside_main(config, ModelSettings(default=name), "model")
    return choose(config, ModelSettings(provider=provider, default=rest), "model")


def _beside_main(config: Config, settings: ModelSettings, section: str) -> Choice | None:
    """Settings that name no server mean the main model's."""
    if settings.base_url or provider_named(config, settings.provider) != "auto":
        return choose(config, settings, section)
    main = config.model
    same = settings.default in ("", main.default)
    # The name must not pick another provider just because its key happens to be set.
    current = None if main.base_url else _main(config)
    merged = replace(
        main,
        provider=current.provider if current else main.provider,
        default=settings.default or main.default,
        api_key=settings.api_key or main.api_key,
        api_mode=settings.api_mode or main.api_mode,
        context_length=settings.context_length or (main.context_length if same else None),
        max_tokens=settings.max_tokens or main.max_tokens,
    )
    return choose(config, merged, "model")
