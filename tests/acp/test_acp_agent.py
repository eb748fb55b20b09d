"""An outside agent behind Telegram: a scripted one, on the real SDK, in the real sandbox."""

import json
import re
import sys
from pathlib import Path

import aiohttp
import pytest

from tests.gateway.colleague import UNTIL_GO
from tests.gateway.group import new_thread
from tests.gateway.test_cron import add, stored
from tests.harness import make_world
from tests.ports import free_port
from tests.support import is_locked, until

pytestmark = pytest.mark.slow

SCRIPT = str(Path(__file__).parents[1] / "standins/acp_agent.py")
AGENT = {"kind": "acp", "acp": {"command": sys.executable, "args": ["-I", SCRIPT]}}
#: Leaves a process behind that holds a lock for as long as it lives.
LINGER = "sh: setsid flock held sleep 100 >/dev/null 2>&1 & until [ -e held ]; do sleep .1; done"


@pytest.fixture
async def world(home):
    async with make_world(home, "telegram", agent=json.loads(json.dumps(AGENT))) as world:
        world.configure(approvals={"destructive_slash_confirm": False})
        yield world


async def answer(world, text, user=None, *, press="", card=""):
    """All that one turn shows."""
    user = user or world.owner
    before = len(world.chat.history(user))

    def shown():
        return "\n".join(message.text for message in world.chat.history(user)[before:])

    await world.chat.say(user, text)
    if press:
        await world.chat.press(user, await world.card(user, card), press)
    await until(shown)
    await world.idle()
    return shown()


def pid(text):
    return re.search(r"pid (\w+)", text)[1]


def lingers(world):
    return is_locked(world.workspace / "held")


async def test_a_request_becomes_a_card_and_the_agent_is_only_ever_told_once(world):
    await world.start()
    job = world.job()
    assert "told reject_once" in await answer(world, f"ask: {job.command}", press="deny")
    assert job.runs == 0
    assert "told allow_once" in await answer(world, f"ask: {job.command}", press="always")
    assert "told allow_once" in await answer(world, f"ask: {job.command}")  # The gate's grant.
    assert job.runs == 2 and not world.model.requests

    outside = {"kind": "edit", "locations": [{"path": str(world.home.path.parent / "notes")}]}
    for call, told in [
        ({"kind": "execute", "title": "ls"}, "allow_once"),
        ({"kind": "execute", "title": "ls", "kinds": ["allow_always"]}, "cancelled"),
        ({"kind": "execute", "title": "rm -rf /"}, "reject_once"),
        ({"kind": "execute", "raw_input": {"command": ["sh", "-c", "rm -rf /"]}}, "reject_once"),
        ({"kind": "execute", "title": "sudo ls", "kinds": ["allow_once"]}, "cancelled"),
        ({"kind": "execute", "title": "systemctl status"}, "reject_once"),
        ({"kind": "edit", "locations": [{"path": "notes"}]}, "allow_once"),
        ({"kind": "read", "locations": [{"path": str(world.home.env)}]}, "reject_once"),
        (outside, "reject_once"),
    ]:
        assert f"told {told}" in await answer(world, f"permit: {json.dumps(call)}"), call
    unknown = 'permit: {"kind": "other", "title": "Send the invoice"}'
    assert "told allow_once" in await answer(world, unknown, press="once", card="Send the invoice")


async def test_an_expired_request_is_refused_and_can_be_asked_again(world):
    world.configure(approvals={"timeout": 1})
    await world.start()
    job = world.job()
    assert "told reject_once" in await answer(world, f"ask: {job.command}")
    assert job.runs == 0
    world.configure(approvals={"timeout": 1800})
    await world.chat.press(world.owner, await world.card(world.owner, label="again"), "again")
    await world.chat.press(world.owner, await world.card(world.owner, job.command), "once")
    await world.chat.sees(world.owner, "exit 0")
    assert job.runs == 1 and not world.model.requests

    world.configure(approvals={"timeout": 1})
    await answer(world, 'permit: {"title": "Send the invoice"}')
    card = await world.card(world.owner, "Send the invoice", label="again")
    await world.chat.press(world.owner, card, "again")
    await until(lambda: world.chat.screen(world.owner).count("pid ") == 3)  # The agent's to repeat.


async def test_a_message_during_its_turn_queues_and_a_no_with_words_reaches_it_next(world):
    await world.start()
    job = world.job()
    await world.chat.say(world.owner, f"sh: touch began; {UNTIL_GO}\nask: {job.command}")
    await until((world.workspace / "began").exists)
    await world.chat.say(world.owner, "say: heron")
    await world.chat.sees(world.owner, "Queued")
    (world.workspace / "go").touch()
    await world.card(world.owner, job.command)
    await world.chat.say(world.owner, "no, later\nsay: only the logs")
    await until(lambda: world.chat.screen(world.owner).count("pid ") == 3)
    screen = world.chat.screen(world.owner)
    assert job.runs == 0 and "Taken" not in screen
    assert screen.index("reject_once") < screen.index("heron") < screen.rindex("only the logs")


async def test_file_and_terminal_requests_pass_the_guard_and_the_gate(world):
    world.configure(approvals={"ask": ["write *.lock"]})
    world.home.env.write_text("SERVICE_TOKEN=made-up-secret-4711\n")
    await world.start()
    user_home, note = world.home.path.parent, world.workspace / "note"

    async def call(name, **given):
        return await answer(world, f"call: {name}_text_file {json.dumps(given)}")

    await call("write", path=str(note), content="one\ntwo\nthree\n")
    assert note.read_text() == "one\ntwo\nthree\n"
    assert "got two\n\npid" in await call("read", path=str(note), line=2, limit=1)
    assert "not found" in await call("read", path=f"{note}.absent")
    assert "protected" in await call("read", path=str(world.home.env))
    assert "NT/device" in await call("read", path="\\\\.\\pipe\\x")
    for path in (user_home / ".ssh/config", user_home / "notes", world.workspace / "a.lock"):
        assert "error BLOCKED" in await call("write", path=str(path), content="x")
        assert not path.exists()
    assert not world.query("SELECT 1 FROM requests")

    note.write_text("made-up-secret-4711")
    assert "4711" not in await call("read", path=str(note)) + await answer(world, "sh: cat note")

    given = {"command": "printenv", "args": ["A"], "env": [{"name": "A", "value": "b c"}]}
    assert "exit 0 b c" in await answer(world, f"terminal: {json.dumps(given)}")
    job = world.job()
    line = f"terminal: {json.dumps({'command': job.command})}"
    assert "error DENIED" in await answer(world, line, press="deny")
    assert "exit 0" in await answer(world, line, press="once")
    assert job.runs == 1


async def test_the_agent_is_confined_and_its_state_is_one_persons(world, tmp_path):
    (tmp_path / "seed").mkdir()
    (tmp_path / "seed/settings").write_text("seeded")
    world.home.env.write_text("AGENT_COLOUR=teal\nOTHER_COLOUR=plum\n")
    own = {"state": "~/seed", "state_env": ["AGENT_HOME"], "env": ["AGENT_COLOUR"]}
    owners = [f"telegram:{user}" for user in (world.owner, world.other)]
    world.configure(agent={"acp": own}, gateway={"owners": owners})
    await world.start()
    said = await answer(
        world,
        "sh: cat $AGENT_HOME/settings; echo $AGENT_COLOUR$OTHER_COLOUR.; echo diary > ~/mine\n"
        f"sh: cat {world.home.config}; touch {tmp_path}/escaped",
    )
    assert "seededteal." in said and "platforms" not in said
    assert not (tmp_path / "escaped").exists()
    (mine,) = tmp_path.glob(".local/share/**/mine")
    assert "diary" in await answer(world, f"sh: cat {mine}")
    for user in (world.user, world.other):
        assert "exit 1" in await answer(world, f"sh: cat {mine} || cat ~/mine", user)


async def test_a_session_lasts_until_new_and_a_crashed_one_catches_up(world):
    await world.start()
    first = pid(await answer(world, "say: apples\ntool: Looking\nsay: pears"))
    assert [m.text.split()[0] for m in world.chat.history(world.owner)] == ["apples", "Looking"]
    assert "exit 0" in await answer(world, "!echo plums")
    said = await answer(world, "recall")
    assert pid(said) == first and "plums" in said

    said = await answer(world, "crash")
    assert "ended in the middle" in said and "out of luck" in said
    said = await answer(world, "recall")
    assert pid(said) != first and "apples" in said
    assert "heard" in (again := await answer(world, "/retry")) and pid(again) != pid(said)
    await answer(world, "/new")
    assert "apples" not in await answer(world, "recall")


async def test_stop_ends_the_turn_its_card_and_all_that_the_agent_started(world):
    await world.start()
    job = world.job()
    await world.chat.say(world.owner, f"{LINGER}\nask: {job.command}\nhang")
    await world.card(world.owner, job.command)
    await until(lambda: lingers(world))
    await world.chat.say(world.owner, "/stop")
    await until(lambda: not lingers(world))
    assert world.query("SELECT state FROM requests") == [("cancelled",)] and job.runs == 0


async def test_processes_are_capped_and_end_when_idle_or_out_of_time(world):
    world.configure(agent={"acp": {"max_processes": 1, "idle_seconds": 0.2, "turn_seconds": 2}})
    await world.start()
    job = world.job()
    await world.chat.say(world.owner, f"{LINGER}\nask: {job.command}")
    card = await world.card(world.owner, job.command)
    await until(lambda: lingers(world))
    await world.chat.say(world.user, "say: hello")
    await world.chat.sees(world.user, "busy")
    await world.chat.press(world.owner, card, "deny")
    await until(lambda: not lingers(world))
    assert "did not finish within 2 s" in await answer(world, "hang")


async def test_a_turn_cut_off_by_a_kill_is_reported_and_never_replayed(world):
    await world.spawn()
    job = world.job()
    await world.chat.say(world.owner, f"sh: echo x >> began\n{LINGER}\nask: {job.command}")
    card = await world.card(world.owner, job.command)
    await until(lambda: lingers(world))
    await world.kill()
    await until(lambda: not lingers(world))
    await world.chat.press(world.owner, card, "once")
    await world.start()
    await world.chat.sees(world.owner, "The gateway stopped during this turn")
    assert world.query("SELECT state FROM requests") == [("cancelled",)]
    assert job.runs == 0 and (world.workspace / "began").read_text() == "x\n"


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"agent": {"acp": {"command": "no-such-agent"}}}, "ended as it was starting"),
        ({"agent": {"acp": {"env": ["UNSET"]}}}, "UNSET, which is not set"),
        ({"agent": {"acp": {"env": ["SLACK_SIGNING_SECRET"]}}}, "the gateway's own"),
        ({"agent": {"acp": {"command": "head", "args": ["-c20M", "/dev/zero"]}}}, "over 16 MiB"),
    ],
)
async def test_an_agent_that_cannot_start_says_why(world, settings, told):
    world.home.env.write_text("SLACK_SIGNING_SECRET=made-up-secret-4711\n")
    world.configure(**settings)
    await world.start()
    assert told in await answer(world, "say: hello")


async def test_without_a_sandbox_the_agent_starts_only_if_the_operator_said_off(world, monkeypatch):
    from sandbox.local import confinement

    monkeypatch.setattr(confinement, "detect", lambda: confinement.Mechanism("none"))
    await world.start()
    assert "needs the sandbox" in await answer(world, "say: hello")
    world.configure(terminal={"sandbox": "off"})
    await world.chat.say(world.owner, "say: hello")
    await world.chat.sees(world.owner, "pid ")


async def test_an_agent_that_runs_away_is_stopped_and_the_person_hears_why(world):
    world.configure(terminal={"max_processes": 30})
    await world.start()
    hog = "sh: for i in $(seq 40); do sleep 80 & done; wait"
    assert "terminal.max_processes" in await answer(world, hog)
    assert "pid " in await answer(world, "say: hello")


async def test_a_guest_never_reaches_the_agent(world):
    world.configure(platforms={"telegram": {"allow_from": ["*"]}})
    await world.start()
    assert "does not take messages from guests" in await answer(world, "sh: ls", world.stranger)


async def test_a_single_query_needs_no_model_and_nobody_to_ask_means_no(world):
    del world.config["model"]
    world.configure()
    job = world.job()
    done = await world.cli("chat", "-q", f"ask: {job.command}")
    assert "told reject_once" in done.stdout and job.runs == 0, done


@pytest.mark.parametrize(
    ("prompt", "state"),
    [("say: busy", "scheduled"), ("tool: x\ncrash", "completed")],
)
async def test_a_one_off_job_is_tried_again_only_if_it_never_acted(world, prompt, state):
    world.configure(agent={"acp": {"max_processes": 1}})
    await world.start()
    if "busy" in prompt:
        await world.chat.say(world.user, "say: begun\ntool: waiting\nhang")
        await world.chat.sees(world.user, "begun")
    id = add(world, prompt, schedule="in 1s")
    await until(lambda: stored(world, id).last_outcome == "failed")
    await until(lambda: not world.query("SELECT 1 FROM outbox WHERE reply NOT NULL"))
    assert stored(world, id).state == state
    assert ("part of the way" in world.chat.screen(world.owner)) == (state == "completed")


async def test_system_messages_and_the_word_on_silence_reach_the_agent(world):
    port = free_port()
    world.configure(platforms={"api_server": {"key": "k" * 20, "port": port}})
    await world.start()
    messages = [{"role": "system", "content": "IN-FRENCH"}, {"role": "user", "content": "recall"}]
    async with aiohttp.request(
        "POST",
        f"http://127.0.0.1:{port}/v1/chat/completions",
        headers={"Authorization": f"Bearer {'k' * 20}"},
        json={"messages": messages},
    ) as response:
        assert "IN-FRENCH" in await response.text()
    add(world, "recall", schedule="in 1s")
    assert "[SILENT]" in (await world.chat.sees(world.owner, "heard")).text


async def test_a_file_with_masked_values_can_be_edited_but_no_value_moved_or_shown(world):
    await world.start()
    file = world.workspace / "settings.ini"
    real = "debug=1\n[a]\nDB_PASSWORD=first-4711\n[b]\nDB_PASSWORD=other-4711\n"
    file.write_bytes(real.replace("\n", "\r\n").encode())
    shown = re.sub(r"\w+-4711", "[REDACTED]", real)

    async def write(content):
        given = json.dumps({"path": str(file), "content": content})
        return await answer(world, f"call: write_text_file {given}")

    for content in (
        shown + "DB_PASSWORD=[REDACTED]\n",
        shown.replace("DB_PASSWORD", "name", 1),
        "debug=1\n[b]\nDB_PASSWORD=[REDACTED]\n",
        "debug=1\n[b]\nDB_PASSWORD=[REDACTED]\n[a]\nDB_PASSWORD=[REDACTED]\n",
        shown + "$DB_PASSWORD\n",  # A variable that is expanded is not masked.
    ):
        assert "⚠ A write to" in await write(content), content
        assert file.read_text() == real
    assert "⚠" not in await write(shown.replace("debug=1", "debug=0\nmore=1"))
    assert file.read_bytes().decode() == real.replace("=1", "=0\nmore=1").replace("\n", "\r\n")
    assert "-4711" not in world.chat.screen(world.owner) + str(world.audit())


async def test_starting_the_agent_is_recorded_and_a_deny_rule_stops_it(world):
    world.configure(approvals={"deny": ["*acp_agent.py"]})
    await world.start()
    assert "not started. The operator forbids this." in await answer(world, "hello")
    world.configure(approvals={"deny": [], "ask": ["*"]})
    assert "not started" not in await answer(world, "hello")
    starts = world.query(
        "SELECT outcome FROM audit WHERE instr(details, 'acp agent') AND event = 'decision'"
    )
    assert starts == [("blocked",), ("allowed",)]


async def test_in_a_shared_thread_the_agent_hears_the_others_and_who_they_are(world):
    await world.start()
    thread = new_thread(world)
    await thread.say(world.owner, "/share", "now shared")
    await thread.say(world.user, "apples", "")
    await until(lambda: len(world.query("SELECT 1 FROM history")) == 2)
    said = await thread.say(world.other, "recall", "apples")
    assert f"telegram:{world.user}" in said and f"telegram:{world.other}" in said
