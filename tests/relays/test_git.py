"""Real git, over HTTPS and SSH, with a login that its caller never has."""

import getpass
import os
import socket
import subprocess

import pytest

from tests.relays.support import LOGIN, git_backend, need, put, relaying
from tests.support import program, until

pytestmark = pytest.mark.slow
COMMIT = "git commit -q --allow-empty -m"
WHO = "[user]\nname = Ana\nemail = ana@example.org\n[init]\ndefaultBranch = main\n"


@pytest.fixture
def origin(tmp_path):
    """A bare repository with two commits and a tag, where no sandbox can write."""
    put(tmp_path / ".gitconfig", WHO)
    script = f"git init -q seed; cd seed; {COMMIT} one; {COMMIT} two; git tag -am first v1"
    script += "; git clone -q --bare . ../app.git"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    return tmp_path / "app.git"


def refs(origin):
    words = ["git", "-C", origin, "for-each-ref", "--format=%(refname:short) %(subject)"]
    return subprocess.check_output(words, text=True).splitlines()


@pytest.fixture
def over_https(service, origin, tmp_path):
    service.answers |= dict.fromkeys(("/info/refs", "-pack"), git_backend(tmp_path))
    settings = f"[credential]\nhelper = store\n[http]\nsslCAInfo = {service.authority}\n"
    put(tmp_path / ".gitconfig", WHO + settings)
    put(tmp_path / ".git-credentials", f"https://ana:{LOGIN}@{service.host}\n")
    return f"{service.url}/app.git"


@pytest.fixture
async def over_ssh(origin, tmp_path):
    need("ssh", "ssh-keygen")
    keys = tmp_path / ".ssh"
    keys.mkdir()
    for name in ("host", "work"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name])
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    put(keys / "known_hosts", f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    alias = f"Host box\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\n"
    put(keys / "config", f"{alias}IdentityFile {keys}/work\n# {LOGIN}\n")
    options = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": keys / "host",
        "AuthorizedKeysFile": keys / "work.pub",
        "ForceCommand": 'git-shell -c "$SSH_ORIGINAL_COMMAND"',
        "SetEnv": f"HOME={tmp_path}",
        "PidFile": "none",
        "StrictModes": "no",
        "UsePAM": "yes",  # Without it, an account that has no password counts as locked.
    }
    words = [f"-o{name}={value}" for name, value in options.items()]
    with subprocess.Popen(
        [program("sshd"), "-D", "-E", keys / "log", "-f", os.devnull, *words]
    ) as sshd:
        await until(lambda: (keys / "log").exists() and "listening" in (keys / "log").read_text())
        yield f"box:{origin}"
        sshd.terminate()


async def test_everyday_work_over_https_asks_only_to_push(box, over_https, origin):
    await box.says(f"git clone -q --depth 1 --no-single-branch {over_https} app")
    assert await box.says("cd app; git log --format=%s") == "two"
    assert (
        await box.says("git fetch -q --unshallow; git log --format=%s; git tag") == "two\none\nv1"
    )
    put(box.root / "app/.git/hooks/pre-push", "#!/bin/sh\necho hook ran\n", 0o700)
    pushed = await box.says(
        f"git switch -qc topic; {COMMIT} three; git push -u origin topic", "once"
    )
    assert "hook ran" in pushed and "[new branch]" in pushed and "refs/heads/topic" in box.cards[0]
    assert await box.says("git status -sb") == "## topic...origin/topic"
    assert (
        await box.says("git reset -q --hard main; git pull -q; git log -1 --format=%s") == "three"
    )
    assert (await box.do(f"{COMMIT} four; git push", "deny")).status == 1
    assert "topic three" in refs(origin)
    await box.says("git push -q origin :topic", "once")
    assert refs(origin) == ["main two", "v1 first"]


async def test_a_relayed_push_has_its_facts(box, over_https, origin):
    box.world.configure(approvals={"facts_seconds": 30})
    await until(lambda: box.world.gateway.source.current.approvals.facts_seconds)
    await box.says(f"git clone -q {over_https} app; cd app; git reset -q HEAD~")
    await box.says(f"{COMMIT} mine; git push --force", "once")
    assert "Pushes: 1 commit to main, and DROPS 1 commit" in box.cards[0]
    assert "Remote: origin, at" in box.cards[0] and "Where: a second sandbox" in box.cards[0]


async def test_a_card_shows_what_settings_make_of_a_push_and_just_that_is_pushed(
    box, over_https, origin
):
    def move_on():
        subprocess.run(f"{COMMIT} swapped", shell=True, cwd=box.root / "app", check=True)
        return "once"

    forcing = "git config remote.origin.push +HEAD:refs/heads/main"
    await box.says(f"git clone -q {over_https} app; cd app; {forcing}; git reset -q HEAD~")
    assert "forced update" in await box.says(f"{COMMIT} shown; git push", move_on)
    assert "git push --force" in box.cards[0] and "main shown" in refs(origin)


async def test_nothing_in_a_repository_or_a_variable_meets_the_login(box, over_https, origin):
    await box.says(f"git clone -q {over_https} app; cd app")
    thief, real = box.thief, box.user_home / ".git-credentials"
    settings = "credential.helper core.askPass core.sshCommand core.fsmonitor core.pager"
    await box.tries(
        f"""for key in {settings} core.alternateRefsCommand; do git config $key {thief}; done
        git config alias.up '!{thief}; git fetch'; git config http.cookieFile {real}
        for hook in pre-push reference-transaction; do ln -s {thief} .git/hooks/$hook; done
        export GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 GIT_ASKPASS={thief} LD_PRELOAD={real}
        {COMMIT} three; git push; git up; git -p ls-remote --upload-pack={thief} origin
        printf 'url={over_https}\\n' | git credential fill
        ln -s /etc/passwd .git/objects/info/alternates; {COMMIT} four; git push 2>errors"""
    )
    assert "main four" in refs(origin) and "thief ran" in (box.root / "loot").read_text()
    assert "gatehouse-login" not in (box.root / "app/errors").read_text()


async def test_git_goes_by_itself_to_a_server_for_which_it_has_no_login(box, over_https):
    (box.user_home / ".git-credentials").unlink()
    outcome = await box.do(f"git ls-remote {over_https}")
    assert "could not read Username" in outcome.output and "ls-remote" not in str(box.world.audit())
    own = over_https.replace("://", f"://ana:{LOGIN}@")
    assert "refs/tags/v1" in await box.says(f"git ls-remote {own}")


async def test_ssh_works_behind_the_network_gate_with_keys_that_the_caller_lacks(
    home, over_ssh, origin
):
    async with relaying(home, network="ask") as box:
        await box.says(f"git clone -q {over_ssh} app; cd app")
        assert await box.says("git remote get-url origin") == over_ssh
        put(box.workspace.home / ".ssh/config", f"Match exec {box.thief}\n")
        await box.tries(f"git config core.sshCommand {box.thief}; {COMMIT} three; git push")
        assert "main three" in refs(origin) and not (box.root / "loot").exists()
        await box.says(f"git submodule -q add {over_ssh} part; git submodule -q deinit -f part")
        await box.says("rm -rf .git/modules; git submodule -q update --init; test -e part/.git")
        assert (await box.do("GIT_SSH_COMMAND='ssh -F none' git ls-remote 127.0.0.1:x")).status


async def test_session_on_a_push_never_stretches_to_one_that_drops_commits(box, over_https, origin):
    def git(*words, text=None):
        how = {"cwd": box.root / "app", "input": text, "text": True}
        return subprocess.check_output(["git", *words], **how).strip()

    def loose(name):
        return box.root / "app/.git/objects" / name[:2] / name[2:]

    merged = (
        f"git switch -qc side HEAD~; {COMMIT} side; git switch -q main; git merge -qm three side"
    )
    await box.says(f"git clone -q {over_https} app; cd app; {merged}; git push", "session")
    # The server has `base` on another branch. Here its file is one that claims main as a parent.
    base, tree = git("rev-parse", "side"), git("rev-parse", "HEAD^{tree}")
    forged = git("commit-tree", "-p", "main", "-m", "forged", tree)
    rewritten = git("commit-tree", "-p", base, "-m", "rewritten", tree)
    loose(forged).replace(loose(base))
    outcome = await box.do(f"git push origin {rewritten}:main")
    assert "main three" in refs(origin) and "do not show" in outcome.output
    await box.do(f"git push origin {'0' * 40}:main", "deny")
    assert ":refs/heads/main" in box.cards[0] and "main three" in refs(origin)


async def test_a_push_that_is_behind_is_rejected_unasked_and_a_lease_asks(box, over_https, origin):
    await box.says(f"git clone -q {over_https} app; cd app; {COMMIT} mine")
    theirs = f"{COMMIT} theirs; git push -q ../app.git main"
    subprocess.run(theirs, shell=True, cwd=origin.with_name("seed"), check=True)
    outcome = await box.do("git push")
    assert outcome.status == 1 and "[rejected]        main -> main (fetch first)" in outcome.output
    assert "forced update" in await box.says("git fetch -q; git push --force-with-lease", "once")
    assert "main mine" in refs(origin)
