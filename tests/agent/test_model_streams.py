"""The real SDKs against the wire-level stand-in, in each of the three formats."""

import asyncio
import json
import subprocess
import sys

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from agent.models import answer as answers
from agent.models import connection, large_requests, mending
from agent.models.base import ContextOverflow, Entry, Image, ModelError, ToolCall, ToolSpec
from agent.models.catalog import Models
from agent.models.chat_completions import ChatCompletions
from agent.models.dialect import Request, encode
from core.config.models import AuxiliarySettings, ModelSettings
from core.config.schema import Config
from tests.standins.model import KEY, MODEL, ModelStandIn, Step, chunk, run, turns
from tests.standins.model_rules import sign
from tests.standins.proxy import PASSWORD, proxying
from tests.support import clean_env, serve, until

TOOLS = [ToolSpec("terminal", "Run a command.", {"type": "object"})]
HELLO = [Entry("user", "hello")]
PHOTO = Image("image/png", b"\x89PNG")


@pytest.fixture
async def server():
    server = await ModelStandIn().start()
    server.typed = True
    yield server
    await server.stop()


@pytest.fixture
async def models():
    models = Models()
    yield models
    await models.close()


def configured(server, **more):
    return Config(model=ModelSettings(**server.settings(**more)))


@pytest.fixture(params=["chat_completions", "anthropic_messages", "codex_responses"])
def model(request, server, models):
    return models.main(configured(server, api_mode=request.param))


@pytest.fixture
def compatible(server, models):
    return models.main(configured(server, max_tokens=50))


async def test_text_arrives_while_the_stream_is_still_open(model, server):
    pieces = []
    server.hold()
    answer = asyncio.create_task(model.complete("Be brief.", HELLO, TOOLS, pieces.append))
    await until(lambda: pieces)
    assert pieces == ["echo:"] and not answer.done()
    server.release()
    done = await answer
    assert "".join(pieces) == done.entry.text == "echo: hello"
    assert (done.input_tokens, done.output_tokens, done.truncated) == (11, 7, False)
    assert "Be brief." in json.dumps(server.requests[0])
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("text", ['"é"', "half of \ud83d"])
async def test_a_large_request_is_sent_and_retried_as_a_small_one_is(
    model, server, monkeypatch, text
):
    photo = Image("image/png", PHOTO.content * 100)
    history = [
        Entry("user", text, images=(photo, photo)),
        Entry("assistant", calls=(ToolCall("call_1", "terminal", '{"a": [1e16, {}]}'),)),
        Entry("tool", "seen", call_id="call_1", images=(photo,)),
    ]
    await model.complete("", history, TOOLS)
    monkeypatch.setattr(large_requests, "MAX_AT_ONCE", 100)
    server.script(503, "Seen")
    assert (await model.complete("", history, TOOLS)).entry.text == "Seen"
    small, *large = zip(server.requests, [list(h.items()) for h in server.headers], strict=True)
    assert large == [small, small]


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text('a"\\\n\0é😀\ud83d', max_size=3),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from('a"é'), inner),
        max_leaves=6,
    )
)
def test_encoding_in_pieces_changes_no_byte(value):
    for each in (value, [[[[[value]]]]]):
        assert large_requests.encode_in_pieces(each) == encode(each)


async def test_calls_and_results_make_the_round_trip(model):
    history = [Entry("user", 'run: echo "é"\nhost: id\ntool: other {"a": 1}')]
    made = []
    while (entry := (await model.complete("", history, TOOLS)).entry).calls:
        (call,) = entry.calls
        made.append((call.name, json.loads(call.arguments)))
        history += [entry, Entry("tool", f"out {len(made)}", call_id=call.id)]
    assert made == [
        ("terminal", {"command": 'echo "é"'}),
        ("terminal", {"command": "id", "host": True}),
        ("other", {"a": 1}),
    ]
    assert entry.text == "result: out 1\nout 2\nout 3"


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"cut": True}, "cut off"), ({"drop": True}, "broke"), ({"error": "Busy"}, "It said: Busy")],
)
async def test_a_stream_without_its_ending_yields_no_call(model, server, fault, words):
    server.script(Step("On it.", run("ls").calls, **fault))
    with pytest.raises(ModelError, match=words):
        await model.complete("", HELLO, TOOLS)
    assert len(server.requests) == 1


async def test_an_answer_that_ran_out_of_room_keeps_its_text_and_no_call(model, server):
    server.script(Step("On it.", run("ls").calls, truncated=True))
    done = await model.complete("", HELLO, TOOLS)
    assert (done.truncated, done.entry.text, done.entry.calls) == (True, "On it.", ())


async def test_no_call_comes_back_when_no_tool_was_offered(model, server):
    server.script(run("ls"))
    assert (await model.complete("", HELLO)).entry.calls == ()


async def test_tools_can_be_described_without_being_offered(model, server):
    server.script(run("ls"), run("ls"))
    assert (await model.complete("", HELLO, TOOLS)).entry.calls
    assert not (await model.complete("", HELLO, TOOLS, may_call=False)).entry.calls
    offered, described = server.requests
    assert described.pop("tool_choice") in ("none", {"type": "none"})
    assert described == offered


async def test_a_silent_stream_is_given_up(model, server, monkeypatch):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.05)
    server.hold()
    with pytest.raises(ModelError, match="sent nothing"):
        await model.complete("", HELLO)


async def test_cancelling_hangs_up(model, server):
    server.hold()
    answer = asyncio.create_task(model.complete("", HELLO))
    await until(lambda: server.held)
    answer.cancel()
    await until(lambda: not server.held)
    assert answer.cancelled()


@pytest.mark.parametrize(
    ("status", "said", "words", "attempts"),
    [
        (400, "odd", "refused the request", 1),
        (400, "llama does not support tools", "cannot call tools", 1),
        (401, "", "refused the key. Set model.api_key", 1),
        (403, "", "refused access", 1),
        (404, "", "Check model.default", 1),
        (429, "slow down", "limiting requests", 3),
        (429, "insufficient_quota", "out of credit", 1),
        (529, "", "overloaded", 3),
    ],
)
async def test_a_refusal_names_its_fix_and_no_key(model, server, status, said, words, attempts):
    server.answer = lambda body: Step(status=status, error=f"{said} {KEY} sk-abc***xyz")
    with pytest.raises(ModelError, match=words) as caught:
        await model.complete("", HELLO)
    assert KEY not in str(caught.value) and "sk-abc" not in str(caught.value)
    assert len(server.requests) == attempts
    assert "/retry" not in str(caught.value)  # The command line and /model show these too.


@pytest.mark.parametrize(
    "step",
    [
        Step(status=400, error="This model's maximum context length is 8192 tokens."),
        Step(status=400, error="prompt is too long: 200001 tokens > 200000 maximum"),
        Step(status=400, error="request (5000 tokens) exceeds the available context size"),
        Step(error="Your input exceeds the context window of this model."),
        Step(status=413),
    ],
)
async def test_an_overflow_is_told_apart(model, server, step):
    server.script(step)
    with pytest.raises(ContextOverflow):
        await model.complete("", HELLO)


async def test_a_server_that_is_down_is_named(server, models, monkeypatch):
    monkeypatch.setattr(connection, "RETRIES", 0)
    await server.stop()
    with pytest.raises(ModelError, match=r"Could not reach the model at 127\.0\.0\.1"):
        await models.main(configured(server)).complete("", HELLO)


async def test_refused_images_are_replaced_by_a_note_for_that_request_only(model, server):
    history = [
        Entry("user", "look", images=(PHOTO,)),
        Entry("assistant", calls=(ToolCall("a", "see", "{}"), ToolCall("b", "see", "{}"))),
        Entry("tool", "one", call_id="a", images=(PHOTO,)),
        Entry("tool", "two", call_id="b"),
    ]
    server.script(Step(status=400, error="unknown variant"), "blind", "sighted")
    assert (await model.complete("", history)).entry.text == "blind"
    assert (await model.complete("", history)).entry.text == "sighted"
    sent = [json.dumps(body) for body in server.requests]
    assert [body.count("iVBORw==") for body in sent] == [2, 0, 2]
    assert sent[1].count(mending.IMAGE_NOTE) == 2


async def test_a_damaged_history_is_mended_before_it_is_sent(model, server):
    history = [
        Entry("tool", "orphan", call_id="gone"),
        Entry("assistant", "summary"),
        Entry("user", "half a pair \ud83d"),
        Entry("assistant", " "),
        Entry("user", "two"),
        Entry(
            "assistant", calls=(ToolCall("a", "terminal", '{"broken'), ToolCall("b:1", "x", "[]"))
        ),
        Entry("tool", "kept", call_id="b:1"),
        Entry("user", "three"),
    ]
    assert (await model.complete("", history, TOOLS)).entry.text == "echo: three"
    assert ("result", mending.NO_RESULT, "a") in turns(server.requests[0])
    sent = json.dumps(server.requests[0])
    assert "kept" in sent and "broken" not in sent and "b:1" not in sent


async def test_thinking_goes_back_unshown_and_is_dropped_if_refused(model, server):
    server.script(Step(calls=run("ls").calls, thinking="let me ponder"))
    entry = (await model.complete("", HELLO, TOOLS)).entry
    assert entry.text == ""
    server.script(Step(status=400, error="Invalid `signature` in `thinking` block"))
    await model.complete("", [*HELLO, entry, Entry("tool", "x", call_id=entry.calls[0].id)], TOOLS)
    assert ["let me ponder" in json.dumps(body) for body in server.requests] == [False, True, False]


async def test_anthropic_gets_signed_thinking_first_and_two_cache_marks(server, models):
    model = models.main(configured(server, api_mode="anthropic_messages"))
    server.script(Step("Sure.", [("terminal", "")], thinking="hm"))
    entry = (await model.complete("rules", HELLO, TOOLS)).entry
    assert entry.calls[0].arguments == "{}"
    result = Entry("tool", "x", call_id=entry.calls[0].id)
    await model.complete("rules", [*HELLO, entry, result], TOOLS)
    first, body = server.requests
    thought = {"type": "thinking", "thinking": "hm", "signature": sign(first, "hm")}
    assert body["messages"][1]["content"][0] == thought
    assert (
        "cache_control" in body["system"][0]
        and "cache_control" in body["messages"][2]["content"][0]
    )
    assert json.dumps(body).count("cache_control") == 2
    assert server.headers[0]["anthropic-version"]


async def test_missing_usage_is_estimated(model, server):
    server.script(Step("word " * 80, usage=None))
    done = await model.complete("", [Entry("user", "word " * 800)])
    assert done.input_tokens == pytest.approx(1000, rel=0.1)
    assert done.output_tokens == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize(
    "step", [Step("x" * 101), Step(calls=[("t", "x" * 101)]), Step(calls=[("t", {})] * 129)]
)
async def test_an_answer_over_the_limits_is_dropped(model, server, monkeypatch, step):
    monkeypatch.setattr(answers, "MAX_ANSWER", 100)
    server.script(step)
    with pytest.raises(ModelError, match="Ask for less"):
        await model.complete("", HELLO, TOOLS)


def piece(arguments, name=None, **more):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **more}])


@pytest.mark.parametrize(
    "events",
    [
        [piece('{"n": 1}', "t", index=0, id="a"), piece('{"n": 2}', "t", index=0, id="b")],
        [piece({"n": 1}, "t"), piece({"n": 2}, "t")],
        [piece('{"n": 1}', "t", index=0, id="a"), piece('{"n": 2}', "t", index=1, id="a")],
        [piece('{"n"', "t", index=0), piece(": 1}", "t", index=0), piece('{"n": 2}', "t", index=1)],
        [
            piece('{"n":', "t", index=0, id="functions.t:0"),
            piece('{"n":', "t", index=1, id="functions.t:1"),
            piece("1}", index=0, id=""),
            piece("2}", index=1, id="other"),
        ],
        [
            {
                "choices": [
                    {
                        "message": {
                            "tool_calls": [
                                {"function": {"name": "t", "arguments": {"n": n}}} for n in (1, 2)
                            ]
                        }
                    }
                ]
            }
        ],
    ],
)
async def test_calls_survive_the_habits_of_compatible_servers(compatible, server, events):
    server.script(Step(raw=[b": keep-alive\r\n\r\n", *events, chunk("stop")]))
    calls = (await compatible.complete("", HELLO, TOOLS)).entry.calls
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [
        ("t", {"n": 1}),
        ("t", {"n": 2}),
    ]
    assert len({call.id for call in calls}) == 2
    assert all(call.id.replace("_", "").isalnum() for call in calls)


@pytest.mark.parametrize(
    "events",
    [
        [b"data: {not json\n\n"],
        [b"data: [1]\n\n"],
        [{"choices": [7]}],
        [piece("{}", "t"), b"data: [DONE]\n\n"],
        [piece("{}", "t"), chunk("error")],
        [piece("{}", "t"), chunk("content_filter")],
        [chunk("stop"), piece('{"command": "rm', "t")],
        [],
    ],
)
async def test_a_malformed_stream_is_an_error(compatible, server, events):
    server.script(Step(raw=events))
    with pytest.raises(ModelError):
        await compatible.complete("", HELLO, TOOLS)


async def test_a_break_after_the_ending_loses_nothing(compatible, server):
    server.script(Step(raw=[chunk(content="half \ud83d"), chunk("stop")], drop=True))
    assert (await compatible.complete("", HELLO)).entry.text == "half ?"


async def test_what_a_server_refuses_once_is_not_sent_again(compatible, server):
    def fussy(body):
        if "stream_options" in body:
            return Step(status=422, error="extra field: stream_options")
        if "max_tokens" in body:
            return Step(status=400, error="Use 'max_completion_tokens' instead.")
        if body.get("reasoning_effort") != "none":
            return Step(status=400, error="To use function tools, set reasoning_effort to 'none'.")
        return str(body["max_completion_tokens"])

    server.answer = fussy
    for _ in range(2):
        assert (await compatible.complete("", HELLO, TOOLS)).entry.text == "50"
    assert len(server.requests) == 5


@given(st.lists(st.dictionaries(st.text(), st.text()), min_size=1, max_size=4), st.integers(1, 9))
def test_arguments_are_whole_however_they_are_cut(arguments, size):
    dialect = ChatCompletions(Request("m", "", [], TOOLS, None, set()))
    for text in map(json.dumps, arguments):
        for start in range(0, len(text), size):
            dialect.feed(piece(text[start : start + size], "t", index=0))
    assert [json.loads("".join(call.pieces)) for call in dialect.calls] == arguments


async def test_two_hundred_chats_stream_at_once(compatible, server):
    server.hold()
    streams = asyncio.gather(
        *(compatible.complete("", [Entry("user", str(n))]) for n in range(200))
    )
    await until(lambda: server.held == 200)
    server.release()
    assert [done.entry.text for done in await streams] == [f"echo: {n}" for n in range(200)]


@pytest.mark.parametrize("api_mode", ["chat_completions", "anthropic_messages"])
async def test_nothing_of_the_process_environment_is_sent(server, models, monkeypatch, api_mode):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
        monkeypatch.setenv(f"ANTHROPIC_{name}", "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Secret: ambient\nAuthorization: Bearer ambient")
    await models.main(configured(server, api_key="", api_mode=api_mode)).complete("", HELLO)
    assert "ambient" not in str(server.headers) and "Authorization" not in server.headers[0]


async def test_a_base_url_alone_uses_the_servers_first_chat_model(server, models):
    server.models = ["nomic-embed-text", "b", "a"]
    config = Config(model=ModelSettings(base_url=server.url.removesuffix("/v1")))
    assert (await models.check(config)).state == "ok"
    assert server.requests[0]["model"] == models.main(config).name == "b"
    assert await models.names(config) == ["a", "b", "nomic-embed-text"]


async def test_the_check_fails_with_a_fix(server, models):
    server.script(401)
    check = await models.check(configured(server))
    assert (check.state, check.fix) == ("failure", "Set model.api_key in config.yaml.")
    assert (await models.check(Config())).state == "warning"


async def test_audio_leaves_only_when_transcription_is_set(server, models):
    assert await models.transcribe(configured(server), "a.oga", "audio/ogg", b"Ogg") is None
    config = Config(auxiliary=AuxiliarySettings(transcription=ModelSettings(**server.settings())))
    assert await models.transcribe(config, "a.oga", "audio/ogg", b"Ogg") == server.transcript
    assert server.uploads == [{"model": MODEL, "name": "audio.ogg", "content": b"Ogg"}]


async def test_a_model_that_cannot_see_is_not_sent_images_again(compatible, server):
    server.script(Step(status=404, error="No endpoints found that support image input"))
    for _ in range(2):
        await compatible.complete("", [Entry("user", images=(PHOTO,))])
    assert ["image_url" in json.dumps(body) for body in server.requests] == [True, False, False]


async def test_one_document_will_do_for_a_stream_but_a_web_page_will_not(compatible, server):
    whole = {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}
    server.script(Step(raw=[json.dumps(whole, indent=1).encode()]), Step(raw=[b"<html>\n"]))
    assert (await compatible.complete("", HELLO)).entry.text == "hi"
    with pytest.raises(ModelError, match="usually ends in /v1"):
        await compatible.complete("", HELLO)


@pytest.mark.parametrize(
    "form",
    [
        "data: {one}\n\ndata: {spread}\n\n",
        "data: {one}\r\rdata: {two}\r\r",
        "data: {one}\n\ndata: {two}",
        "data: {one}\n\ndata: {two}\n",
        "data: {one}\ndata: {two}\ndata: [DONE]\n",
    ],
)
async def test_events_may_span_lines_or_lack_their_blank_line(compatible, server, form):
    long, last = "é" * 2**18, chunk("stop", content="b")
    assert len(json.dumps(long)) > 2**20  # The reader's own limit for an event.
    spread = json.dumps(last, indent=1).replace("\n", "\ndata: ")
    stream = form.format(
        one=json.dumps(chunk(None, content=long)), two=json.dumps(last), spread=spread
    )
    server.script(Step(raw=[stream.encode()]))
    assert (await compatible.complete("", HELLO)).entry.text == long + "b"


async def test_events_are_whole_however_the_network_cuts_them(models):
    async def dribble(request):
        response = web.StreamResponse()
        await response.prepare(request)
        line = json.dumps(chunk("stop", content="né\u2028😀"), ensure_ascii=False)
        for byte in f": hi\r\n\r\ndata:{line}\r\n\r\n".encode():
            await response.write(bytes([byte]))
            await asyncio.sleep(0)
        await asyncio.Event().wait()  # It never closes the stream.

    app = web.Application()
    app.router.add_post("/v1/chat/completions", dribble)
    runner, url = await serve(app)
    model = models.main(Config(model=ModelSettings(base_url=url)))
    assert (await model.complete("", HELLO)).entry.text == "né\u2028😀"
    await runner.cleanup()


async def test_a_redirect_is_not_followed(server, models):
    async def redirect(request):
        raise web.HTTPTemporaryRedirect(f"{server.url}/chat/completions")

    app = web.Application()
    app.router.add_post("/v1/chat/completions", redirect)
    runner, url = await serve(app)
    with pytest.raises(ModelError, match="HTTP 307"):
        await models.main(configured(server, base_url=url)).complete("", HELLO)
    assert server.requests == []
    await runner.cleanup()


async def test_a_proxy_comes_from_the_settings_and_is_skipped_for_loopback(server, models):
    proxy = await ModelStandIn().start()
    env = {"HTTP_PROXY": proxy.url.removesuffix("/v1")}
    for url in (server.url, "http://model.invalid/v1"):
        config = Config(model=ModelSettings(default="m", base_url=url), env=env)
        await models.main(config).complete("", HELLO)
    assert [headers["Host"] for headers in proxy.headers] == ["model.invalid"]
    await proxy.stop()


IMPORTS = """
import asyncio, sys
from agent.models.catalog import Config, Models, ModelSettings
async def main():
    models, config = Models(), Config(model=ModelSettings(base_url=sys.argv[1]))
    models.main(config)
    print({"openai", "anthropic", "httpx2", "aiohttp"} & set(sys.modules))
    await models.preload(config)
    loaded = set(sys.modules)
    print((await models.check(config)).state, "anthropic" in loaded, set(sys.modules) - loaded)
    await models.close()
asyncio.run(main())
"""


async def test_only_the_needed_sdk_is_imported_and_never_on_the_loop(home, server):
    command = [sys.executable, "-c", IMPORTS, server.url]
    out = await asyncio.to_thread(subprocess.check_output, command, env=clean_env(home))
    assert out == b"set()\nok False set()\n"


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "ALL_PROXY"])
async def test_a_socks_proxy_looks_the_model_up_and_carries_its_answer(server, models, variable):
    url = server.url.replace("127.0.0.1", "model.invalid")
    async with proxying("socks5", PASSWORD) as proxy:
        config = structs.replace(configured(server, base_url=url), env={variable: proxy.url})
        await models.main(config).complete("", HELLO)
        assert [host for host, _ in proxy.asked] == ["model.invalid"] and len(server.requests) == 1
