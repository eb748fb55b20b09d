"""The sandbox that is built while a card is open."""

import asyncio
import random
import shlex
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from approvals.actions import Place
from sandbox import spare
from tests.sandbox.driver import configure, driving
from tests.support import program, until

IN_SPARE = "[[ $BASH_EXECUTION_STRING = *mountinf[o]* ]] && echo spare || echo fresh"


@pytest.fixture
async def box(home, monkeypatch):
    program("bwrap")
    monkeypatch.setattr(spare, "BUILD_AFTER_SECONDS", 0)
    async with driving(home) as box:
        yield box


def waiting_shells(box):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words, state = (process / "cmdline").read_bytes(), (process / "stat").read_text()
            here = (process / "cwd").readlink().is_relative_to(box.workspace.root)
        except OSError:
            continue
        found += [process] * (here and b"mountinfo" in words and "(bash) S" in state)
    return found


@asynccontextmanager
async def card_open(box, text="true", **how):
    with box.backends.expecting(box.grant(text, **how).action, box.workspace):
        await until(lambda: waiting_shells(box))
        yield


async def after_a_card(box, text):
    async with card_open(box, text):
        return await box.run(text)


async def test_an_approved_command_runs_in_the_spare_and_the_next_in_a_new_sandbox(box):
    assert (await after_a_card(box, IN_SPARE)).output == "spare\n"
    assert await box.output(IN_SPARE) == "fresh"


@pytest.mark.parametrize(
    "text",
    [
        "cat; echo $# $0 $SECONDS; exit 3",
        "true\nno-such-program",
        "compgen -v _; ls /proc/self/fd; readlink /proc/self/fd/0",
        "env | grep -v GATEHOUSE_RUN | sort",
        "cat $GATEHOUSE_HOME/.env; touch /etc/a",
    ],
)
async def test_a_command_cannot_tell_the_difference(box, text):
    assert await after_a_card(box, text) == await box.run(text)


async def test_text_arrives_unchanged(box):
    letters, chance = " \t\n\\'\"$`!*a\xe9\u65e5\U0001f600\x01\x7f", random.Random(1)
    for length in (1, 5, 30, 200):
        for alphabet in (letters, letters[:-2]):
            text = "".join(chance.choices(alphabet, k=length))
            async with card_open(box):
                await box.run(f"printf %s {shlex.quote(text)} > said")
            assert (box.workspace.root / "said").read_text() == text


async def test_without_a_yes_nothing_runs_and_the_shell_goes(box):
    async with card_open(box, "touch ran"):
        assert b"touch ran" not in (waiting_shells(box)[0] / "cmdline").read_bytes()
    await until(lambda: not waiting_shells(box))
    assert not (box.workspace.root / "ran").exists()


async def test_a_credential_store_made_while_the_card_is_open_is_hidden(box, tmp_path):
    async with card_open(box):
        (tmp_path / ".netrc").write_text("password hunter2")
        outcome = await box.run(f"{IN_SPARE}; cat ~/.netrc")
    assert outcome.output.startswith("fresh") and "hunter2" not in outcome.output


async def test_a_credential_store_replaced_while_the_card_is_open_stays_hidden(box, tmp_path):
    (tmp_path / ".netrc").write_text("password old")
    async with card_open(box):
        (tmp_path / "new").write_text("password hunter2")
        (tmp_path / "new").replace(tmp_path / ".netrc")
        outcome = await box.run(f"{IN_SPARE}; cat ~/.netrc")
    assert outcome.output.startswith("fresh") and "hunter2" not in outcome.output


async def test_it_runs_in_the_folder_that_now_has_the_approved_name(box):
    await box.output("mkdir site && cd site")
    site = box.workspace.root / "site"
    async with card_open(box):
        site.rename(site.with_name("kept"))
        site.mkdir()
        await box.output("touch here")
    assert (site / "here").exists()


async def test_new_settings_and_other_people_get_a_sandbox_of_their_own(box):
    async with card_open(box):
        assert await box.of("2002").output(IN_SPARE) == "fresh"
        assert await box.output(IN_SPARE, place=Place.HOST) == "fresh"
        configure(box.source.home, {"network": False})
        await until(lambda: not box.source.current.terminal.network)
        assert await box.output(IN_SPARE) == "fresh"


async def test_many_cards_hold_one_shell_and_closing_ends_it(box):
    async def wait(other):
        with other.backends.expecting(other.grant("true").action, other.workspace):
            await asyncio.Event().wait()

    async with card_open(box):
        cards = [asyncio.create_task(wait(box)) for _ in range(50)]
        await box.of("2002").output("true")
        assert len(waiting_shells(box)) == 1
        await box.backends.close()
        await until(lambda: not waiting_shells(box))
    for card in cards:
        card.cancel()
