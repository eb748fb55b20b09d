"""What git would push or clean away. No remote is contacted."""

import os
import re

from sandbox.facts.inside.sight import MAX_LISTED, Seen, Sight, Unknown, count, listing

_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "core.quotePath": "false",
    "log.showSignature": "false",
    "color.ui": "false",
}
_LOGIN = re.compile(r"(?<=://)[^/]*@")
_MAX_BRANCHES = 5


class Git:
    """git, with each setting turned off by which a repository could have it run a program."""

    def __init__(self, sight: Sight, folder: str) -> None:
        self._sight, self._folder, self._settings = sight, folder, dict(_SETTINGS)
        if not self("rev-parse", "--git-dir"):
            raise Unknown(f"{sight.name(folder)} is not in a repository that can be read now")
        for key in self("config", "-z", "--name-only", "--get-regexp", r"^filter\.").split("\0"):
            if key:
                self._settings[key] = ""

    def run(self, *words: str) -> str | None:
        env = {"GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1"}
        env["GIT_CONFIG_COUNT"] = str(len(self._settings))
        for number, (key, value) in enumerate(self._settings.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self._sight.run(self._folder, "git", *words, env=env)

    def __call__(self, *words: str) -> str:
        return (self.run(*words) or "").strip()

    def commit(self, name: str) -> str:
        return self("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    def commits(self, *revisions: str) -> tuple[int, str]:
        total = self("rev-list", "--count", *revisions, "--")
        if not total:
            raise Unknown("git cannot list its commits")
        lines = self("log", f"-{MAX_LISTED}", "--format=%h %s", *revisions, "--").split("\n")
        return int(total), listing(filter(None, lines), int(total))

    def named(self, address: str) -> str:
        """A relayed push gives an address, and what was last fetched is kept by a remote's name."""
        rows = re.findall(r"(?m)^(\S+)\t(.+) \(push\)$", _LOGIN.sub("", self("remote", "-v")))
        names = [name for name, url in rows if url == _LOGIN.sub("", address)]
        return next((n for n in names if [name for name, _ in rows].count(n) == 1), address)

    def pushes_to(self) -> str:
        branch = self("branch", "--show-current")
        keys = f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote"
        return next(filter(None, (self("config", key) for key in keys)), "origin")


def remote(sight: Sight, folder: str, name: str) -> Seen:
    git = Git(sight, folder)
    name = git.named(name) or git.pushes_to()
    addresses = git("remote", "get-url", "--push", "--all", "--", name).split("\n")
    if any(addresses):
        return Seen(_LOGIN.sub("", f"{name}, at {' and '.join(addresses)}"))
    if not re.search(r"[/:.]", name):
        raise Unknown(f"there is no remote {name} now")
    return Seen(_LOGIN.sub("", git("ls-remote", "--get-url", "--", name) or name))


def push(sight: Sight, folder: str, name: str, refspecs: list[str], flags: list[str]) -> Seen:
    git = Git(sight, folder)
    name = git.named(name) or git.pushes_to()
    if "--mirror" in flags or git("config", "--bool", f"remote.{name}.mirror") == "true":
        return Seen("every branch and tag, and deletes from the remote whatever is not here")
    if "--all" in flags:
        refspecs = git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split()
    elif not refspecs and "--tags" not in flags:
        refspecs = _by_default(git, name)
    mark = ":" * ("--delete" in flags)
    found = [
        _branch(git, name, mark + each, "--force" in flags) for each in refspecs[:_MAX_BRANCHES]
    ]
    texts = [each.text for each in found] + ["every tag"] * ("--tags" in flags)
    if len(refspecs) > _MAX_BRANCHES:
        texts.append(f"{len(refspecs) - _MAX_BRANCHES} more branches")
    if "--prune" in flags:
        texts.append("deletes branches that are not here")
    return Seen("; ".join(texts), "\n\n".join(each.body for each in found if each.body))


def _by_default(git: Git, name: str) -> list[str]:
    if configured := git("config", "--get-all", f"remote.{name}.push").split():
        return configured
    branch, mode = git("branch", "--show-current"), git("config", "push.default")
    if not branch or mode == "matching":
        raise Unknown("the remote decides which branches match" if branch else "no branch is out")
    upstream = git("config", f"branch.{branch}.merge") if mode in ("upstream", "tracking") else ""
    return [f"{branch}:{upstream or branch}"]


def _branch(git: Git, name: str, refspec: str, forced: bool) -> Seen:
    forced = forced or refspec.startswith("+")
    source, colon, goal = refspec.removeprefix("+").partition(":")
    if "*" in refspec or not (source or goal):
        return Seen(f"every branch that matches {refspec}")
    if not colon:
        goal = git("branch", "--show-current") if source in ("HEAD", "@") else source
    goal = goal.removeprefix("refs/heads/")
    theirs = git.commit(f"refs/remotes/{name}/{goal}")
    if not source:
        return Seen(f"deletes {goal} from the remote")
    if not (ours := git.commit(source)):
        raise Unknown(f"{source} does not exist now")
    total, sent = git.commits(ours, "--not", theirs or f"--remotes={name}")
    is_tag = goal.startswith("refs/tags/") or (not colon and git.commit(f"refs/tags/{source}"))
    where = (
        f"tag {goal.removeprefix('refs/tags/')}"
        if is_tag
        else goal
        if theirs
        else f"{goal} (not seen there before)"
    )
    text, body = f"{count(total, 'commit')} to {where}", sent and f"Sent to {goal}:\n{sent}"
    behind, dropped = git.commits(theirs, "--not", ours) if theirs else (0, "")
    if behind and forced:
        text += f", and DROPS {count(behind, 'commit')} from it, as last fetched"
        body = f"Dropped from {goal}:\n{dropped}\n{body}".strip()
    elif behind:
        text += f", which is {count(behind, 'commit')} ahead, so git will refuse"
    elif forced:
        text += ", and drops any that arrived since the last fetch"
    return Seen(text, body)


def cleaned(sight: Sight, folder: str, words: list[str]) -> list[str]:
    said = Git(sight, folder).run("clean", "--dry-run", *words)
    if said is None or 'Would remove "' in said:
        raise Unknown("git cannot list them plainly")
    return [os.path.join(folder, name) for name in re.findall(r"(?m)^Would remove (.+?)/?$", said)]
