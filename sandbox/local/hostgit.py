"""Keeping git on the host from running what a sandbox left in a repository."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from glob import escape
from pathlib import Path

from msgspec import structs

from approvals.actions import Action, Place, Site
from approvals.classifier.policy import assess
from core.config.schema import Config
from sandbox.base.backend import BackendError
from sandbox.base.folders import within
from sandbox.base.view import entries
from sandbox.local import git_folders

MAX_FOLDERS = 200  # That one command may name, and repositories that it may reach.

_ALIAS_OFF = "!echo 'Aliases from the workspace do not run on the host.' >&2; false"
_USES_GIT = re.compile(r"\b(git|gh|glab)\b")
_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|((?:\\.|[^\s;&|()<>='"`])+)""")
# The folder of hooks is the sandbox's choice, so no other name in it may be shown.
_HOOK = re.compile(r"(pre|post|prepare|applypatch|commit|reference)-[a-z-]+")
#: Settings that name no program. The hook and monitor settings are overridden instead.
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf"
    r"|eol|precomposeunicode|sparsecheckout(cone)?|untrackedcache|quotepath|hookspath|fsmonitor"
    r"|longpaths|sharedrepository|safecrlf|whitespace|preloadindex|fscache|abbrev|compression)"
    r"|diff\.(algorithm|renames|renamelimit|colormoved|context|noprefix|mnemonicprefix)"
    r"|http\.(postbuffer|version)|maintenance\.(auto|strategy)|lfs\.(.+\.)?(access|locksverify)"
    r"|(user|author|committer)\.(name|email|signingkey)|(commit|tag)\.gpgsign"
    r"|(color|advice|push|pull|fetch|rebase|rerere|index|pack|feature|status|log)\.[^.]+"
    r"|init\.defaultbranch|gc\.auto|merge\.(ff|conflictstyle)|lfs\.repositoryformatversion"
    r"|extensions\.(objectformat|refstorage|worktreeconfig)|remote\.pushdefault"
    r"|remote\..+\.(fetch|push|prune|tagopt|mirror|promisor|partialclonefilter|g(h|lab)-resolved)"
    r"|branch\..+\.(merge|rebase|description|vscode-merge-base|gh-merge-base|github-pr-[a-z-]+)"
    r"|submodule\.(.+\.)?(active|branch)"
    r"|(remote|submodule)\..+\.(push)?url|branch\..+\.(push)?remote"
)


def prepare(
    action: Action, site: Site, plantable: Sequence[str], env: dict[str, str]
) -> tuple[dict[str, str], str]:
    """The variables to add on the host, and a note on skipped hooks. Raises `BackendError`."""
    included = str(Path(__file__).with_name("workspace.gitconfig"))
    settings = {f"includeIf.gitdir:{escape(folder)}/.path": included for folder in plantable}
    note = ""
    if git := _git_for(action.text, env):
        note, aliases = _inspect(action.text, action.directory, plantable, git)
        settings |= dict.fromkeys(aliases, _ALIAS_OFF)
        found = git_folders.transfers(action.text, action.directory, site, git)
        if git_folders.allowed_on_host(found, site, plantable):
            settings["protocol.file.allow"] = "user"  # Which still leaves out submodules.
    count = env.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables, note


def foresee(
    action: Action, site: Site, config: Config, plantable: Sequence[str], env: dict[str, str]
) -> Action:
    """Before anyone is asked: place a push to a folder, and raise what `prepare` would."""
    if not (git := _git_for(action.text, env)):
        return action
    found = git_folders.transfers(action.text, action.directory, site, git)
    pushed = [each.folder for each in found if each.pushes]
    if pushed and all(each and git_folders.is_open(each, plantable) for each in pushed):
        action = structs.replace(action, arguments={**action.arguments, "pushes_nearby": True})
    elif any(pushed):
        far = [each for each in pushed if each and not git_folders.is_open(each, plantable)]
        why = f"git pushes to {os.path.normpath(far[0])}, outside the workspace" if far else ""
        told = {**action.arguments, "pushes_nearby": all(pushed), "leaves_because": why}
        action = structs.replace(action, place=Place.HOST, arguments=told)
    seen = assess(action, site, config)
    # What the gate blocks is left to it, so that it is on record.
    if seen.action.place is Place.HOST and not (seen.blocked or seen.deny_rule):
        prepare(action, site, plantable, env)
    return action


def mentions_git(command: str) -> bool:
    return bool(_USES_GIT.search(re.sub(r"""['"\\]""", "", command)))


def _git_for(command: str, env: dict[str, str]) -> git_folders.Git | None:
    program = mentions_git(command) and shutil.which("git", path=env["PATH"])
    return git_folders.asker(program, env) if program else None


def _inspect(
    command: str, directory: str, plantable: Sequence[str], ask: git_folders.Git
) -> tuple[str, list[str]]:
    """Refuse if a repository in reach is set to run a program. Returns a note, and its aliases."""
    aliases, words = list[str](), re.findall(r"[\w.-]+", command.lower())
    waiting, seen, hooks = _named_folders(command, directory), set[str](), list[str]()
    while waiting:
        folder = waiting.pop()
        found = ask(folder, "rev-parse", "--absolute-git-dir", "--git-common-dir", "--show-cdup")
        git_dir, common, up, *_ = [*found.split("\n"), "", ""]
        common = os.path.realpath(os.path.join(folder, common))
        if not git_dir or git_dir in seen:
            continue
        if not (within(git_dir, plantable) or within(common, plantable)):
            continue
        seen.add(git_dir)
        top = os.path.realpath(os.path.join(folder, up))
        settings = _own_settings(ask(folder, "config", "--list", "--show-scope", "-z"))
        for key in _risky(settings, top, plantable):
            if key.startswith("alias.") and key.removeprefix("alias.") not in words:
                aliases.append(key)
                continue
            if key.startswith("alias."):
                raise BackendError(
                    f"Not run: {key[:200]} is set in the repository at {top}, and its aliases do "
                    "not run on the host. Write out the command that it stands for."
                )
            raise BackendError(
                f"Not run: the repository at {top} sets {key[:200]!r}, which could make git run a "
                "program on the host. Remove it with `git config --unset`, and tell the user. If "
                "it is needed, pass it with `git -c`, where the user can see it."
            )
        if "rebase" in command and os.path.exists(f"{git_dir}/rebase-merge"):
            raise BackendError(
                "Not run: a rebase's steps can be programs. Finish it in the sandbox."
            )
        kept_in = os.path.join(top, settings.get("core.hookspath") or f"{common}/hooks")
        hooks += [e.name for e in entries(kept_in) if _HOOK.fullmatch(e.name)]
        staged = ask(top, "-c", "core.fsmonitor=false", "ls-files", "--stage", "-z").split("\0")
        waiting += [f"{top}/{e.partition(chr(9))[2]}" for e in staged if e.startswith("160000")]
        waiting += _module_folders(f"{git_dir}/modules")
        _check_count(len(seen) + len(waiting))
    names = ", ".join(sorted(set(hooks)))[:200]
    note = f"Git hooks from the workspace do not run on the host: {names}." if hooks else ""
    return note, aliases


def _named_folders(command: str, directory: str) -> list[str]:
    """Every folder that the command's words could lead to, one after another."""
    folders = [directory]
    for match in _WORD.finditer(command):
        word = re.sub(r"\\(.)", r"\1", match[match.lastindex or 0])
        word = os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", word))
        for path in [os.path.join(folder, word) for folder in folders]:
            if os.path.isdir(path) and (real := os.path.realpath(path)) not in folders:
                folders.append(real)
        _check_count(len(folders))
    return folders


def _module_folders(folder: str) -> Iterator[str]:
    for parent, children, files in os.walk(folder):
        if "HEAD" in files:
            children.clear()
            yield parent


def _own_settings(listing: str) -> dict[str, str]:
    fields = listing.split("\0")
    pairs = zip(fields[::2], fields[1::2], strict=False)
    own = (setting.partition("\n") for scope, setting in pairs if scope in ("local", "worktree"))
    return {key: value for key, _, value in own}


def _risky(settings: Mapping[str, str], top: str, plantable: Sequence[str]) -> Iterator[str]:
    for key in settings:
        # Submodules have a work tree setting. It must not aim a checkout at the host's files.
        inside = key == "core.worktree" and within(top, plantable)
        if not (inside or _HARMLESS.fullmatch(key)):
            yield key


def _check_count(count: int) -> None:
    if count > MAX_FOLDERS:
        raise BackendError(f"Not run: git would reach over {MAX_FOLDERS} folders on the host.")
