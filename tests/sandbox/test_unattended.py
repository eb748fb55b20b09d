"""No command waits for a person, whatever the environment or git's settings name."""

import pytest

from approvals.actions import Kind, Place
from tests.sandbox.driver import driving
from tests.support import program

WAITS = "sleep 600 #"
NAMES = ("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GIT_PAGER", "OTHER_EDITOR")
HISTORY = "git init -q; for n in 1 2; do echo $n > f; git add f; git commit -qm $n; done"


@pytest.fixture
async def box(home, tmp_path, monkeypatch):
    program("bwrap")
    monkeypatch.setenv("TERM", "xterm")
    for name in (*NAMES, "GIT_ASKPASS"):
        monkeypatch.setenv(name, WAITS)
    (tmp_path / ".gitconfig").write_text(
        "[user]\nname = t\nemail = t@example.org\n"
        f'[core]\neditor = "{WAITS}"\npager = "{WAITS}"\n[sequence]\neditor = "{WAITS}"\n'
    )
    async with driving(home, {"env_passthrough": ["GIT_EDITOR", "VISUAL"]}) as box:
        yield box


@pytest.mark.parametrize("place", list(Place))
async def test_an_editor_ends_at_once_and_says_what_to_do(box, place):
    await box.output(HISTORY)
    for command, advice in {
        "git commit --allow-empty": "-m or -F FILE",
        "git tag -a v1": "-m or -F FILE",
        "git rebase -i HEAD~": "GIT_SEQUENCE_EDITOR=true",
        'sh -c "${OTHER_EDITOR:-$VISUAL} f"': "crontab FILE",
        "$EDITOR +3 f": "crontab FILE",  # Split at spaces, as by npm and Debian's crontab.
    }.items():
        outcome = await box.run(command, place=place)
        assert outcome.status and advice in outcome.output, outcome.text
    asking = "printf 'protocol=https\\nhost=example.org\\n' | git credential fill"
    assert "prompts disabled" in (await box.run(asking, place=place)).output


async def test_code_meets_the_same_editor(box):
    await box.output(HISTORY)
    code = "import os; os.system('git commit --amend')"
    assert "-m or -F FILE" in await box.output(code, kind=Kind.CODE)


async def test_an_editor_that_the_command_chooses_is_used(box):
    await box.output(HISTORY)
    await box.output("git -c core.editor='sed -i s/2/two/' commit --amend")
    assert await box.output("git log -1 --format=%s") == "two"
    await box.output("GIT_EDITOR=true git commit --amend && GIT_EDITOR=true git rebase -i HEAD~")
    await box.output("GIT_SEQUENCE_EDITOR='sed -i s/^pick/drop/' git rebase -i HEAD~")
    assert await box.output("git log --format=%s") == "1"


@pytest.mark.slow
async def test_vim_ends_unless_it_is_scripted(box):
    vim = program("vim")
    outcome = await box.run(f"{vim} one two")
    assert outcome.status == 1 and "No editor can open here" in outcome.output
    assert (
        await box.output(f"{vim} -c 'normal ihello' -c wq one >/dev/null 2>&1; cat one") == "hello"
    )
