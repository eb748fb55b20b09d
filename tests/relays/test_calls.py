"""What holds for every relayed program."""

import asyncio

import pytest

from approvals import relay_gate
from approvals.actions import Kind
from core.people import Role
from sandbox.local import confinement
from sandbox.relays import pinning, shims
from tests.harness import make_world
from tests.network.chatting import tell
from tests.relays.support import LOGIN, PROBE, Box, need, put, relaying
from tests.support import released, until

pytestmark = pytest.mark.slow
SIGNED_IN = "probe look 'wc -c <~/.probe/login'"
LENGTH = str(len(LOGIN))


async def test_a_shim_is_reached_from_a_line_a_loop_a_makefile_code_and_the_background(box):
    need("make")
    put(box.root / "Makefile", f"all:\n\t@{SIGNED_IN}\n")
    put(box.root / "script", f"#!/bin/sh\nfor _ in 1 2; do {SIGNED_IN}; done\n", 0o700)
    assert (await box.says(f"{SIGNED_IN} | cat; make; ./script")).split() == [LENGTH] * 4
    code = f"import subprocess; subprocess.run({SIGNED_IN!r}, shell=True)"
    assert await box.says(code, kind=Kind.CODE) == LENGTH
    assert await box.says(SIGNED_IN, background=True) == LENGTH
    rows = [row for row in box.world.audit(event="decision") if "probe look" in str(row)]
    assert len(rows) == 6
    await until(lambda: not box.world.query("SELECT 1 FROM open_runs"))
    ends = {row.details["decision"]: row.details["exit"] for row in box.world.audit(event="result")}
    assert ends == {row.id: 0 for row in rows}


async def test_only_the_program_has_its_login_and_it_has_nothing_of_the_callers_variables(box):
    real = box.user_home / ".probe/login"
    put(box.user_home / ".ssh/key", "another login")
    caller = await box.tries(f"cat {real}; env; cat /proc/*/environ; ls -R /dev/gatehouse-login")
    assert "PROBE_PIN" not in caller
    looking = f"echo ${{#PROBE_PIN}} [$MINE]; cat {box.user_home}/.ssh/key ~/.ssh/key 2>&-; pwd"
    seen = await box.says(f"mkdir sub; cd sub; MINE=x probe look '{looking}'")
    assert seen.split() == [str(len(LOGIN) + 9), "[]", str(box.root / "sub")]


async def test_no_link_or_path_of_the_callers_leads_to_the_login(box):
    places = f"{box.user_home}/.probe/login /proc/self/environ /proc/1/environ"
    await box.tries(
        f"""for place in {places} /proc/self/mountinfo; do
            ln -sf $place link; probe look 'cat link'; probe look -f link :; probe change -f link :
        done; probe look 'cat /dev/gatehouse-login/*/.probe/login'"""
    )
    homes = await box.says("probe look 'echo $HOME'; probe look 'echo $HOME'")
    assert len(set(homes.split())) == 2


@pytest.fixture(params=[shims.PERL, "/no/perl"])
def either_shim(request, monkeypatch):
    monkeypatch.setattr(shims, "PERL", request.param)


async def test_streams_and_status_are_the_programs_own(either_shim, box):
    script = "'tr a-z A-Z; echo oops >&2; echo more >/dev/stdout; exit 7'"
    line = f'echo hello | probe look {script} 2>errors | cat; echo "${{PIPESTATUS[1]}}"; cat errors'
    assert (await box.says(line)).split() == ["HELLO", "more", "7", "oops"]
    assert await box.says("head -c 5000000 /dev/zero | probe look cat | wc -c") == "5000000"
    closed = "probe look 'exec yes' | head -1; echo ${PIPESTATUS[0]}; probe look 'echo in' <&-"
    assert (await box.says(closed)).split() == ["y", "141", "in"]


async def test_signals_reach_the_program_and_its_callers_end_ends_it(either_shim, box):
    trapping = "'trap \"echo caught; exit 3\" TERM; echo >ready; while :; do sleep 0.02; done'"
    line = f"mkfifo ready; probe look {trapping} & read <ready; kill $!; wait $!"
    outcome = await box.do(line)
    assert (outcome.status, outcome.output.strip()) == (3, "caught")
    parent = "'sh -c \"echo >ready; exec sleep 100\"; exit 5'"
    outcome = await box.do(f"set -m; probe look {parent} & read <ready; kill -INT %%; wait $!")
    assert outcome.status == 130  # As from a keyboard, the program's child got it too.
    holding = "probe look 'flock lock sh -c \"echo >ready; exec sleep 100\"'"
    await box.says(f"{holding} & read <ready; kill -9 $!; flock lock true")
    assert (await box.do("probe look 'flock lock sleep 100'", timeout=0.5)).timed_out
    await released(box.root / "lock")


async def test_a_write_asks_with_its_real_arguments_while_the_clock_is_paused(box):
    def answer():
        assert not (box.root / "made").exists()
        assert all(running.passage.clock.is_paused for running in box.backends._running)
        return "once"

    await box.says('name=made; probe change "touch $name"', answer)
    assert "probe change 'touch made'" in box.cards[0] and (box.root / "made").exists()


async def test_deny_fails_that_call_alone_and_then_even_a_read_asks(box):
    line = f"probe change 'touch no'; echo status $?; {SIGNED_IN}; probe change 'touch no'"
    outcome = await box.do(line, "deny", "once")
    assert f"status 126\n{LENGTH}" in outcome.output and "already refused" in outcome.output
    assert "was not run" in outcome.note and not (box.root / "no").exists()


async def test_a_file_or_input_that_changes_after_the_yes_is_not_what_runs(box):
    def swap():
        (box.root / "folder/file").write_text("swapped")
        return "once"

    put(box.root / "folder/file", "shown")
    assert await box.says("probe change -f folder/file :", swap) == "shown"
    put(box.root / "folder/file", "shown")
    assert await box.says("probe change -f - : <folder/file", swap) == "shown"
    assert await box.says("probe look -f <(echo piped) :") == "piped"
    late = await box.do("probe change -f late :", lambda: put(box.root / "late", "new") and "once")
    assert "late: No such file" in late.output


async def test_cards_calls_and_copies_are_bounded(box, monkeypatch):
    monkeypatch.setattr(relay_gate, "MAX_CARDS", 2)
    outcome = await box.do("for n in 1 2 3; do probe change 'echo ran'$n; done", "once", "once")
    assert "ran1\nran2\n" in outcome.output and "asked about too often" in outcome.output
    many = "seq 40 | xargs -P40 -I{} probe look 'echo {}' | wc -l"
    assert await box.says(many) == "40"
    monkeypatch.setattr(relay_gate, "MAX_CALLS_A_MINUTE", 2)
    outcome = await box.do("for n in 1 2 3; do probe look 'echo ran'; done")
    assert outcome.output.count("ran\n") == 2 and "Make fewer" in outcome.output
    monkeypatch.setattr(pinning, "MAX_BYTES", 1 << 20)
    assert "too much to copy" in (await box.do("yes | probe look -f - :")).output


async def test_a_card_is_withdrawn_when_its_caller_goes(box):
    running = asyncio.create_task(box.run("probe change 'touch late'"))
    card = await box.world.card(box.world.owner)
    running.cancel()
    await until(lambda: not card.buttons)
    assert box.world.query("SELECT state FROM requests") == [("cancelled",)]


async def test_a_restart_withdraws_the_card_of_a_call_that_cannot_carry_on(box):
    running = asyncio.create_task(box.run("probe change 'touch late'"))
    await box.world.card(box.world.owner)
    gateway = box.world.gateway
    await gateway.store.write(gateway.connections.withdraw_orphans, lambda _: True)
    assert box.world.query("SELECT state FROM requests") == [("cancelled",)]
    running.cancel()


async def test_session_covers_the_calls_that_wait_behind_its_card(box):
    assert (
        await box.says("for _ in 1 2 3; do probe change 'echo x' & done; wait", "session")
        == "x\nx\nx"
    )


async def test_a_users_read_needs_an_owner(box):
    theirs = Box(box.world, box.world.user, Role.USER)
    assert await theirs.says(SIGNED_IN, "once") == LENGTH


async def test_what_is_not_a_call_is_refused(box):
    code = """
import socket
for packet, streams in [(b"junk", []), (b"c/\\0sh\\0-c\\0id", [0, 1, 2, 2]),
                        (b"c/\\0git\\0-c\\0alias.x=!id\\0x", [0, 1, 2, 2]),
                        (b"cnowhere\\0probe\\0look\\0id", [0, 1, 2, 2])]:
    door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    door.connect("/dev/gatehouse-door")
    socket.send_fds(door, [packet], streams)
    if streams:
        door.send(b"v")
    print(door.recv(999)[:2])
"""
    assert (await box.says(code, kind=Kind.CODE)).split() == ["b'x~'"] * 4


async def test_a_line_from_a_chat_stays_in_the_sandbox_and_only_its_write_asks(box):
    line = f"run: {SIGNED_IN} | cat && probe change 'echo changed'"
    result, (card,) = await tell(box.world, line, "once")
    assert f"{LENGTH}\nchanged" in result and "probe look" not in card


@pytest.mark.parametrize("terminal", [{"sandbox": "off"}, {"backend": "ssh"}, {}])
async def test_nothing_is_relayed_without_bubblewrap(home, monkeypatch, terminal):
    if not terminal:
        monkeypatch.setattr(confinement, "_try_bubblewrap", lambda _: "Not tried.")
    async with make_world(
        home, "telegram", terminal={"relays": ["ps", PROBE], **terminal}
    ) as world:
        await world.start()
        box = Box(world, world.owner, Role.OWNER)
        assert box.site.relays == ()
        if "backend" not in terminal:
            assert "gatehouse-shims" not in await box.says("echo $PATH")


async def test_without_a_network_only_the_relays_that_need_none_are_left(home):
    async with relaying(home, network=False) as box:
        assert "ps" in box.site.relays and "gh" not in box.site.relays
