import json
import os
import sys

import pytest

from agent.mcp import servers
from tests.standins import mcp_server
from tests.support import program, serve, until
from tests.tool_support import begin, call, drop_prefixes, put

ALLOWED = {"allow": ["*"]}


class Calls:
    def __init__(self, path):
        self.path = path

    @property
    def made(self):
        return self.path.read_text().split() if self.path.exists() else []


@pytest.fixture
def calls(tmp_path):
    return Calls(tmp_path / "calls")


@pytest.fixture
def serving(world, calls):
    def configure(**more):
        world.configure(mcp_servers={"demo": mcp_server.settings(calls.path, **more)})

    return configure


async def offered(world):
    drop_prefixes(world)
    count = len(world.model.requests)
    await world.chat.say(world.owner, "hello")
    await until(lambda: len(world.model.requests) > count)
    names = [tool["function"]["name"] for tool in world.model.requests[-1]["tools"]]
    return [name.removeprefix("mcp_demo_") for name in names if name.startswith("mcp_")]


def is_running(pid):
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return True


async def test_a_call_asks_with_its_arguments_whatever_the_server_claims(world, serving, calls):
    serving()
    result = await begin(world, "mcp_demo_echo", text="first \u202e words")
    card = await world.card(world.owner, "mcp:demo:echo")
    assert '"text": "first' in card.text and "\u202e" not in card.text
    await world.chat.press(world.owner, card, "deny")
    assert "DENIED" in await result() and calls.made == []

    result = await begin(world, "mcp_demo_echo", text="second")
    await world.chat.press(world.owner, await world.card(world.owner, "second"), "once")
    assert await result() == "second" and calls.made == ["echo"]


async def test_a_users_call_goes_to_an_owner(world, serving, calls):
    serving()
    result = await begin(world, "mcp_demo_echo", user=world.user, text="from a user")
    card = await world.card(world.owner, "from a user")
    assert not any(message.buttons for message in world.chat.history(world.user))
    await world.chat.press(world.owner, card, "once")
    assert await result() == "from a user"


@pytest.mark.parametrize("choice", ["session", "always"])
async def test_a_grant_covers_one_tool(world, serving, choice):
    serving()
    result = await begin(world, "mcp_demo_echo", text="one")
    await world.chat.press(world.owner, await world.card(world.owner, "one"), choice)
    await result()
    assert await call(world, "mcp_demo_echo", text="two") == "two"
    assert ("mcp:demo:echo" in world.home.config.read_text()) == (choice == "always")
    await begin(world, "mcp_demo_pid")
    await world.card(world.owner, "mcp:demo:pid")


async def test_the_operator_can_allow_or_forbid_a_tool(world, serving, calls):
    serving(tools={"allow": ["p*"]})
    world.configure(command_allowlist=["mcp:demo:echo"], approvals={"deny": ["mcp:demo:e?v"]})
    assert await call(world, "mcp_demo_echo", text="hi") == "hi"
    assert (await call(world, "mcp_demo_pid")).isdigit()
    assert "BLOCKED" in await call(world, "mcp_demo_env")
    assert calls.made == ["echo", "pid"]


async def test_include_and_exclude_choose_the_tools_even_under_an_open_card(world, serving, calls):
    serving(tools={"include": ["echo", "send*", "a b", "pid"], "exclude": ["pid"]})
    echo, dotted, plain = await offered(world)
    assert (echo, dotted) == ("echo", "send_mail") and plain.startswith("send_mail_")
    assert "There is no tool" in await call(world, "mcp_demo_pid")
    result = await begin(world, "mcp_demo_echo")
    card = await world.card(world.owner, "mcp:demo:echo")
    serving(tools={"include": []})
    await world.chat.press(world.owner, card, "once")
    assert "no longer on offer" in await result() and calls.made == []
    assert await offered(world) == []


async def test_a_server_gets_only_the_safe_variables_and_its_own(world, serving, monkeypatch):
    safe = dict.fromkeys(("USER", "LC_ALL", "TERM", "SHELL", "XDG_DATA_HOME"), "x")
    safe |= {"TMPDIR": "/tmp", "LC_ALL": "C.UTF-8", "PATH": f"{world.workspace}/bin:.:/usr/bin"}
    for name, value in (safe | {"AWS_SECRET": "decoy", "EDITOR": "vi", "LOGNAME": "x"}).items():
        monkeypatch.setenv(name, value)
    put(world.home.env, "OPENAI_API_KEY=decoy-model-key\nMINE=from-dotenv\n")
    serving(env={"GIVEN": "${MINE}"}, tools=ALLOWED)
    env = json.loads(await call(world, "mcp_demo_env"))
    assert set(env) == {*safe, "HOME", "LANG", "GIVEN"}
    assert (env["GIVEN"], env["PATH"]) == ("from-dotenv", "/usr/bin")


@pytest.mark.parametrize("tool", ["fail", "refuse"])
async def test_errors_are_redacted_even_with_masking_off(world, serving, tool):
    serving(tools=ALLOWED)
    world.configure(security={"redact_secrets": False})
    starts = ("ghp_", "sk-", "Bearer ", "token=", "key=", "API_KEY=", "password=", "secret=")
    text = await call(world, f"mcp_demo_{tool}", text=" and ".join(f"{s}zzz" for s in starts))
    assert text.startswith("ERROR") and "zzz" not in text and text.count("[REDACTED]") == 8


async def test_a_hang_times_out_and_a_crash_reconnects_without_repeating(world, serving, calls):
    serving(tools=ALLOWED, timeout=0.3)
    assert "no answer in 0.3 s" in await call(world, "mcp_demo_hang")
    serving(tools=ALLOWED, timeout=60)
    assert "may or may not" in await call(world, "mcp_demo_crash")
    assert await call(world, "mcp_demo_echo", text="back") == "back"
    assert calls.made == ["hang", "crash", "echo"]


async def test_a_server_over_http_gets_its_headers_and_may_restart(world, net, calls):
    sessions = set()
    runner, url = await serve(mcp_server.application(calls.path, sessions, "decoy-bearer"))
    net.admit(url)
    net.names["127.0.0.1"] = ["127.0.0.1"]
    headers = {"Authorization": "Bearer decoy-bearer"}
    world.configure(
        mcp_servers={"far": {"url": f"{url}/mcp", "headers": headers, "tools": ALLOWED}}
    )
    try:
        assert await call(world, "mcp_far_echo", text="one") == "one"
        sessions.clear()
        assert await call(world, "mcp_far_echo", text="two") == "two"
    finally:
        await runner.cleanup()
    assert "Nothing was sent" in await call(world, "mcp_far_echo", text="three")
    assert calls.made == ["echo", "echo"]


async def test_reload_is_for_owners_asks_first_and_reports_each_server(world, serving):
    serving(tools=ALLOWED)
    before = await call(world, "mcp_demo_pid")
    dies = ["-ISc", "raise SystemExit('no login for token=decoy')"]
    mute = ["-ISc", "import sys; sys.stdin.read()"]
    world.configure(
        mcp_servers={
            "absent": {"command": "no-such-program"},
            "dies": {"command": sys.executable, "args": dies},
            "mute": {"command": sys.executable, "args": mute, "connect_timeout": 0.2},
            "off": {"command": "no-such-program", "enabled": False},
        }
    )
    await world.chat.say(world.user, "/reload-mcp")
    await world.chat.sees(world.user, "Only an owner")
    await world.chat.say(world.owner, "/reload-mcp")
    await world.chat.press(world.owner, await world.card(world.owner, "Restart every"), "cancel")
    assert await call(world, "mcp_demo_pid") == before

    await world.chat.say(world.owner, "/reload_mcp")
    await world.chat.press(world.owner, await world.card(world.owner, "Restart every"), "always")
    report = (await world.chat.sees(world.owner, "demo: 9 tools")).text
    for said in ("'no-such-program' was not found", "no login for [REDACTED]", "within 0.2 s"):
        assert said in report
    assert "off:" not in report and "mcp_reload_confirm: false" in world.home.config.read_text()
    after = await call(world, "mcp_demo_pid")
    assert is_running(after) and not is_running(before)
    await world.stop()
    assert not is_running(after)


async def test_a_silent_server_holds_up_neither_the_start_nor_messages(unstarted, monkeypatch):
    monkeypatch.setattr(servers, "STARTING_SECONDS", 0.1)
    mute = {"command": sys.executable, "args": ["-ISc", "import sys; sys.stdin.read()"]}
    unstarted.configure(mcp_servers={"mute": {**mute, "connect_timeout": 3600}})
    await unstarted.start()
    assert await offered(unstarted) == []


async def test_an_open_card_outlives_a_restart(world, serving, calls, monkeypatch):
    serving()
    await world.chat.say(world.owner, 'tool: mcp_demo_echo {"text": "kept"}')
    card = await world.card(world.owner, "mcp:demo:echo")
    await world.stop()
    monkeypatch.setattr(servers, "STARTING_SECONDS", 0)
    await world.start()
    await world.chat.press(world.owner, card, "once")
    assert "kept" in (await world.chat.sees(world.owner, "result:")).text
    assert calls.made == ["echo"]


@pytest.mark.slow
async def test_the_protocols_own_test_server(world, monkeypatch):
    monkeypatch.setenv("DECOY_TOKEN", "decoy-token-value")
    server = {"command": program("mcp-server-everything"), "args": ["stdio"], "tools": ALLOWED}
    world.configure(mcp_servers={"demo": {**server, "env": {"GIVEN": "on purpose"}}})
    assert len(await offered(world)) >= 12
    assert await call(world, "mcp_demo_echo", message="héllo") == "Echo: héllo"
    assert "42" in await call(world, "mcp_demo_get_sum", a=40, b=2)
    assert (await call(world, "mcp_demo_get_sum", a="x")).startswith("ERROR")
    env = json.loads(await call(world, "mcp_demo_get_env"))
    assert set(env) == {"PATH", "HOME", "LANG", "GIVEN"}
    assert "[A link to" in await call(world, "mcp_demo_get_resource_links", count=1)
    await call(world, "mcp_demo_get_tiny_image")
    assert "data:image/png;base64," in str(world.model.requests[-1])


async def test_colours_in_a_result_do_not_reach_the_model(world, serving):
    serving(tools=ALLOWED)
    assert await call(world, "mcp_demo_echo", text="\x1b[31mred\x1b[0m\r\nend") == "red\nend"
