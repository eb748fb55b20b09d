"""Each vendor's ways, against a stand-in that refuses what that vendor refuses."""

import asyncio
import json
from itertools import pairwise

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from agent.models import answer, client, connection
from agent.models.base import (
    ContextOverflow,
    Entry,
    ModelError,
    PassingFault,
    ToolCall,
    ToolSpec,
    UnexplainedRefusal,
)
from agent.models.think_tags import ThinkTags
from core.config.models import ModelSettings
from core.config.schema import Config
from tests.agent.test_model_streams import (  # noqa: F401
    HELLO,
    PHOTO,
    TOOLS,
    compatible,
    configured,
    model,
    models,
    server,
)
from tests.standins import model_rules, model_types
from tests.standins.model import Step, chunk, run
from tests.standins.model_rules import SKIP_SIGNATURE, prompt
from tests.support import serve, until

# ruff: noqa: F811

CHAT, CLAUDE, RESPONSES = "chat_completions", "anthropic_messages", "codex_responses"
SERVERS = [
    *((CHAT, vendor) for vendor in ("", "deepseek", "gemini", "mistral", "ollama", "openrouter")),
    (CLAUDE, ""),
    (RESPONSES, ""),
]
#: Names from which the client knows the vendor's ways beforehand.
NAMES = {
    "deepseek": "deepseek-v4",
    "gemini": "gemini-3-pro",
    "mistral": "Mistral-Nemo",
    "openrouter": "anthropic/claude",
}


def call(id, name="terminal", arguments="{}"):
    return Entry("assistant", calls=(ToolCall(id, name, arguments),))


def result(id, **more):
    return Entry("tool", "done", call_id=id, **more)


INJECTED = [*HELLO, Entry("assistant", "hi"), Entry("user", "@file:a"), call("ref"), result("ref")]
OUT_OF_ORDER = {
    "an unanswered message": [*HELLO, Entry("user", "again")],
    "a stop during a command": [*HELLO, call("a"), Entry("user", "never mind")],
    "words after results": [*HELLO, call("a"), result("a"), Entry("user", "also this")],
    "two answers": [*HELLO, Entry("assistant", "one"), Entry("assistant", "two"), *HELLO],
    "a call after an answer": [*HELLO, Entry("assistant", "one"), call("a"), result("a")],
    "a call first": [call("a"), result("a")],
    "a blank answer": [*HELLO, Entry("assistant", " "), *HELLO],
    "one id twice": [*HELLO, call("a"), result("a"), call("a", "no such.tool"), result("a")],
    "an image from a tool": [*HELLO, call("a"), result("a", images=(PHOTO,)), *HELLO],
    "deep arguments": [*HELLO, call("a", arguments='{"a":' * 900 + "1" + "}" * 900), result("a")],
    "an answer last": [*HELLO, Entry("assistant", "one")],
}


@pytest.fixture(params=SERVERS, ids=lambda each: each[1] or each[0])
def vendor(request, server, models):
    api, server.vendor = request.param
    return models.main(configured(server, api_mode=api, default=NAMES.get(server.vendor, "m")))


async def test_any_history_is_accepted_and_extends_the_request_before(vendor, server):
    history = []
    for entries in OUT_OF_ORDER.values():
        history += entries
        await vendor.complete("rules", entries, TOOLS)
        server.typed = False  # The parts have been checked, and it is slow.
        await vendor.complete("rules", history, TOOLS)
        server.typed = True
    assert server.refused == []
    sent = [prompt(body) for body in server.requests[1::2]]
    for earlier, later in pairwise(sent):
        assert later[: len(earlier)] == earlier


async def test_thinking_goes_back_to_its_maker_only_and_the_cache_is_used(vendor, server, models):
    server.thinks = server.measure = True
    other = models.main(configured(server, api_mode=vendor.connection.endpoint.api, default="x"))
    history, system = [], "rule " * 2000
    for text in ("hi", "run: ls\nrun: id", "bye"):
        history.append(Entry("user", text))
        while (done := await vendor.complete(system, history, TOOLS)).entry.calls:
            history += [done.entry, result(done.entry.calls[0].id)]
        history.append(done.entry)
    assert server.refused == [] and not done.thinking_refused
    if server.vendor != "ollama":  # It reports none.
        assert done.input_tokens > done.cached_tokens > done.input_tokens * 0.9
    kept = "thought_signature" if server.vendor == "gemini" else "thought 2"
    assert kept in json.dumps(server.requests[-1]) and SKIP_SIGNATURE not in str(server.requests)
    await other.complete(system, [*history, *HELLO], TOOLS)
    assert kept not in json.dumps(server.requests[-1])


@pytest.mark.parametrize("name", ["deepseek", "gemini", "mistral"])
async def test_an_unknown_servers_ways_are_learned_from_one_refusal(compatible, server, name):
    server.vendor = name
    for _ in range(2):
        assert (await compatible.complete("", INJECTED, TOOLS)).entry.text == "result: done"
    assert len(server.refused) == 1


async def test_reasoning_is_empty_if_unknown_and_a_space_if_that_is_refused(compatible, server):
    def fussy(body):
        if body["messages"][1].get("reasoning_content"):
            return "fine"
        return Step(status=400, error="thinking is enabled but reasoning_content is missing")

    server.answer = fussy
    await compatible.complete("", INJECTED, TOOLS)
    sent = [body["messages"][3].get("reasoning_content") for body in server.requests]
    assert sent == [None, "", " "]


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("ollama", "reasoning"),
        ("deepseek", "reasoning_content"),
        ("openrouter", "reasoning_details"),
    ],
)
async def test_reasoning_goes_back_under_the_name_it_came_by(compatible, server, name, field):
    server.vendor, server.thinks = name, True
    entry = (await compatible.complete("", HELLO)).entry
    await compatible.complete("", [*HELLO, entry, *HELLO])
    sent = server.requests[-1]["messages"][1]
    assert set(sent) == {"role", "content", field} and "thought 1" in str(sent[field])


@pytest.mark.parametrize("change", ["system", "tools", "message", "gap"])
async def test_claude_refuses_thinking_after_a_change_and_the_caller_hears(server, models, change):
    claude, history = models.main(configured(server, api_mode=CLAUDE)), list(HELLO)
    server.thinks = True
    for _ in range(3):
        history += [(await claude.complete("rules", history, TOOLS)).entry, *HELLO]
    history[1] = history[1].without_thinking()  # From the start, it may go.
    assert not (await claude.complete("rules", history, TOOLS, may_call=False)).thinking_refused
    if change == "message":
        history[0] = Entry("user", "edited")
    elif change == "gap":
        history += [(await claude.complete("rules", history, TOOLS)).entry, *HELLO]
        history[5] = history[5].without_thinking()
    done = await claude.complete(
        "other" if change == "system" else "rules", history, () if change == "tools" else TOOLS
    )
    assert done.thinking_refused and len(server.refused) == 1


async def test_claudes_blocks_go_back_in_the_order_they_came(server, models):
    claude = models.main(configured(server, api_mode=CLAUDE))
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "a"},
        {"type": "text", "text": "First."},
        {"type": "tool_use", "id": "a", "name": "terminal", "input": {}},
        {"type": "redacted_thinking", "data": "b"},
        {"type": "text", "text": "Second."},
    ]
    events = [
        {"type": "content_block_start", "index": index, "content_block": block}
        for index, block in enumerate(blocks)
    ]
    ending = [{"type": "message_delta", "delta": {"stop_reason": "tool_use"}}]
    server.script(Step(raw=[*events, *ending, {"type": "message_stop"}]))
    entry = (await claude.complete("", HELLO, TOOLS)).entry
    await claude.complete("", [*HELLO, entry, result("a")], TOOLS)
    assert server.requests[1]["messages"][1]["content"] == blocks


async def test_claudes_cache_is_found_after_a_step_with_many_calls(server, models):
    claude, history = models.main(configured(server, api_mode=CLAUDE)), [Entry("user", "x" * 9000)]
    server.measure = True
    server.script(Step(calls=run("ls").calls * 12))
    first = await claude.complete("", history, TOOLS)
    history += [first.entry, *(result(each.id) for each in first.entry.calls)]
    assert (await claude.complete("", history, TOOLS)).cached_tokens == first.input_tokens


async def test_each_message_goes_back_with_its_phase(server, models):
    gpt = models.main(configured(server, api_mode=RESPONSES))
    said, events = [("commentary", "Looking."), ("final_answer", "Found.")], []
    for phase, text in said:
        events.append({"type": "response.output_text.delta", "delta": text})
        item = {"type": "message", "phase": phase}
        events.append({"type": "response.output_item.done", "item": item})
    server.script(Step(raw=[*events, {"type": "response.completed", "response": {}}]))
    entry = (await gpt.complete("", HELLO)).entry.without_thinking()
    await gpt.complete("", [*HELLO, entry, *HELLO])
    assert [(each["phase"], each["content"]) for each in server.requests[1]["input"][1:3]] == said


@pytest.mark.parametrize(
    "said",
    [
        "Missing required parameter: 'input[1].id'.",
        "body.input.1.ResponseReasoningItemParam.id: Field required",
        "input[1]: missing field `id`",
    ],
)
async def test_reasoning_gets_its_id_only_where_a_server_demands_one(server, models, said):
    gpt = models.main(configured(server, api_mode=RESPONSES))
    server.script(Step(calls=[("terminal", {})], thinking="hm"), Step(status=400, error=said))
    entry = (await gpt.complete("", HELLO, TOOLS)).entry
    for _ in range(2):
        await gpt.complete("", [*HELLO, entry, result(entry.calls[0].id)], TOOLS)
    sent = [request["input"][1] for request in server.requests[1:]]
    assert [item.get("id") for item in sent] == [None, "rs_1", "rs_1"]
    assert all(item["encrypted_content"] for item in sent)


async def test_a_server_without_tool_choice_is_shown_no_tools(compatible, server):
    server.script(Step(status=400, error="tool_choice only supports auto"))
    await compatible.complete("", HELLO, TOOLS, may_call=False)
    assert not {"tools", "tool_choice"} & set(server.requests[1])


@pytest.mark.parametrize(
    ("status", "said", "lasts"),
    [
        (402, "You requested up to 64000 tokens, but can only afford 3010.", False),
        (400, "max_tokens: 16384 > 3010, which is the maximum allowed number", True),
        (400, "This model supports at most 3010 completion tokens", True),
        (400, "the valid range of max_tokens is [1, 3010]", True),
    ],
)
async def test_the_answer_is_limited_to_what_the_server_allows(model, server, status, said, lasts):
    server.script(Step(status=status, error=said))
    for _ in range(2):
        await model.complete("", HELLO)
    limits = [body.get("max_tokens", body.get("max_output_tokens")) for body in server.requests]
    assert [limit == 3010 for limit in limits] == [False, True, lasts]


@pytest.mark.parametrize(("figures", "tries"), [([3], 1), ([500, 500], 2), ([500, 400, 300], 3)])
async def test_credit_that_pays_for_nothing_is_reported(model, server, figures, tries):
    server.script(*(Step(status=402, error=f"can only afford {each}") for each in figures))
    with pytest.raises(ModelError, match="out of credit"):
        await model.complete("", HELLO)
    assert len(server.requests) == tries


@pytest.mark.parametrize(
    "error", [{"type": "overloaded_error"}, {"code": "server_error"}, {"code": 502}]
)
async def test_an_overload_inside_a_stream_is_tried_again(model, server, monkeypatch, error):
    monkeypatch.setattr(client, "BACKOFF_SECONDS", 0)
    event, pieces = {"type": "error", "error": error}, []
    server.script(Step(raw=[event]), Step("x" * 400, error="Busy", code=error), "fine")
    done = await model.complete("", HELLO, TOOLS, pieces.append)
    assert done.entry.text == "fine" and pieces[-3:] == ["", "fi", "ne"]
    assert done.output_tokens > 100
    server.answer = lambda body: Step(raw=[event])
    with pytest.raises(PassingFault):
        await model.complete("", HELLO)
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    ("said", "fault"),
    [
        ("Your request exceeded model token limit: 262144", ContextOverflow),
        ("Range of input length should be [1, 30720]", ContextOverflow),
        ("The input token count (9) exceeds the maximum", ContextOverflow),
        ("Please reduce the length of the messages", ContextOverflow),
        ("code 1261", UnexplainedRefusal),
    ],
)
async def test_an_overflow_is_known_or_left_open(compatible, server, said, fault):
    server.script(Step(status=400, error=said))
    with pytest.raises(fault):
        await compatible.complete("", HELLO)


async def test_a_request_beyond_the_context_overflows(model, server):
    server.context_length = 100
    await model.complete("", HELLO)
    with pytest.raises(ContextOverflow):
        await model.complete("", [Entry("user", "x" * 400)])


TAGGED = {
    "<think>plan</think>hi": "hi",
    "\n<thinking>a < b</thinking>\n\n<think></think> hi <think>x</think>": "hi <think>x</think>",
    "Use <think>plan</think> tags": "Use <think>plan</think> tags",
    "<think>never closed": "",
    "  <thing> stays": "  <thing> stays",
    "<thin": "<thin",
}


@given(st.sampled_from(list(TAGGED)), st.integers(1, 60))
def test_leading_thoughts_are_hidden_however_they_are_cut(text, size):
    tags = ThinkTags()
    shown = [tags.feed(text[start : start + size]) for start in range(0, len(text), size)]
    assert "".join(shown) + tags.end() == TAGGED[text]


async def test_thoughts_in_tags_reach_neither_draft_nor_answer(model, server):
    pieces = []
    server.script("<think>plan</think>hi")
    assert (await model.complete("", HELLO, (), pieces.append)).entry.text == "hi"
    assert pieces == ["hi"]


@pytest.fixture
async def endless(models):
    """A model that sends some events, and then one over and over."""
    runners = []

    async def start(api, *events):
        async def repeat(request):
            response = web.StreamResponse()
            await response.prepare(request)
            frames = [f"data: {json.dumps(event)}\n\n".encode() for event in events]
            await response.write(b"".join(frames))
            while True:
                await response.write(frames[-1])
                await asyncio.sleep(0.002)

        app = web.Application()
        app.router.add_post("/{path:.*}", repeat)
        runner, url = await serve(app)
        runners.append(runner)
        return models.main(Config(model=ModelSettings(default="m", base_url=url, api_mode=api)))

    yield start
    for runner in runners:
        await runner.cleanup()


def thinking(text):
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}}
    delta = {"type": "thinking_delta", "thinking": text}
    return [
        (CHAT, chunk(reasoning_content=text)),
        (CHAT, chunk(reasoning=text)),
        (CHAT, chunk(reasoning_details=[{"type": "reasoning.text", "text": text}])),
        (CLAUDE, block, {"type": "content_block_delta", "index": 0, "delta": delta}),
        (RESPONSES, {"type": "response.reasoning_summary_text.delta", "delta": text}),
    ]


@pytest.mark.parametrize("events", [*thinking(""), (CHAT, chunk(content="")), (CHAT, {})])
async def test_empty_chunks_are_silence(endless, monkeypatch, events):
    monkeypatch.setattr(connection, "IDLE_SECONDS", 0.05)
    with pytest.raises(PassingFault, match="sent nothing"):
        await (await endless(*events)).complete("", HELLO)


@pytest.mark.parametrize("events", thinking("x" * 1000))
async def test_reasoning_counts_towards_size_and_cost(endless, monkeypatch, events):
    monkeypatch.setattr(answer, "MAX_ANSWER", 4000)
    with pytest.raises(ModelError, match="Ask for less") as caught:
        await (await endless(*events)).complete("", HELLO)
    assert caught.value.wasted > 1000


async def test_reasoning_counts_when_the_answer_is_stopped_or_has_no_usage(compatible, server):
    thought, pieces = Step("hi", thinking="x" * 4000, usage=None), []
    server.script(thought, thought)
    assert (await compatible.complete("", HELLO)).output_tokens > 1000
    server.hold()
    asking = asyncio.create_task(compatible.complete("", HELLO, (), pieces.append))
    await until(lambda: pieces)
    asking.cancel()
    with pytest.raises(asyncio.CancelledError) as caught:
        await asking
    assert caught.value.wasted > 1000


async def test_a_request_has_a_deadline(endless, monkeypatch):
    monkeypatch.setattr(connection, "REQUEST_SECONDS", 0.05)
    with pytest.raises(PassingFault, match="had not finished"):
        await (await endless(CHAT, chunk(reasoning="."))).complete("", HELLO)


async def test_chunks_after_the_ending_do_not_hold_the_answer_back(endless, monkeypatch):
    monkeypatch.setattr(connection, "LINGER_SECONDS", 0.05)
    chatty = await endless(CHAT, chunk("stop", content="hi"), chunk())
    assert (await chatty.complete("", HELLO)).entry.text == "hi"


TEXT = {"type": "string"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": TEXT}, "required": ["kind", "id"]}
BY_URL = {"properties": {"kind": {"const": "url"}, "url": TEXT}, "required": ["kind", "url"]}


async def sent_schema(model, server, schema):
    await model.complete("", HELLO, [ToolSpec("t", "A tool.", schema)])
    tool = server.requests[-1]["tools"][0]
    return tool.get("input_schema") or tool.get("function", tool)["parameters"]


@pytest.mark.parametrize(
    ("schema", "required"),
    [
        ({"oneOf": [BY_ID, BY_URL]}, ["kind"]),
        ({"anyOf": [{"$ref": "#/$defs/a"}, {"oneOf": [BY_URL]}], "$defs": {"a": BY_ID}}, ["kind"]),
        ({"type": "object", "allOf": [BY_ID, BY_URL], "not": {}}, ["kind", "id", "url"]),
        (
            {
                "$ref": "#/$defs/a",
                "$defs": {"a": {"anyOf": [{"$ref": "#/$defs/a"}, BY_ID, BY_URL]}},
            },
            [],
        ),
    ],
)
async def test_a_choice_at_the_top_of_a_schema_is_flattened(model, server, schema, required):
    sent = await sent_schema(model, server, schema)
    kinds = {"anyOf": [{"const": "id"}, {"const": "url"}]}
    assert sent["properties"] == {"kind": kinds, "id": TEXT, "url": TEXT}
    assert sent.get("required", []) == required


async def test_other_faults_of_a_schema_are_mended_and_nothing_is_lost(model, server):
    properties = {
        "list": {"type": ["array", "null"]},
        "pair": {"type": "array", "items": [TEXT, {"type": "float"}]},
        "old": {"type": "number", "required": True, "exclusiveMinimum": True},
        "filter[name]": TEXT,
        "same": {"$ref": "#/anyOf/0/properties/id"},
    }
    sent = await sent_schema(model, server, {"properties": properties, "anyOf": [BY_ID, BY_URL]})
    assert all(key in json.dumps(sent) for key in properties)
    assert '[["kind", "id"], ["kind", "url"]]' in sent["description"]
    target = sent
    for key in sent["properties"]["same"]["$ref"].split("/")[1:]:
        target = target[key]
    assert target == TEXT and server.refused == []


async def test_a_refused_schema_is_sent_again_bare(compatible, server):
    node = {"properties": {"left": {"$ref": "#/$defs/n"}, "right": {"$ref": "#/$defs/n"}}}
    name = {"anyOf": [{"type": "null"}, TEXT | {"format": "uri"}], "description": "Where."}
    schema = {"properties": {"name": name, "tree": {"$ref": "#/$defs/n"}}, "$defs": {"n": node}}
    server.script(Step(status=400, error='Unknown name "$defs" at tools[0].function_declarations'))
    sent = await sent_schema(compatible, server, schema)
    assert sent["properties"]["name"] == TEXT | {"description": "Where."}
    assert "$" not in json.dumps(sent) and "left" in sent["properties"]["tree"]["properties"]


USER = {"role": "user", "content": "hi"}


@pytest.mark.parametrize(
    ("path", "more", "words"),
    [
        ("chat/completions", {"messages": [USER, USER]}, "must alternate"),
        ("chat/completions", {"messages": [USER | {"colour": 1}]}, "declared types"),
        ("chat/completions", {"tools": [{"name": "t", "parameters": {"oneOf": []}}]}, "top level"),
        ("messages", {"max_tokens": "9"}, "is not"),
        ("messages", {"max_tokens": 9, "tool_choice": "none"}, "declared types"),
        ("messages", {"max_tokens": 9, "colour": 1}, "Extra inputs"),
    ],
)
def test_the_stand_in_refuses_bad_requests(path, more, words):
    request = ({"model": "m", "stream": True, "messages": [USER]} | more, f"/v1/{path}", "mistral")
    assert words in str([*model_rules.faults(*request), *model_types.faults(*request)])
