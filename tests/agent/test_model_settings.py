"""Which server a setting means, and where each key may go. Nothing here connects."""

import pytest

from agent.models.base import ModelError
from agent.models.catalog import Models
from core.config.models import AuxiliarySettings, ModelSettings, ProviderSettings
from core.config.schema import Config

KEYS = {"OPENROUTER_API_KEY": "or", "ANTHROPIC_API_KEY": "an", "OPENAI_API_KEY": "oa"}
OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com/v1"
OPENROUTER, LOCAL = "https://openrouter.ai/api/v1", "http://box.test:9/v1"
DEEPSEEK, MORE = "https://api.deepseek.com/v1", KEYS | {"DEEPSEEK_API_KEY": "ds"}
ZEN = "https://opencode.ai/zen/v1"
PROVIDERS = {"mine": ProviderSettings(base_url="http://mine.test/v1", key_env="MINE")}


def config(env=KEYS, **model):
    return Config(model=ModelSettings(**model), env=env, providers=PROVIDERS)


def where(model):
    endpoint = model.connection.endpoint
    return endpoint.url, endpoint.key, model.name


def test_nothing_configured_is_no_model():
    empty = config({"OPENAI_API_KEY": " ", "HF_TOKEN": "hf", "GITHUB_TOKEN": "gh"})
    assert Models().main(empty) is None and Models().side(empty, "approval") is None


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (config({"OPENAI_API_KEY": "oa"}), (OPENAI, "oa", "gpt-6.2-sol")),
        (config({"ANTHROPIC_API_KEY": "an\n"}), (ANTHROPIC, "an", "claude-sonnet-5-6")),
        (config(), (OPENROUTER, "or", "anthropic/claude-sonnet-5.5")),
        (config(api_key="sk-ant-1", default="m"), (ANTHROPIC, "sk-ant-1", "m")),
        (config(default="gpt-5.5"), (OPENAI, "oa", "gpt-5.5")),
        (config(default="claude-x"), (ANTHROPIC, "an", "claude-x")),
        (
            config(default="anthropic/claude-4.6", provider="Anthropic"),
            (ANTHROPIC, "an", "claude-4-6"),
        ),
        (config(base_url=OPENAI + "/", default="m"), (OPENAI, "oa", "m")),
        (config(base_url=LOCAL), (LOCAL, "", "default")),
        (config(base_url=LOCAL + "/chat/completions", provider="vllm"), (LOCAL, "", "default")),
        (
            config(base_url="https://api.openai.com.test"),
            ("https://api.openai.com.test/v1", "", "default"),
        ),
        (config(base_url=LOCAL, api_key="k", default="m"), (LOCAL, "k", "m")),
        (config(base_url=LOCAL, provider="openai"), (LOCAL, "oa", "default")),
        (config({"OPENAI_BASE_URL": LOCAL, "OPENAI_API_KEY": "oa"}), (LOCAL, "oa", "default")),
        (config(MORE, provider="deepseek", base_url=LOCAL), (LOCAL, "ds", "default")),
        (config(MORE, base_url=DEEPSEEK), (DEEPSEEK, "ds", "default")),
        (config(MORE, base_url=LOCAL, default="deepseek-v4"), (LOCAL, "", "deepseek-v4")),
        (config(MORE, default="deepseek-v4"), (OPENROUTER, "or", "deepseek-v4")),
        (
            config({"OPENAI_BASE_URL": LOCAL, "GOOGLE_API_KEY": "maps"}, default="gemini-3"),
            (LOCAL, "", "gemini-3"),
        ),
        (
            config({"DASHSCOPE_API_KEY": "al", "DEEPSEEK_API_KEY": "ds"}, default="deepseek-v4"),
            (DEEPSEEK, "ds", "deepseek-v4"),
        ),
        (
            config(MORE, provider="deepseek", base_url=OPENROUTER, default="m"),
            (OPENROUTER, "or", "m"),
        ),
        (
            config(KEYS | {"OPENAI_BASE_URL": LOCAL}, provider="deepseek", base_url=LOCAL),
            (LOCAL, "oa", "default"),
        ),
        (
            config(MORE | {"OPENAI_BASE_URL": LOCAL}, provider="deepseek", base_url=LOCAL),
            (LOCAL, "ds", "default"),
        ),
        (config(base_url=ZEN), (ZEN, "", "default")),
        (config(KEYS, provider="openrouter", base_url=DEEPSEEK), (DEEPSEEK, "or", "default")),
        (config(MORE, provider="openrouter", base_url=DEEPSEEK), (DEEPSEEK, "ds", "default")),
        (
            config(KEYS, provider="claude", base_url=OPENROUTER, default="m"),
            (OPENROUTER, "or", "m"),
        ),
        (
            config(KEYS, provider="anthropic", base_url="https://api.deepseek.com/anthropic"),
            ("https://api.deepseek.com/anthropic/v1", "an", "claude-sonnet-5-6"),
        ),
        (config(MORE), (OPENROUTER, "or", "anthropic/claude-sonnet-5.5")),
        (config({"DEEPSEEK_API_KEY": "ds"}), (DEEPSEEK, "ds", "default")),
        (config(MORE, provider="openai", base_url=DEEPSEEK), (DEEPSEEK, "ds", "default")),
        (config(provider="openai", base_url=DEEPSEEK), (DEEPSEEK, "oa", "default")),
        (
            config({"KIMI_API_KEY": "sk-kimi-1"}, provider="kimi"),
            ("https://api.kimi.com/coding/v1", "sk-kimi-1", "default"),
        ),
        (config(provider="ollama", default="q:8b"), ("http://127.0.0.1:11434/v1", "", "q:8b")),
        (
            config(KEYS | {"MINE": "mi"}, provider="custom:mine"),
            ("http://mine.test/v1", "mi", "default"),
        ),
    ],
)
def test_a_key_goes_only_where_it_belongs(settings, expected):
    assert where(Models().main(settings)) == expected


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (config({}, default="gpt-5.5"), "OPENAI_API_KEY"),
        (config(api_key="hunter2"), "model.provider"),
        (config({}, provider="anthropic"), "Set ANTHROPIC_API_KEY"),
        (config(provider="custom"), "model.base_url"),
        (config(provider="opnai"), "Use one of openrouter"),
        (config(provider="anthropic", base_url=OPENROUTER), "must not get that key"),
        (config(MORE, provider="deepseek", base_url=ZEN), "must not get that key"),
        (
            config({"KIMI_API_KEY": "k"}, provider="kimi", base_url="https://api.moonshot.cn/v1"),
            "add `api_key: .{KIMI_API_KEY}`",
        ),
        (config(provider="deepseek"), "Set DEEPSEEK_API_KEY"),
        (config({"ANTHROPIC_TOKEN": "hunter2"}, provider="claude"), "ANTHROPIC_TOKEN is a login"),
        (config(provider="azure"), "Set AZURE_FOUNDRY_BASE_URL"),
        (config({"GROQ_API_KEY": "hunter2"}, provider="groq"), "GROQ_API_KEY is not used"),
        (config(KEYS | {"ANTHROPIC_WORKSPACE_ID": "a\nb"}, provider="claude"), "WORKSPACE_ID"),
        (config(base_url="http://api.openai.com/v1"), "https://"),
        (config(base_url="localhost:8080"), "must look like"),
        (config(base_url="http://[bad"), "must look like"),
        (config(base_url="http://box.test:port"), "must look like"),
        (config(base_url="http://me:hunter2@box.test"), "no password"),
        (config(base_url=LOCAL, api_key="hunter2\u200b"), "Paste it again"),
        (config(default="x" * 201), "at most 200"),
    ],
)
def test_a_bad_setting_names_its_fix_and_no_secret(settings, words):
    with pytest.raises(ModelError, match=words) as caught:
        Models().main(settings)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("qwen3:8b", (LOCAL, "k", "qwen3:8b")),
        ("solar:10.7b", (LOCAL, "k", "solar:10.7b")),
        ("gpt-5.5", (LOCAL, "k", "gpt-5.5")),
        ("custom:other", (LOCAL, "k", "other")),
        ("anthropic:claude-x", (ANTHROPIC, "an", "claude-x")),
        ("openrouter:a/b:free", (OPENROUTER, "or", "a/b:free")),
        ("openai:", (OPENAI, "oa", "gpt-6.2-sol")),
    ],
)
def test_an_override_changes_server_only_when_it_names_one(name, expected):
    assert where(Models().main(config(base_url=LOCAL, api_key="k"), name)) == expected


def test_side_and_fallback_models_inherit_only_the_main_server():
    settings = Config(
        model=ModelSettings(base_url=LOCAL, api_key="k", default="big"),
        auxiliary=AuxiliarySettings(approval=ModelSettings(default="small")),
        fallback_providers=(
            ModelSettings(provider="nonsense"),
            ModelSettings(base_url="http://spare.test/v1", default="spare"),
        ),
        env=KEYS,
    )
    models = Models()
    assert models.side(settings, "vision") is models.main(settings)
    assert where(models.side(settings, "approval")) == (LOCAL, "k", "small")
    assert models.side(settings, "approval").connection is models.main(settings).connection
    assert [where(each) for each in models.fallbacks(settings)] == [
        ("http://spare.test/v1", "", "spare")
    ]
    assert models.fallbacks(config()) == []


@pytest.mark.parametrize(
    ("settings", "api"),
    [
        ({"provider": "minimax"}, "anthropic_messages"),
        ({"provider": "minimax", "base_url": "https://api.minimax.io/v1"}, "chat_completions"),
        ({"provider": "opencode-zen", "default": "gpt-6"}, "codex_responses"),
        ({"provider": "opencode-go", "default": "qwen3"}, "anthropic_messages"),
        ({"base_url": ZEN, "default": "qwen3"}, "chat_completions"),
        ({"provider": "zen", "base_url": ZEN, "default": "qwen3"}, "anthropic_messages"),
        ({"provider": "opencode-go", "default": "glm-5"}, "chat_completions"),
        ({"provider": "openai", "base_url": LOCAL}, "chat_completions"),
        ({"provider": "anthropic", "base_url": LOCAL}, "anthropic_messages"),
    ],
)
def test_the_api_follows_the_address_and_the_model(settings, api):
    assert Models().main(config(api_key="k", **settings)).connection.endpoint.api == api
