"""The real program in a terminal, and through pipes."""

import pexpect
import pytest

from core.database import reading
from tests.harness import make_world
from tests.support import GATEHOUSE, clean_env, cli


def test_a_first_run_needs_no_account_and_still_passes_the_gate(home):
    lines = "hello\n!mkdir a b\n!rm -r a\no\n!rm -r b\n\n!grep 'unterminated\n"
    result = cli(home, "gateway", "run", "--chat", input=lines)
    assert result.returncode == 0, result.stderr
    assert "OPENAI_API_KEY" in result.stdout and "[o/s/a/D]" in result.stdout
    assert "malformed executable payload" in result.stdout
    assert [path.name for path in (home.path.parent / "gatehouse-workspace").iterdir()] == ["b"]
    assert home.env.stat().st_mode & 0o777 == home.database.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
async def test_a_single_query_denies_what_would_ask_unless_told_otherwise(home):
    async with make_world(home) as world:
        job = world.job()
        plain = await world.cli("chat", "-q", "hello")
        assert (plain.returncode, plain.stdout) == (0, "echo: hello\n")
        denied = await world.cli("chat", "-q", f"run: {job.command}")
        assert denied.returncode == 1 and "nobody is here" in denied.stdout and not job.runs
        yolo = await world.cli("--yolo", "chat", "-q", f"!{job.command}")
        assert "YOLO mode" in yolo.stderr and job.runs == 1


def test_quit_with_delete_asks_unless_told_not_to(home):

    def remembered():
        with reading(home) as db:
            return bool(db.execute("SELECT 1 FROM history").fetchone())

    assert "Forget" in cli(home, "chat", input="!true\n/quit --delete\nd\n").stdout
    assert remembered()
    unasked = cli(home, "chat", input="/exit --delete\n!touch late\n", HERMES_TUI_NO_CONFIRM="1")
    assert "Forget" not in unasked.stdout and not remembered()


def test_quit_at_a_card_denies_it_and_leaves(home):
    said = cli(home, "chat", input="!mkdir a\n!rm -r a\n/quit\no\n").stdout
    assert "Denied by" in said and "not an answer" not in said
    assert (home.path.parent / "gatehouse-workspace/a").exists()


def test_each_typed_answer_shows_its_verdict_once(home):
    said = cli(home, "chat", input="!rm -r a\n/deny\n!rm -r a\n/deny\n").stdout
    assert said.count("Denied by") == 2


def test_a_single_typed_command_fails_when_the_command_does(home):
    assert [cli(home, "chat", "-q", each).returncode for each in ("!true", "!false")] == [0, 1]


def test_yolo_shows_in_the_banner_and_the_status_bar(home):
    env = clean_env(home, TERM="xterm", GATEHOUSE_YOLO_MODE="1")
    chat = pexpect.spawn(
        GATEHOUSE[0], [*GATEHOUSE[1:], "chat"], env=env, timeout=60, encoding="utf-8"
    )
    try:
        chat.expect("all approval prompts bypassed")
        chat.expect("/help")
        chat.sendline("/yolo")
        chat.expect("YOLO mode OFF")
        chat.sendline("!rm -r nothing")
        chat.expect_exact("[o/s/a/D]")
        chat.sendline("")
        chat.expect("DENIED")
        chat.sendline("/quit")
        chat.expect(pexpect.EOF)
        assert chat.wait() == 0
    finally:
        chat.close(force=True)


def test_mode_off_is_marked_like_yolo_and_yolo_off_does_not_claim_to_end_it(home):
    home.config.write_text("approvals:\n  mode: off\n")
    assert "YOLO mode" in cli(home, "chat", "-q", "!true").stderr
    env = clean_env(home, TERM="xterm")
    chat = pexpect.spawn(
        GATEHOUSE[0], [*GATEHOUSE[1:], "chat"], env=env, timeout=60, encoding="utf-8"
    )
    try:
        chat.expect("Type a message")
        chat.expect("⚠ YOLO")  # The banner has gone by, so this is the status bar.
        chat.sendline("/yolo off")
        chat.expect("still run without asking")
    finally:
        chat.close(force=True)
