"""The providers that can be named, under the names and variables that Hermes Agent gives them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from core.config.models import Api

LOCAL_CONTEXT = 32_768  # Assumed of a server that we know nothing about.


@dataclass(frozen=True)
class Provider:
    url: str
    keys: tuple[str, ...] = ()  # The variables that may hold its key. The first that is set wins.
    url_variable: str = ""
    aliases: tuple[str, ...] = ()
    model: str = ""  # Without one, the server's first model is used.
    makes: str = ""  # How the names of its own models begin, as a pattern.
    context_length: int = 128_000  # On its own host.
    apis: Mapping[str, Api] = field(default_factory=dict)  # By a pattern for the model's name.
    headers: Mapping[str, str] = field(default_factory=dict)  # Each with its variable.
    urls_by_key: Mapping[str, str] = field(default_factory=dict)  # By how the key begins.
    logins: tuple[str, ...] = ()  # Variables with a subscription's token, which is no API key.
    by_name_only: bool = False  # Its key has other uses, so being set does not choose it.


def _usual(url: str, prefix: str, aliases: str = "", *more_keys: str) -> Provider:
    keys = (f"{prefix}_API_KEY", *more_keys)
    return Provider(url, keys, f"{prefix}_BASE_URL", tuple(aliases.split()))


#: Those that `gatehouse setup` lists first, by number.
MAIN = {
    "openrouter": replace(
        _usual("https://openrouter.ai/api/v1", "OPENROUTER", "or"),
        model="anthropic/claude-sonnet-5.5",
        makes=r".+/",
    ),
    "anthropic": replace(
        _usual("https://api.anthropic.com", "ANTHROPIC", "claude claude-code claude-oauth"),
        model="claude-sonnet-5-6",
        makes=r"(anthropic/)?claude",
        context_length=200_000,
        apis={"": "anthropic_messages"},
        headers={"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
        logins=("ANTHROPIC_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    ),
    "openai": replace(
        _usual("https://api.openai.com/v1", "OPENAI", "openai-api"),
        model="gpt-6.2-sol",
        makes=r"(openai/)?(gpt|o\d)",
        # Its current models will not both reason and call tools through chat completions.
        apis={"": "codex_responses"},
    ),
    "ollama": Provider("http://127.0.0.1:11434/v1"),
    "llamacpp": Provider("http://127.0.0.1:8080/v1", aliases=("llama.cpp", "llama-cpp")),
}
#: With several keys and no other hint, the first provider that has one is used.
PROVIDERS = MAIN | {
    "alibaba": _usual(
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1",
        "DASHSCOPE",
        "dashscope alibaba-cloud qwen-dashscope",
    ),
    "alibaba-coding-plan": _usual(
        "https://coding-intl.dashscope.aliyuncs.com/v1",
        "ALIBABA_CODING_PLAN",
        "alibaba-coding dashscope-coding",
        "DASHSCOPE_API_KEY",
    ),
    "arcee": replace(
        _usual("https://api.arcee.ai/api/v1", "ARCEE", "arcee-ai arceeai"),
        keys=("ARCEEAI_API_KEY",),
    ),
    "azure-foundry": _usual("", "AZURE_FOUNDRY", "azure azure-ai azure-ai-foundry"),
    "copilot": Provider(
        "https://api.githubcopilot.com",
        ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"),
        "COPILOT_API_BASE_URL",
        ("github", "github-copilot", "github-model", "github-models"),
        by_name_only=True,
    ),
    "deepinfra": _usual(
        "https://api.deepinfra.com/v1/openai", "DEEPINFRA", "deep-infra deepinfra-ai"
    ),
    "deepseek": replace(
        _usual("https://api.deepseek.com/v1", "DEEPSEEK", "deepseek-chat"), makes="deepseek-"
    ),
    "fireworks": _usual("https://api.fireworks.ai/inference/v1", "FIREWORKS", "fireworks-ai fw"),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GEMINI_BASE_URL",
        ("google", "google-gemini", "google-ai-studio"),
        makes="gemini-",
    ),
    "gmi": _usual("https://api.gmi-serving.com/v1", "GMI", "gmi-cloud gmicloud"),
    "huggingface": Provider(
        "https://router.huggingface.co/v1",
        ("HF_TOKEN",),
        "HF_BASE_URL",
        ("hf", "hugging-face", "huggingface-hub"),
        by_name_only=True,
    ),
    "kilocode": _usual(
        "https://api.kilo.ai/api/gateway", "KILOCODE", "kilo kilo-code kilo-gateway"
    ),
    "kimi-coding": replace(
        _usual(
            "https://api.moonshot.ai/v1",
            "KIMI",
            "kimi kimi-for-coding moonshot",
            "KIMI_CODING_API_KEY",
        ),
        makes="kimi-",
        urls_by_key={"sk-kimi-": "https://api.kimi.com/coding"},
    ),
    "kimi-coding-cn": _usual("https://api.moonshot.cn/v1", "KIMI_CN", "kimi-cn moonshot-cn"),
    "lmstudio": replace(_usual("http://127.0.0.1:1234/v1", "LM", "lm-studio"), by_name_only=True),
    "minimax": replace(
        _usual("https://api.minimax.io/anthropic", "MINIMAX", "mini-max"), makes="minimax-"
    ),
    "minimax-cn": _usual("https://api.minimaxi.com/anthropic", "MINIMAX_CN", "minimax-china"),
    "nous": _usual("https://inference-api.nousresearch.com/v1", "NOUS"),
    "novita": _usual("https://api.novita.ai/openai/v1", "NOVITA", "novita-ai novitaai"),
    "nvidia": _usual("https://integrate.api.nvidia.com/v1", "NVIDIA", "nvidia-nim"),
    "ollama-cloud": _usual("https://ollama.com/v1", "OLLAMA"),
    "opencode-go": replace(
        _usual("https://opencode.ai/zen/go/v1", "OPENCODE_GO", "go opencode-go-sub"),
        apis={"minimax-|qwen": "anthropic_messages"},
    ),
    "opencode-zen": replace(
        _usual("https://opencode.ai/zen/v1", "OPENCODE_ZEN", "opencode zen"),
        apis={"claude-|qwen": "anthropic_messages", "gpt-": "codex_responses"},
    ),
    "stepfun": _usual("https://api.stepfun.ai/step_plan/v1", "STEPFUN", "step stepfun-coding-plan"),
    "tencent-tokenhub": _usual(
        "https://tokenhub.tencentmaas.com/v1",
        "TOKENHUB",
        "tencent tencent-cloud tencentmaas tokenhub",
    ),
    "upstage": _usual("https://api.upstage.ai/v1", "UPSTAGE", "solar"),
    "xai": replace(_usual("https://api.x.ai/v1", "XAI", "grok x-ai x.ai"), makes="grok-"),
    "xiaomi": _usual("https://api.xiaomimimo.com/v1", "XIAOMI", "mimo xiaomi-mimo"),
    "zai": replace(
        _usual(
            "https://api.z.ai/api/paas/v4",
            "GLM",
            "glm z-ai z.ai zhipu",
            "ZAI_API_KEY",
            "Z_AI_API_KEY",
        ),
        makes="glm-",
    ),
}
#: How an address shows that it speaks Anthropic's API.
ANTHROPIC_URL = r"(/anthropic(/v1)?|//api\.kimi\.com/coding)$"
KEY_STARTS = {"sk-or-": "openrouter", "sk-ant-": "anthropic", "sk-proj-": "openai"}
