"""Platforms limit edits across all chats, so drafts get only what other edits leave over."""

from collections import defaultdict

from adapters.base import Adapter

_LONGEST_DEBT_SECONDS = 60


class DraftBudget:
    """The caller supplies the clock."""

    def __init__(self) -> None:
        self._free_at: defaultdict[str, float] = defaultdict(float)

    def free_at(self, adapter: Adapter) -> float:
        """When the next draft may go, in whichever chat."""
        return self._free_at[adapter.name]

    def spend(self, adapter: Adapter, now: float) -> None:
        """Count a draft, or any other edit."""
        after = max(self.free_at(adapter), now) + adapter.limits.shared_edit_seconds
        self.hold(adapter, min(after, now + _LONGEST_DEBT_SECONDS))

    def hold(self, adapter: Adapter, until: float) -> None:
        if adapter.limits.shared_edit_seconds:
            self._free_at[adapter.name] = max(self.free_at(adapter), until)
