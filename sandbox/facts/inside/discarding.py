"""The work that `git reset --hard`, `git checkout --` or `git restore` would throw away."""

import os

from sandbox.facts.inside.files import Tally
from sandbox.facts.inside.repository import Git
from sandbox.facts.inside.sight import MAX_LISTED, Seen, Sight, Unknown, count, holds_secrets

_DIFF = "diff --no-ext-diff --no-textconv --ignore-submodules --no-renames --no-color --no-relative"


def discarded(sight: Sight, folder: str, against: str, paths: list[str]) -> Seen:
    """`against` is the commit that the files become. Empty for the index."""
    git, tally = Git(sight, folder), Tally(sight)
    if against and not git.commit(against):
        raise Unknown(f"{against} does not exist now")
    diff = _DIFF.split() + ["HEAD"] * bool(against)
    if (changed := git.run(*diff, "--name-only", "-z", "--", *paths)) is None:
        raise Unknown("git cannot compare the files")
    top, names = git("rev-parse", "--show-toplevel"), list(filter(None, changed.split("\0")))
    for name in names:
        tally.add(f"{top}/{name}", False)
    parts = [
        name + _hunks(sight, f"{top}/{name}", git(*diff, "-U2", "--", f":(top,literal){name}"))
        for name in names[:MAX_LISTED]
    ]
    parts += [f"… and {len(names) - MAX_LISTED:,} more"] * (len(names) > MAX_LISTED)
    text = f"uncommitted work in {count(len(names), 'file')}" if names else "no uncommitted work"
    if against and not paths:
        total, commits = git.commits("HEAD", "--not", git.commit(against))
        if total:
            text += f", and takes {count(total, 'commit')} off the branch"
            parts.insert(0, f"Taken off the branch:\n{commits}")
    return Seen(text, "\n".join(parts), tally.seen().files)


def _hunks(sight: Sight, path: str, patch: str) -> str:
    """Only of a file that could be shown whole."""
    try:
        if os.path.lexists(path):
            sight.read(path)
    except Unknown as why:
        return f" is not shown: {why}"
    if not sight.may_quote(path) or holds_secrets(patch):
        return " is not shown: it may hold secrets"
    _, mark, rest = patch.partition("\n@@")
    return f":{mark}{rest}"
