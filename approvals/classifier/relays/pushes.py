"""What Session covers of a `git push`: the same branches on the same remote."""

import posixpath
from collections.abc import Mapping

from approvals.classifier.relays.relay import Reading

CURRENT_BRANCH = "the current branch"  # Stands for it where only a line's text is known.


def task(reading: Reading, directory: str, known: Mapping[str, str]) -> str:
    """Empty if a branch is not known, since a grant would then follow every checkout."""
    remote, *refspecs = reading.operands or ["its usual remote"]
    named = (each.rpartition(":")[2].removeprefix("refs/heads/") for each in refspecs or ["HEAD"])
    branches = {known.get("branch", "") if each in ("HEAD", "@") else each for each in named}
    if "" in branches:
        return ""
    folder = posixpath.normpath(posixpath.join(directory, *reading.values("-C")))
    if not reading.operands:
        remote = known.get("remote") or remote
    return f"pushes to {', '.join(sorted(branches))} on {remote} from {folder}, never forced"
