"""Each provider that Hermes names, read from a real Hermes, and the keys that go to it."""

import json
import subprocess

import pytest

from agent.models.base import ModelError
from agent.models.endpoints import choose
from agent.models.providers import PROVIDERS
from core.config.models import ModelSettings
from core.config.schema import Config
from core.config.secrets import is_gateway_secret
from core.config.source import load
from tests.agent.test_model_streams import HELLO, models, server  # noqa: F401
from tests.gatehouse.test_import import bring
from tests.standins.model import Step
from tests.support import clean_env, program

# ruff: noqa: F811

REGISTRY = """
import json
from hermes_cli.auth import PROVIDER_REGISTRY
from providers import list_providers
aliases = {each.name: each.aliases for each in list_providers()}
print(json.dumps([
    (name, each.inference_base_url, each.api_key_env_vars, each.base_url_env_var)
    for each in PROVIDER_REGISTRY.values() if each.auth_type == "api_key"
    for name in (each.id, *aliases.get(each.id, ()))
]))
"""
SUBSCRIPTIONS = ("ANTHROPIC_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")  # Logins, which are not API keys.
ELSEWHERE = "https://elsewhere.test/v1"


def endpoint(env, **settings):
    return choose(Config(env=env), ModelSettings(**settings), "model").endpoint


@pytest.mark.slow
def test_each_key_that_hermes_knows_goes_to_its_provider_and_no_other(tmp_path, home):
    command = [program("hermes-python"), "-I", "-c", REGISTRY]
    registry = json.loads(subprocess.check_output(command, env=clean_env(home), cwd=tmp_path))
    every = {
        variable: variable.lower() for _, _, variables, _ in registry for variable in variables
    }
    assert len(every) > 30
    assert endpoint(every, base_url=ELSEWHERE).key == ""
    for name, url, variables, mover in registry:
        for variable in set(variables) - set(SUBSCRIPTIONS):
            env = {key: every[key] for key in every.keys() - variables} | {variable: "own"}
            if url:
                found = endpoint(env, provider=name)
                assert found.key == "own" and found.url.startswith(url), name
                assert endpoint(env, provider=name, base_url=url) == found, name
            assert endpoint(env, provider=name, base_url=ELSEWHERE).key == "own", name
            if mover:
                found = endpoint(env | {mover: ELSEWHERE}, provider=name)
                assert (found.url, found.key) == (ELSEWHERE, "own"), name


def test_no_command_can_be_handed_a_providers_key():
    names = {name for each in PROVIDERS.values() for name in each.keys}
    shared = {name for name in names if not is_gateway_secret(name, Config())}
    assert shared == {"GH_TOKEN", "GITHUB_TOKEN", "HF_TOKEN"}  # Other tools need these.


def imported(tmp_path, home, provider, url):
    files = {
        "config.yaml": f"model: {{provider: {provider}, base_url: '{url}', default: m}}",
        ".env": f"{provider.upper()}_API_KEY=the-own-key\nOPENAI_API_KEY=another-key\n",
    }
    return bring(tmp_path / ".hermes", home, files).review, load(home, {})


async def test_an_imported_providers_key_is_sent(tmp_path, home, server, models):
    review, config = imported(tmp_path, home, "deepseek", server.url)
    assert "API_KEY" not in str(review) and (await models.check(config)).state == "ok"
    assert server.headers[0]["Authorization"] == "Bearer the-own-key"


async def test_a_key_that_is_not_sent_is_named_with_the_line_to_add(tmp_path, home, server, models):
    review, config = imported(tmp_path, home, "groq", server.url)
    line = "api_key: ${GROQ_API_KEY}"
    assert line in str(review)
    server.script(401)
    for state in ("failure", "warning"):
        check = await models.check(config)
        assert check.state == state and line in check.fix
    assert "Authorization" not in server.headers[0]
    home.config.write_text(f"model:\n  provider: groq\n  base_url: {server.url}\n  {line}\n")
    assert (await models.check(load(home, {}))).state == "ok"
    assert server.headers[-1]["Authorization"] == "Bearer the-own-key"


async def test_the_workspace_goes_with_anthropics_key_only(server, models):
    env = {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_WORKSPACE_ID": "wrkspc_1"}
    for provider in ("anthropic", "custom"):
        settings = ModelSettings(
            default="m", provider=provider, base_url=server.url, api_mode="anthropic_messages"
        )
        model = models.main(Config(model=settings, env=env))
        await model.complete("", HELLO)
    assert [each.get("anthropic-workspace-id") for each in server.headers] == ["wrkspc_1", None]
    server.script(Step(status=400, error="anthropic-workspace-id is required"))
    with pytest.raises(ModelError, match="Set ANTHROPIC_WORKSPACE_ID"):
        await model.complete("", HELLO)
