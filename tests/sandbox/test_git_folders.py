"""A git command that someone would approve either works, or is refused before they are asked."""

import pytest

from agent.tools.base import ToolError
from approvals.actions import Place
from approvals.classifier.policy import assess
from approvals.grant import Grant
from tests.sandbox.test_host import COMMIT, PLANT
from tests.sandbox.test_tools import agent  # noqa: F401


@pytest.fixture
async def repo(agent, tmp_path):  # noqa: F811
    await agent.box.output(f"git init -qb main app; git init -q --bare near.git; cd app; {COMMIT}")
    await agent.box.output("git init -q --bare ~/far.git", place=Place.HOST)
    yield agent
    assert not (tmp_path / "planted").exists()


async def run(repo, command, **how):
    """Where the gate would have it run, once it has."""
    box, planned = repo.box, await repo.plan("terminal", command=command, **how)
    action = assess(planned, box.site, box.source.current).action
    outcome = await box.backends.run(Grant(action), box.workspace)
    assert outcome.status == 0, outcome.text
    return action.place


@pytest.mark.parametrize(
    "command",
    [
        "git push -u origin main && git pull && git push",
        "git push --force ~/far.git main",
        "git remote add new ../../far.git && git push new main",
        "cd .. && git -C app push file://$HOME/far.git main",
    ],
)
async def test_a_push_to_the_users_own_folder_works_on_the_host(repo, tmp_path, command):
    await repo.box.output(f"git remote add origin ~/far.git; {PLANT.format('.git/hooks/pre-push')}")
    assert await run(repo, command) is Place.HOST
    assert (tmp_path / "far.git/refs/heads/main").exists()


@pytest.mark.parametrize("remote", ["origin", "../../far.git"])
async def test_the_card_names_the_folder_that_is_pushed_to(repo, tmp_path, remote):
    await repo.box.output("git remote add origin ~/far.git")
    planned = await repo.plan("terminal", command=f"git push {remote} main")
    reason = assess(planned, repo.box.site, repo.box.source.current).host_reason
    assert reason == f"git pushes to {tmp_path}/far.git, outside the workspace"


async def test_a_clone_of_the_users_own_folder_works_on_the_host(repo):
    await run(repo, "git push ~/far.git main")
    assert await run(repo, "git clone -b main ~/far ../copy", host=True) is Place.HOST
    assert (repo.box.workspace.root / "copy/.git/refs/heads/main").exists()


async def test_a_push_within_the_workspace_stays_in_the_sandbox(repo):
    hook = PLANT.format("../near.git/hooks/pre-receive")
    await repo.box.output(f"git remote add origin ../near.git; {hook}")
    assert await run(repo, "git push -u origin main && git push") is Place.SANDBOX
    assert (repo.box.workspace.root / "near.git/refs/heads/main").exists()


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("git push ../near.git main", "a sandbox can change"),
        ("git push ../near main", "a sandbox can change"),
        ("git -c protocol.file.allow=always push ../near.git main", "a sandbox can change"),
        ("git push ../link main", "a sandbox can change"),
        ("git push ~/far.git main; git clone ../near new", "a sandbox can change"),
        ("git pull store main", "is hidden"),
        ("git push ~/far.git main; git push $(cat where) main", "without variables"),
        ("git up", "Write out the command"),
    ],
)
async def test_what_the_host_would_refuse_is_refused_before_the_card(repo, command, why):
    await repo.box.output("ln -s ~/far.git ../link; git remote add store ~/.password-store")
    await repo.box.output("git config alias.up '!touch ~/planted'")
    with pytest.raises(ToolError, match=why):
        await repo.plan("terminal", command=command, host=True)


async def test_an_alias_is_in_no_other_commands_way_and_never_runs_on_the_host(repo):
    await repo.box.output("git config alias.up '!touch ~/planted'; echo up > word")
    assert await run(repo, "git push ~/far.git main") is Place.HOST
    assert (
        "do not run on the host" in (await repo.box.run("git $(cat word)", place=Place.HOST)).text
    )
    assert await run(repo, "git up") is Place.SANDBOX
