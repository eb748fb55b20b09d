"""What a look finds, in the real sandbox. No command that is looked at is ever run."""

import os
import subprocess

import pytest
import yaml

from approvals.actions import Action, Caller, Kind, Place, Surface
from core.config.source import ConfigSource
from core.people import Chat, Conversation, Person, Role
from sandbox.backends import Backends
from sandbox.commands.helpers import collect
from sandbox.facts.inspector import Inspector
from tests.harness import merge
from tests.sandbox.conftest import choose_mechanism

pytestmark = pytest.mark.slow


class Scene:
    def __init__(self, home, work):
        self.home, self.work = home, work
        self.config = {
            "terminal": {"cwd": str(work)},
            "approvals": {"facts_seconds": 30},
            "checkpoints": {"max_file_mb": 1},
        }
        self.backends = None

    async def start(self, **settings):
        await self.close()
        self.home.config.write_text(yaml.safe_dump(merge(self.config, settings)))
        self.source = ConfigSource(self.home)
        self.backends = Backends(self.source)
        await self.backends.start()

    async def close(self):
        if self.backends:
            await self.backends.close()

    def caller(self, role=Role.OWNER):
        conversation = Conversation(Chat("cli", "1"), "1")
        return Caller(Person("cli", "1"), role, conversation, Surface.CHAT, "turn")

    def put(self, files):
        for name, text in files.items():
            (self.work / name).parent.mkdir(parents=True, exist_ok=True)
            (self.work / name).write_text(text)

    def git(self, *words):
        argv = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *words]
        done = subprocess.run(argv, cwd=self.work, check=True, capture_output=True, text=True)
        return done.stdout.strip()

    def commit(self, subject, files):
        self.put(files)
        self.git("add", *files)
        self.git("commit", "-m", subject)

    async def look(self, command, place=Place.SANDBOX, role=Role.OWNER):
        action = Action(Kind.COMMAND, "terminal", command, str(self.work), place)
        facts = await Inspector(self.source, self.backends).facts(action, self.caller(role))
        self.bodies = "\n".join(fact.body for fact in facts if fact.body)
        return {fact.label: fact.summary for fact in facts}


@pytest.fixture
async def scene(home, tmp_path):
    (tmp_path / "work").mkdir()
    scene = Scene(home, tmp_path / "work")
    await scene.start()
    yield scene
    await scene.close()


async def test_a_delete_is_counted_as_the_command_would_do_it(scene):
    scene.put({"docs/a.md": "x" * 1000, "docs/in/b.log": "x" * 500, "c.log": "abc", "*.log": ""})
    (scene.work / "link").symlink_to("docs")
    for command, expected in {
        "rm -rf docs docs/in": "2 files, 1.5 kB",
        "cd docs && rm -r in": "docs/in/b.log (500 bytes)",
        "rm -rf *.log": "2 files, 3 bytes",
        "rm -rf '*.log'": "*.log (0 bytes)",
        "rm -rf link": "link (4 bytes)",
        "rm -rf link/": "2 files, 1.5 kB",
        "rm -rf {docs,c.log}": "3 files, 1.5 kB",
        "rm -rf absent": "nothing that exists now",
        "find . -name '?.log' -size +0 -delete": "2 files, 503 bytes",
        "find . -type d -name in -exec rm -rf {} +": "docs/in/b.log (500 bytes)",
        "mv c.log new && rm -r new": (
            "nothing that exists now, and whatever the command puts there first"
        ),
    }.items():
        assert (await scene.look(command))["Deletes"] == expected, command
    for command in ("rm -rf $(cat list)", "ls | xargs rm -r", "find . -fprint out -delete"):
        assert (await scene.look(command))["Deletes"].startswith("not known"), command
    assert not (scene.work / "out").exists() and (scene.work / "docs/in/b.log").exists()


async def test_undo_is_promised_only_for_what_a_checkpoint_keeps(scene, tmp_path):
    scene.put({"a/small": "x", "a/big": "x" * (2**20 + 1), "node_modules/p/i.js": "x"})
    scene.put({"../elsewhere/f": "x"})
    await scene.start(terminal={"readable": [str(tmp_path / "elsewhere")]})
    for command, expected in {
        "rm a/small": "yes, a checkpoint can restore it",
        "rm -r a": "PARTLY. A checkpoint restores 1, but not 1 too large to keep",
        "rm -r node_modules/p": "no copy is kept, but a tool rebuilds these",
        "rm -r ../elsewhere": "NO, no copy is kept of 1 outside the workspace",
        "rm -r a/small $(cat list)": "not known, because not all that goes could be counted",
    }.items():
        assert (await scene.look(command))["Undo"] == expected, command
    await scene.start(checkpoints={"enabled": False})
    assert (await scene.look("rm a/small"))["Undo"] == "NO, checkpoints are off"


async def test_an_overwrite_shows_what_is_replaced(scene):
    scene.put({"old": "one\ntwo\n", "new": "one\nthree\n", "d/new": "x", ".env": "A=hunter2\n"})
    found = await scene.look("cp new old")
    assert found["Overwrites"] == "old (8 bytes): 1 line added, 1 removed"
    assert "-two\n+three" in scene.bodies
    assert (await scene.look("mv new d"))["Overwrites"].startswith("d/new (1 byte)")
    assert (await scene.look("cp new .env"))["Overwrites"] == ".env (10 bytes)"
    assert not scene.bodies
    assert not await scene.look("echo x >> old; echo y > fresh 2>/dev/null")


async def test_the_script_or_target_is_read_and_never_run(scene):
    makefile = "OUT = dist\nX := $(shell touch ran)\nUNUSED = 1\nall: ship\nship: build\n"
    makefile += "\t+touch ran\nbuild:\n\trm -rf $(OUT)\nother:\n\techo other\n"
    scripts = '{"scripts": {"preclean": "npm run a", "clean": "rm -r b", "a": "c", "z": "y"}}'
    scene.put({"go.sh": "touch ran\necho\n", "Makefile": makefile, "package.json": scripts})
    for command in ("sudo bash -x go.sh", "./go.sh now"):
        assert await scene.look(command) == {"Runs": "go.sh, 2 lines"}
        assert scene.bodies == "touch ran\necho"
    assert (await scene.look("sudo make -j 4 ship V=1"))["Runs"] == "ship in Makefile, 6 lines"
    assert scene.bodies == (
        "OUT = dist\nX := $(shell touch ran)\nship: build\n\t+touch ran\nbuild:\n\trm -rf $(OUT)"
    )
    assert (await scene.look("make"))["Runs"].startswith("all in Makefile")
    assert "no plain rule for nope" in (await scene.look("make nope"))["Runs"]
    await scene.look("npm run clean")
    assert scene.bodies == "preclean: npm run a\nclean: rm -r b\na: c"
    assert not await scene.look("npm install")
    assert "writes that script first" in (await scene.look("echo x > go.sh; sh go.sh"))["Runs"]
    assert not (scene.work / "ran").exists()


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_what_is_hidden_or_withheld_is_said_to_be_missing(scene, tmp_path, sandbox):
    scene.put({"../.ssh/id_test": "private words", ".env": "A=private words"})
    (scene.work / "go.sh").symlink_to(tmp_path / ".ssh/id_test")
    os.mkfifo(scene.work / "pipe.sh")
    await scene.start(terminal={"sandbox": sandbox})
    for command in ("sh go.sh", "source .env", "sh pipe.sh", "rm -r ~/.ssh", "rm ~/.ssh/*"):
        (said,) = (await scene.look(command, Place.HOST)).values()
        assert said.startswith("not known, because") and not scene.bodies, command


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
async def test_a_look_works_in_each_sandbox_and_can_write_nothing(scene, mechanism, monkeypatch):
    choose_mechanism(mechanism, monkeypatch)
    await scene.start()
    assert mechanism in scene.backends.description
    scene.git("init", "-b", "main")
    scene.commit("First", {"d/a": "1"})
    found = await scene.look("rm -r d; git push ../other")
    assert (found["Deletes"], found["Pushes"][:16]) == ("d/a (1 byte)", "1 commit to main")
    caller = scene.caller()
    workspace = scene.backends.workspace(caller.conversation, caller.role)
    script = 'for f in "$0" "$TMPDIR" "$HOME"; do touch "$f/x" 2>/dev/null && echo "$f"; done; :'
    argv = ["/bin/sh", "-c", script, str(scene.work)]
    assert await collect(await scene.backends.local.inspect(workspace, argv, b""), 30) == b""


async def test_a_push_names_its_remote_branch_and_commits(scene):
    if not scene.backends.local.sandboxed:
        pytest.skip("no sandbox works here")
    scene.git("init", "-b", "main")
    scene.git("remote", "add", "origin", "https://ana:hunter2@git.test/site.git")
    scene.commit("First", {"a": "1\n"})
    scene.commit("A colleague's", {"a": "2\n"})
    scene.git("update-ref", "refs/remotes/origin/main", "HEAD")
    scene.git("reset", "--hard", "HEAD~")
    scene.commit("Mine", {"a": "3\n"})
    dropping = "1 commit to main, and DROPS 1 commit from it, as last fetched"
    expected = {"Pushes": dropping, "Remote": "origin, at https://git.test/site.git"}
    relayed = (
        f"git push https://git.test/site.git +{scene.git('rev-parse', 'HEAD')}:refs/heads/main"
    )
    for command in ("git push -f", relayed):
        assert await scene.look(command) == expected
        dropped, sent = scene.bodies.split("Sent to main:")
        assert "A colleague's" in dropped and "Mine" in sent and "First" not in scene.bodies
    for command, said in {
        "git push origin :old": "deletes old from the remote",
        "git commit -am x && git push origin HEAD:new": (
            "1 commit to new (not seen there before), before the command's own git commit"
        ),
        "git push origin absent": "not known, because absent does not exist now",
    }.items():
        assert (await scene.look(command))["Pushes"] == said

    scene.put({"a": "4\n", "loose/b": "12", ".gitattributes": "a filter=shout"})
    scene.git("config", "filter.shout.clean", "echo from the filter")
    found = await scene.look("git reset --hard HEAD~")
    assert found["Discards"] == "uncommitted work in 1 file, and takes 1 commit off the branch"
    assert "-3\n+4" in scene.bodies and "from the filter" not in scene.bodies
    assert (await scene.look("git clean -fd loose"))["Deletes"] == "loose/b (2 bytes)"
    await scene.start(terminal={"sandbox": "off"})
    assert "no sandbox to run git in" in (await scene.look("git push"))["Pushes"]


async def test_the_cluster_is_named_and_nothing_else_of_the_kubeconfig(scene, monkeypatch):
    monkeypatch.delenv("KUBECONFIG", raising=False)
    kubeconfig = {
        "current-context": "prod",
        "contexts": [{"name": "prod", "context": {"cluster": "c", "namespace": "shop"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://ana:hunter2@k8s.test:6443/x"}}],
    }
    scene.put({"../.kube/config": yaml.safe_dump(kubeconfig), "web.yaml": "kind: Pod"})
    for command, said in {
        "kubectl delete pod a": "prod (k8s.test:6443), namespace shop",
        "helm uninstall a -nweb": "prod (k8s.test:6443), namespace web",
        "kubectl delete pod --all -A": "prod (k8s.test:6443), ALL namespaces",
        "kubectl --context=dev delete x": "not known, because the kubeconfig has no context dev",
    }.items():
        assert await scene.look(command) == {"Cluster": said}
    assert (await scene.look("kubectl apply -f web.yaml"))["Sends"] == "web.yaml, 1 line"
    scene.put({"web.yaml": "kind: Secret\ndata: {a: aGk=}"})
    assert "may hold secrets" in (await scene.look("kubectl apply -f web.yaml"))["Sends"]
    for first in ("kubectl config use-context dev;", "export KUBECONFIG=k;", "KUBECONFIG=k"):
        assert "chooses its own" in (await scene.look(f"{first} kubectl delete pod a"))["Cluster"]
    assert "hides" in (await scene.look("kubectl delete pod a", role=Role.USER))["Cluster"]
