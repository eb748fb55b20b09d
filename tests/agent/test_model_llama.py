"""A real llama-server, whose chat template refuses roles out of turn."""

import asyncio
from pathlib import Path

import aiohttp
import pytest
from aiohttp.test_utils import unused_port

from agent.models.base import ContextOverflow, Entry, ToolSpec
from core.config.models import ModelSettings
from core.config.schema import Config
from tests.agent.test_model_streams import HELLO, TOOLS, models  # noqa: F401
from tests.agent.test_model_vendors import BY_ID, BY_URL, OUT_OF_ORDER, USER
from tests.support import ROOT, program, until

# ruff: noqa: F811

pytestmark = pytest.mark.slow


@pytest.fixture
async def url(tmp_path):
    server, port = Path(program("llama-server")).resolve(), unused_port()
    command = [server, "--model", server.parents[1] / "tiny.gguf", "--port", str(port), "--jinja"]
    command += ["--chat-template-file", ROOT / "tests/standins/strict_template.jinja"]
    command += ["--host", "127.0.0.1", "--ctx-size", "4096", "--parallel", "1", "--threads", "1"]
    log = tmp_path / "log"
    with log.open("w") as file:
        process = await asyncio.create_subprocess_exec(
            *command, env={"HOME": str(tmp_path)}, stdout=file, stderr=file
        )
    try:
        await until(lambda: "is listening" in log.read_text())
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        await process.wait()


@pytest.fixture
def llama(url, models):
    return models.main(Config(model=ModelSettings(base_url=url, max_tokens=8)))


async def test_the_server_refuses_roles_out_of_turn(url):
    body = {"messages": [USER, USER]}
    async with aiohttp.request("POST", f"{url}/chat/completions", json=body) as response:
        assert not response.ok and "Roles must alternate" in await response.text()


async def test_every_history_is_answered(llama):
    for case, history in OUT_OF_ORDER.items():
        assert (await llama.complete("rules", history, TOOLS)).entry.text == "k", case


async def test_a_request_after_an_unanswered_one_comes_from_the_cache(llama):
    history = [Entry("user", "word " * 100)]
    first = await llama.complete("rules", history, TOOLS)
    second = await llama.complete("rules", [*history, *HELLO], TOOLS, may_call=False)
    assert second.cached_tokens >= first.input_tokens


async def test_a_flattened_schema_is_accepted(llama):
    tools = [ToolSpec("t", "A tool.", {"oneOf": [BY_ID, BY_URL]})]
    assert (await llama.complete("", HELLO, tools)).entry.text == "k"


async def test_an_overflow_is_told_apart(llama):
    with pytest.raises(ContextOverflow):
        await llama.complete("", [Entry("user", "x" * 5000)])
