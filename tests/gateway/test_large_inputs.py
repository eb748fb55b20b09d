"""Inputs that are too large to be handled on the event loop mean what small ones do."""

import asyncio
import json
import sys
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.email import body
from agent.models.long_calls import MAX_ON_THE_LOOP
from core import secret_shapes
from core.config.schema import Config
from core.config.source import MAX_READ_ON_A_LOOP, ConfigSource
from core.textfiles import write_atomically
from gateway.runtime.large_bodies import MAX_IN_A_THREAD, BodyReader
from gateway.runtime.side_server import Rejected
from gateway.services.openai_api import messages
from sandbox.commands.output import Output
from tests.gateway.test_msgraph import change, ended, subscribed
from tests.gateway.test_webhooks import hooked
from tests.standins.email import letter
from tests.standins.model import Step, chunk
from tests.support import until

COMMENTS = "# A comment.\n" * (MAX_READ_ON_A_LOOP // 10)
PADDING = "a" * MAX_IN_A_THREAD
WORDS = ["sk-Abcdefghijkl123", "token=", "abc123", "mysql -pabc", "key", ": ", " ", "\n", "a", "-"]


@given(st.lists(st.sampled_from(WORDS), max_size=30).map("".join), st.integers(1, 20))
def test_a_long_text_is_masked_as_a_short_one_is(text, stride):
    whole = secret_shapes.mask_shapes(text, False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secret_shapes, "STRIDE", stride)
        assert secret_shapes.mask_shapes(text, False) == whole


async def test_the_loop_goes_on_while_large_settings_are_read(home):
    go_on = threading.Event()
    write_atomically(home.config, b"approvals: {timeout: 11}\n")
    source = ConfigSource(home, {})
    source.require(lambda config: config.approvals.timeout == 11 or go_on.wait(60))
    write_atomically(home.config, f"{COMMENTS}approvals: {{timeout: 22}}\n".encode())
    assert source.current.approvals.timeout == 11
    latest = asyncio.create_task(source.latest())
    await asyncio.sleep(0)
    assert not latest.done()
    go_on.set()
    assert (await latest).approvals.timeout == 22

    write_atomically(home.config, b"approvals: {timeout: 33}\n")
    await until(lambda: source.current.approvals.timeout == 33)


async def test_an_edit_of_large_settings_holds_for_the_next_message_and_command(world):
    job = world.job()
    allowlist = [f"make a-target-with-a-long-name-{number}" for number in range(600)]
    world.configure(
        command_allowlist=[*allowlist, job.command],
        platforms={"telegram": {"allow_from": [world.owner, world.stranger]}},
    )
    assert world.home.config.stat().st_size > MAX_READ_ON_A_LOOP
    await world.chat.say(world.user, "removed")
    await world.chat.say(world.stranger, "added")
    await world.chat.sees(world.stranger, "echo: added")
    await world.chat.say(world.owner, f"run: {job.command}")
    await world.chat.sees(world.owner, "exit 0")
    assert job.runs == 1 and "removed" not in json.dumps(world.model.requests[0]["messages"][-1])
    assert "echo" not in world.chat.screen(world.user)

    world.model.hold()
    await world.chat.say(world.owner, "run: touch denied")
    await until(lambda: world.model.held)
    world.configure(approvals={"deny": ["touch *"]})
    world.model.release()
    await world.idle()
    assert not (world.workspace / "denied").exists()


async def test_a_burst_of_events_arrives_whole(world):
    events = [chunk(reasoning_content="北京 ")] * 500
    world.model.script(Step(raw=[*events, chunk(content="The end"), chunk("stop")]))
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "The end")


async def test_a_long_call_runs_and_is_sent_back_whole(world):
    world.configure(model={"context_length": 200_000})  # Or the call would be summarised.
    content = "a line\n" * (MAX_ON_THE_LOOP // 7)
    world.model.script(Step(calls=[("write_file", {"path": "a", "content": content})]), "Written")
    await world.chat.say(world.owner, "go")
    await world.chat.sees(world.owner, "Written")
    [call] = world.model.requests[-1]["messages"][-2]["tool_calls"]
    assert json.loads(call["function"]["arguments"])["content"] == content
    assert (world.workspace / "a").read_text() == content


def test_output_is_masked_anew_once_it_has_grown():
    output = Output(Config())
    output.add(b"a sk-Abc")
    assert output.text() == output.text() == "a sk-Abc"
    output.add(b"defghijkl123 b")
    assert output.text() == "a [REDACTED] b"


def test_a_part_that_is_not_valid_is_refused_by_its_place():
    with pytest.raises(Rejected, match=r"messages\[0\] has a part that is not valid"):
        messages.read(b'{"messages": [{"role": "user", "content": [{"type": 1}]}]}')


@pytest.mark.slow
async def test_a_large_delivery_is_accepted_ignored_or_refused_as_a_small_one_is(home):
    async with hooked(home, events=["push"]) as world:
        await world.start()
        assert await world.post({"text": "this", "more": PADDING}) == (202, "accepted")
        await world.chat.sees(world.user, "this")
        assert await world.post({"more": PADDING}, event="star") == (200, "ignored")
        status, cause = await world.post(f'{{"more": "{PADDING}'.encode())
        assert status == 400 and "not JSON" in cause


@pytest.mark.slow
async def test_a_large_batch_from_graph_is_read(home):
    async with subscribed(home) as world:
        await world.start()
        assert (await world.post(change("a", encryptedContent=PADDING))).status == 202
        await ended(world, 1)


@pytest.mark.slow
async def test_a_sender_is_told_to_try_again_if_the_reader_of_its_body_fails():
    with pytest.raises(Rejected, match="Send it again") as refusal:
        await BodyReader().read(sys.exit, b" " * (MAX_IN_A_THREAD + 1))
    assert refusal.value.status == 503


@pytest.mark.slow
def test_a_large_mail_is_read_or_refused_as_a_small_one_is():
    mail, content = letter("ana@people.example", "see"), bytes(body.MAX_IN_A_THREAD)
    mail.add_attachment(content, "application", "zip", filename="a.zip")
    assert body.read(bytes(mail)) == ("see\n", [("a.zip", "application/zip", content)])
    with pytest.raises(body.Unreadable, match="its text is over"):
        body.read(b"\n" + b"a" * (body.MAX_IN_A_THREAD + 1))
