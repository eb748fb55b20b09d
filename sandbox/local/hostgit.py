"""Keeping git on the host from running what a sandbox left in a repository."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from glob import escape
from pathlib import Path

from sandbox.base.backend import BackendError
from sandbox.base.folders import within
from sandbox.base.view import entries

MAX_FOLDERS = 200  # That one command may name, and repositories that it may reach.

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


def overrides(env: Mapping[str, str], plantable: Sequence[str]) -> dict[str, str]:
    """Variables that turn off hooks and pushes to folders, in those repositories only."""
    count = env.get("GIT_CONFIG_COUNT", "")
    first = int(count) if count.isdecimal() else 0
    result = {"GIT_CONFIG_COUNT": str(first + len(plantable))}
    for number, folder in enumerate(plantable, first):
        result[f"GIT_CONFIG_KEY_{number}"] = f"includeIf.gitdir:{escape(folder)}/.path"
        result[f"GIT_CONFIG_VALUE_{number}"] = str(Path(__file__).with_name("workspace.gitconfig"))
    return result


def inspect(command: str, directory: str, plantable: Sequence[str], env: Mapping[str, str]) -> str:
    """Refuse if a repository in reach is set to run a program. Returns a note on skipped hooks."""
    git = shutil.which("git", path=env["PATH"])
    if not git or not _USES_GIT.search(re.sub(r"""['"\\]""", "", command)):
        return ""

    def ask(folder: str, *words: str) -> str:
        try:
            argv = [git, "-C", folder, *words]
            done = subprocess.run(argv, env=env, input=b"", capture_output=True, timeout=10)
        except subprocess.TimeoutExpired:
            raise BackendError(f"Not run: git does not answer in {folder}.") from None
        return os.fsdecode(done.stdout)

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
    return f"Git hooks from the workspace do not run on the host: {names}." if hooks else ""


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
