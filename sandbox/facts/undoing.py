"""Whether a checkpoint could bring back the files that an action removes."""

from collections import Counter

from approvals.card_facts import Fact

_LOST = {
    "outside": "outside the workspace",
    "large": "too large to keep",
    "rebuilt": "that a tool rebuilds",
}
FATES = ("kept", *_LOST)


def undo(files: Counter[str], obstacle: str, ready: bool, max_bytes: int) -> Fact:
    """`files` is what the looks counted. `obstacle` says why no checkpoint will be taken."""
    kept, lost = files["kept"], sum(files[fate] for fate in _LOST)
    parts = ", ".join(f"{files[fate]:,} {why}" for fate, why in _LOST.items() if files[fate])
    if obstacle:
        return Fact("Undo", f"NO, {obstacle}")
    if lost and not kept:
        if lost == files["rebuilt"] and not files["uncounted"]:
            return Fact("Undo", "no copy is kept, but a tool rebuilds these")
        return Fact("Undo", f"NO, no copy is kept of {parts}")
    if files["uncounted"]:
        return Fact("Undo", "not all that goes could be counted", missing=True)
    if not ready:
        return Fact("Undo", "a checkpoint is still being taken", missing=True)
    if files["bytes"] > max_bytes:
        return Fact("Undo", "it may not fit in the store of checkpoints", missing=True)
    if lost:
        return Fact("Undo", f"PARTLY. A checkpoint restores {kept:,}, but not {parts}")
    return Fact("Undo", f"yes, a checkpoint can restore {'it' if kept == 1 else 'them'}")
