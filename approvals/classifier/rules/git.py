"""Losing work in git, or on a forge."""

import re

from approvals.classifier.rules.rule import Rule, argument
from approvals.classifier.shell.calls import Call


def _discards(call: Call) -> bool:
    paths = "--" in call.args[:-1] or any(
        re.fullmatch(r"\.|\.\.?/.*|:/|\*", word) for word in call.operands[1:]
    )
    # Only paths follow a revision. These options take a branch, or settle a conflict.
    other_use = call.has("-b", "-B", "--orphan", "-t", "--track", "--ours", "--theirs", "-p")
    paths = paths or (len(call.operands) > 2 and not other_use)
    return paths or call.has("-f", "--force")


RULES = (
    Rule(
        "git reset --hard (destroys uncommitted changes)",
        "throws away changes that are not committed",
        program="git",
        subcommand="reset",
        any_flag="--hard",
        local=True,
        catches=("git -C app reset --har HEAD~1",),
        spares=("git reset --soft HEAD~1",),
    ),
    Rule(
        "git force push (rewrites remote history)",
        "can overwrite history on the remote",
        program="git",
        subcommand="push",
        when=lambda call: (
            call.has("-f", "--force", "--force-with-lease", "--mirror") or argument(r"\+.+")(call)
        ),
        unless_flag="-n --dry-run",
        routine=True,
        catches=("git push -uf origin a", "git push origin +main"),
        spares=("git push origin force", "git push -nf"),
    ),
    Rule(
        "git delete remote branch",
        "deletes a branch or a tag on the remote",
        program="git",
        subcommand="push",
        when=lambda call: call.has("-d", "--delete", "--prune") or argument(":.+")(call),
        unless_flag="-n --dry-run",
        catches=("git push origin :old",),
        spares=("git push origin a:b",),
    ),
    Rule(
        "git clean with force (deletes untracked files)",
        "deletes files that git does not track",
        program="git",
        subcommand="clean",
        any_flag="-f --force",
        unless_flag="-n --dry-run",
        local=True,
        catches=("git clean -xdf", "git clean -f -e -n"),
        spares=("git clean -fn",),
    ),
    Rule(
        "git branch force delete",
        "deletes a branch even if it is not merged",
        program="git",
        subcommand="branch",
        when=lambda call: (
            call.has("-D") or (call.has("-d", "--delete") and call.has("-f", "--force"))
        ),
        local=True,
        catches=("git branch -D a", "git branch --force --delete a"),
        spares=("git branch -d a",),
    ),
    Rule(
        "git discard changes",
        "throws away changes that are not committed",
        program="git",
        subcommand="checkout",
        when=_discards,
        local=True,
        catches=("git checkout .", "git checkout HEAD -- a"),
        spares=("git checkout -b a",),
    ),
    Rule(
        "git discard changes",
        "throws away changes that are not committed",
        program="git",
        subcommand="restore",
        unless_flag="-p --patch",
        when=lambda call: call.has("-W", "--worktree") or not call.has("-S", "--staged"),
        local=True,
        catches=("git restore .",),
        spares=("git restore --staged a",),
    ),
    Rule(
        "git discard changes",
        "throws away changes that are not committed",
        program="git",
        subcommand="switch, worktree remove, submodule deinit",
        any_flag="-f --force --discard-changes",
        local=True,
        catches=("git switch -f main",),
        spares=("git switch main",),
    ),
    Rule(
        "git discard changes",
        "throws away changes that are not committed",
        program="hg svn",
        subcommand="purge|revert|strip",
        unless_flag="--help -n --dry-run --print",
        local=True,
        catches=("hg purge", "svn revert -R ."),
        spares=("svn status",),
    ),
    Rule(
        "git destroy history",
        "removes the means of getting old work back",
        program="git",
        subcommand="stash clear|drop, reflog expire|delete, filter-branch|filter-repo|prune",
        unless_flag="-n --dry-run --analyze",
        local=True,
        catches=("git stash drop", "git filter-repo --path a"),
        spares=("git stash pop", "git remote prune origin"),
    ),
    Rule(
        "git destroy history",
        "removes the means of getting old work back",
        program="git",
        subcommand="gc|update-ref",
        any_argument="--prune=now --prune=all -d",
        local=True,
        catches=("git gc --prune=now",),
        spares=("git gc",),
    ),
    Rule(
        "delete on GitHub",
        "deletes or archives something on the forge",
        program="gh glab",
        subcommand="repo|release|issue|project|secret|run delete|delete-asset|archive|remove",
        unless_flag="--help",
        catches=("gh repo delete a/b --yes",),
        spares=("gh issue create --title delete",),
    ),
    Rule(
        "delete on GitHub",
        "deletes something on the forge",
        program="gh glab",
        subcommand="api",
        any_argument="DELETE delete -XDELETE --method=DELETE",
        catches=("gh api -X DELETE repos/a/b",),
        spares=("gh api repos/a/b",),
    ),
    Rule(
        "withdraw published package",
        "withdraws a package that others may depend on",
        program="npm pnpm yarn cargo gem",
        subcommand="unpublish|yank",
        unless_flag="--dry-run",
        catches=("npm unpublish a",),
        spares=("npm pack",),
    ),
)
