"""Each conversation's workspace, and when it has been idle long enough to release."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from core.people import Conversation, Role
from sandbox.base.backend import Backend, BackendError, Workspace
from sandbox.base.folders import Folders, safe_name

log = structlog.get_logger()

MAX_WORKSPACES = 4096  # Past this, the least recently used forgets its `cd` and its skills.


class Workspaces:
    def __init__(self) -> None:
        self._known: OrderedDict[tuple[str, bool], Workspace] = OrderedDict()

    def get(
        self, conversation: Conversation, role: Role, folders: Folders, keeps_folders: bool = True
    ) -> Workspace:
        owner, platform = role is Role.OWNER, conversation.chat.platform
        key = (conversation.key, owner)
        workspace = self._known.get(key)
        if conversation.shared:
            wanted = _in_project(conversation, folders, keeps_folders)
            if not workspace or workspace.key != wanted.key:
                workspace = self._known[key] = wanted
        elif not workspace or (owner and workspace.root != folders.shared):
            person = "owners" if owner else safe_name(f"{platform}:{conversation.user}")
            own = folders.private / person
            root = folders.shared if owner else own / "work"
            name = safe_name(f"{conversation.key}:{person}:{folders.private.name}")
            workspace = Workspace(name, platform, root, own / "tmp", own / "cache")
            self._known[key] = workspace
        self._known.move_to_end(key)
        if len(self._known) > MAX_WORKSPACES:
            self._known.popitem(last=False)
        return workspace

    def reset(self, conversation: Conversation) -> None:
        for owner in (True, False):
            if workspace := self._known.get((conversation.key, owner)):
                workspace.directory = ""
                workspace.passthrough.clear()
                workspace.credential_files.clear()
                workspace.skill_folders.clear()


def _in_project(conversation: Conversation, folders: Folders, keeps_folders: bool) -> Workspace:
    """Each person has a home for it apart from their usual one, which may hold private files."""
    project = safe_name(conversation.shared)
    own = folders.private / safe_name(f"{conversation.user}@{conversation.shared}")
    # Where files live only in the sandbox, one folder means one sandbox.
    sandbox = conversation.key if keeps_folders else conversation.shared
    name = safe_name(f"{sandbox}:{folders.private.name}")
    root, platform = folders.private / project / "work", conversation.chat.platform
    return Workspace(name, platform, root, own / "tmp", own / "cache", project=project)


@dataclass
class _Lease:
    users: int = 0
    timer: asyncio.TimerHandle | None = None


@dataclass(eq=False)
class Leases:
    """Which workspaces one backend is keeping something for."""

    backend: Backend
    lifetime: float
    _leases: dict[str, _Lease] = field(default_factory=dict)
    _releasing: dict[str, asyncio.Task[None]] = field(default_factory=dict)
    _unused: asyncio.Event = field(default_factory=asyncio.Event)

    async def take(self, workspace: Workspace) -> Callable[[], None]:
        """Keep the workspace from being released until the returned function is called."""
        while releasing := self._releasing.get(workspace.key):
            await asyncio.wait([releasing])
        lease = self._leases.setdefault(workspace.key, _Lease())
        lease.users += 1
        if lease.timer:
            lease.timer.cancel()

        def give_back() -> None:
            lease.users -= 1
            if not lease.users:
                loop = asyncio.get_running_loop()
                lease.timer = loop.call_later(self.lifetime, self._expire, workspace)
                self._unused.set()

        return give_back

    async def close(self) -> None:
        """Wait for what is running, then close the backend."""
        while any(lease.users for lease in self._leases.values()):
            self._unused.clear()
            await self._unused.wait()
        for lease in self._leases.values():
            if lease.timer:
                lease.timer.cancel()
        await asyncio.gather(*self._releasing.values())
        try:
            await self.backend.close()
        except BackendError as error:
            log.warning("backend did not close cleanly", error=str(error))

    def _expire(self, workspace: Workspace) -> None:
        del self._leases[workspace.key]
        self._releasing[workspace.key] = asyncio.create_task(self._release(workspace))

    async def _release(self, workspace: Workspace) -> None:
        try:
            await self.backend.release(workspace)
        except BackendError as error:
            log.warning("idle workspace not released", workspace=workspace.key, error=str(error))
        finally:
            del self._releasing[workspace.key]
