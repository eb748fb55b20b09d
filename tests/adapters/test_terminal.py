"""The terminal adapter in a real process, on pipes and on a pseudo-terminal."""

import json
import re
import subprocess
import sys
import termios
from pathlib import Path

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st

from adapters.terminal.markdown import finished_length, render
from adapters.terminal.screen import MAX_LINE, harmless
from tests.support import clean_env

HOST = [sys.executable, str(Path(__file__).with_name("terminal_host.py"))]
PROMPT = "Choice [o/s/a/D]:"


@pytest.fixture
def events(tmp_path):
    """What reached the gateway."""
    log = tmp_path / "events"
    log.touch()
    return lambda column=1: [json.loads(line)[column] for line in log.read_text().splitlines()]


@pytest.fixture
def piped(home, tmp_path):
    def run(**stdin):
        done = subprocess.run(HOST, cwd=tmp_path, env=clean_env(home), capture_output=True, **stdin)
        assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
        return done.stdout.decode()

    return run


@pytest.fixture
def tty(home, tmp_path):
    children = []

    def start(term="xterm", columns=80):
        env = clean_env(home, TERM=term)
        options = {"encoding": "utf-8", "timeout": 40, "dimensions": (24, columns)}
        child = pexpect.spawn(HOST[0], HOST[1:], cwd=tmp_path, env=env, **options)
        children.append(child)
        child.expect_exact(">")
        return child

    yield start
    for child in children:
        child.close(force=True)


def end(child):
    child.sendeof()
    child.expect(pexpect.EOF)
    assert child.wait() == 0, child.before
    return child.before


def test_piped_lines_wait_their_turn_and_answer_cards(piped, events):
    out = piped(
        input=b"card\no\ncard\n S \ncard\nalways\ncard\n\n\ncard\nwhy?\nd\no\nimports\ncard"
    )
    presses = [what.removesuffix(" rm -r x") for what in events() if what != "card"]
    assert presses == [
        *("press Allow once", "press Allow this session", "press Always allow", "press Deny"),
        *("why?", "press Deny", "o", "imports", "press Deny"),
    ]
    assert set(events(2)) == {0}
    assert (
        f"rm -r x\n\n    [o]nce | [s]ession | [a]lways | [d]eny\n\n    {PROMPT} o\nDecided" in out
    )
    assert (
        out.count("DANGEROUS") == out.count("Decided") == 6 and "set()" in out and "\x1b" not in out
    )


def test_the_prompt_offers_only_what_the_card_does(piped, events):
    out = piped(input=b"card Once,Always,Cancel\ns\n\nexpire\no\n#1\n")
    assert "[o]nce | [a]lways | [c]ancel" in out and "Choice [o/a/C]:" in out
    assert events()[1:] == ["press Cancel rm -r x", "expire", "o", "press again"]


def test_an_answer_goes_to_the_card_printed_above_it(piped, events):
    out = piped(input=b"cards\no\nd\n")
    assert events()[1:] == ["press Allow once second", "press Deny first"]
    assert out.rindex("      first") > out.index(f"{PROMPT} o")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(piped, events, tmp_path, encoding):
    (tmp_path / "in").write_bytes(f"é\r\n{'x' * 3 * MAX_LINE}\r\nb".encode(encoding))
    for _ in range(2):
        with open(tmp_path / "in") as file:
            assert piped(stdin=file) == "got é\ngot b\n"
    assert len(set(events(0))) == 4


def test_no_input_is_no_output(piped):
    assert piped(stdin=subprocess.DEVNULL) == ""


def test_a_streamed_answer_is_printed_once(piped, tmp_path):
    (tmp_path / "go").touch()
    assert piped(input=b"stream\n") == "**One**\n\nTwo and `three`\n"


def test_quitting_does_not_wait_for_an_open_pipe(home, tmp_path):
    with subprocess.Popen(HOST, cwd=tmp_path, env=clean_env(home), stdin=subprocess.PIPE) as child:
        child.stdin.write(b"/quit\n")
        child.stdin.flush()
        assert child.wait(40) == 0


def test_a_closed_output_ends_the_chat_quietly(home, tmp_path, events):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(HOST, cwd=tmp_path, env=clean_env(home), **pipes) as child:
        child.stdout.close()
        assert child.communicate(b"a\nb\n")[1] == b"Banner\n"
    assert (child.returncode, events()) == (0, ["a"])


def test_output_cannot_control_the_terminal(piped, tty):
    child = tty()
    child.sendline("nasty")
    child.expect_exact("1,234 bytes")
    for out in (child.before, piped(input=b"nasty\n")):
        assert out.count(r"a\x1b]0;title\x07b\x9b2Jc\rd") == out.count("<tag>") == 4
        assert not any(code in out for code in ("\x1b]", "\x07", "\x9b", "\u202e", "\x1b[5m"))


def test_a_terminal_streams_completes_stops_and_ends(tty, events, tmp_path):
    child = tty()
    child.sendline("stream")
    child.expect_exact("\x1b[1mOne\x1b[0m")
    child.expect_exact("Tw")
    child.sendintr()
    child.expect_exact("got /stop")
    (tmp_path / "go").touch()
    child.expect_exact("three\x1b[0m")
    child.send("/who")
    child.expect_exact("your id")
    child.send("\t")
    child.expect_exact("ami")
    child.sendline()
    child.expect_exact("got /whoami")
    child.sendline("card")
    child.expect_exact(PROMPT)
    assert "Decided: Deny" in end(child)
    assert events() == ["stream", "/stop", "/whoami", "card", "press Deny rm -r x"]


@pytest.mark.parametrize(("term", "early"), [("xterm", "always"), ("dumb", "always\n")])
def test_what_was_typed_before_a_card_cannot_answer_it(tty, events, tmp_path, term, early):
    child = tty(term)
    child.sendline("late")
    child.expect_exact("thinking")
    child.send(early)
    child.expect_exact("always")
    (tmp_path / "go").touch()
    child.expect_exact(PROMPT)
    child.sendline()
    child.expect_exact("Decided")
    assert events() == ["late", "press Deny rm -r x"]
    if term == "xterm":
        child.sendline(" mine")
        child.expect_exact("got always mine")


@pytest.mark.parametrize("columns", [5, 12, 80])
def test_yolo_shows_in_red_at_any_width(tty, columns):
    child = tty(columns=columns)
    assert "\x1b[1;31mBanner" in child.before
    child.sendline("/yolo")
    child.expect(r"\x1b\[0;31;1m(⚠ )?YOLO")


def test_quitting_leaves_the_terminal_as_it_was(tty, tmp_path):
    child = tty()
    assert not termios.tcgetattr(child.child_fd)[3] & termios.ICANON
    child.sendline("my secret")
    child.expect_exact("got my secret")
    child.sendline("/quit")
    child.expect(pexpect.EOF)
    wanted = termios.ICANON | termios.ECHO | termios.ISIG
    assert termios.tcgetattr(child.child_fd)[3] & wanted == wanted
    assert child.before.rfind("\x1b[?25h") > child.before.rfind("\x1b[?25l")  # The cursor is back.
    assert child.wait() == 0
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["events"]


def test_a_code_block_is_not_finished_at_its_blank_lines():
    text = "Intro\n\n```sh\na\n\nb\n```\n\nNext"
    assert text[finished_length(text[:-9]) :].startswith("```sh")
    assert text[finished_length(text) :] == "Next"


def test_emoji_and_joined_scripts_are_left_alone():
    assert harmless("⚠️ 👩‍💻 می‌خواهم r\u200dm") == "⚠️ 👩‍💻 می‌خواهم r\\u200dm"


PIECES = [
    "&#27;",
    "&#13;",
    "&#x9b;",
    "&#x202e;",
    "\x1b",
    "\x07",
    "```\n",
    "\n",
    "[a](b)",
    "# ",
    "|",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3)).map("".join))
def test_rendered_markdown_holds_no_control_but_colour(text):
    out = re.sub(r"\x1b\[[\d;]*m", "", render(harmless(text), 40))
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", out)
