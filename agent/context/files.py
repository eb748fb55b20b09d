"""SOUL.md, and the context files of a workspace. While one stays as it is, it costs one `stat`."""

import asyncio
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import structlog

from agent.context import folders, injection, reading
from agent.context.reading import MAX_CONTEXT_BYTES, NAMES, SOUL, Loaded
from agent.tools.base import ToolContext
from approvals.actions import Action, Surface
from core.config.schema import Config
from core.database import Db
from core.home import Home
from core.replies import Reply
from core.store import Store
from core.textfiles import read_bytes
from sandbox.backends import Backends

log = structlog.get_logger()

MAX_WITH_A_RESULT = 6  # Files. The others come with the next result from their folder.
_MAX_CACHED = 512
_OF_A_FOLDER = (
    "[From the gateway] The folder that you are working in has instructions of its own. They "
    "hold for what is in it, and there they outrank those of the folders above."
)
_RANKS = f"Where one folder's files disagree, the first of these holds: {', '.join(NAMES)}."
Version = tuple[int, ...]


def version(path: str | Path) -> Version:
    """Differs once a file or folder has changed. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class ContextFiles:
    def __init__(self, store: Store, home: Home, backends: Backends) -> None:
        self._store, self._home, self._backends = store, home, backends
        self._cache: dict[tuple[Path, str], tuple[Version, Config, Loaded]] = {}
        self._telling = asyncio.Lock()

    async def sections(self, context: ToolContext) -> list[str]:
        """For the system prompt: SOUL.md, and those at the top of the workspace."""
        soul = await self._load(self._home.path, [SOUL], context)
        root = context.workspace.root
        mounted = self._backends.local_folder(context.workspace) or root
        top = await self._load(mounted, NAMES, context)
        if not top and mounted != root:  # `terminal.cwd`, where the container does not mount it.
            top = await self._load(root, NAMES, context)
        return [*soul, *top, *[_RANKS] * (len(top) > 1)]

    async def of_folders(
        self, action: Action, context: ToolContext, known: Callable[[str], bool]
    ) -> str:
        """For the action's result: those of its folders, unless the model has that text."""
        workspace = context.workspace
        root = self._backends.local_folder(workspace) or workspace.root
        site, new = self._backends.site(workspace), list[str]()
        for names in await asyncio.to_thread(lambda: _found(root, folders.worked_in(action, site))):
            new += [text for text in await self._load(root, names, context) if not known(text)]
            if len(new) >= MAX_WITH_A_RESULT:
                break
        return "\n\n".join([f"{_OF_A_FOLDER} {_RANKS}", *new[:MAX_WITH_A_RESULT]]) if new else ""

    async def _load(self, root: Path, names: Iterable[str], context: ToolContext) -> list[str]:
        """One file is often a link to another, or a copy of it, and is then given once."""
        shown: dict[str, str] = {}
        for name in names:
            if not (now := version(path := root / name)):
                continue
            cached = self._cache.get((root, name))
            if cached and cached[0] == now and cached[1] is context.config:
                loaded = cached[2]
            else:
                loaded = await self._read(path, name, context)
                if loaded.notice:
                    log.warning("context file not used whole", path=str(path), why=loaded.notice)
                if len(self._cache) >= _MAX_CACHED:
                    del self._cache[next(iter(self._cache))]
                self._cache[root, name] = now, context.config, loaded
            if loaded.notice and context.caller.surface is Surface.CHAT:
                await self._tell_once(path, loaded, context)
            shown.setdefault(loaded.text or loaded.refusal, loaded.shown)
        return list(filter(None, shown.values()))

    async def _read(self, path: Path, name: str, context: ToolContext) -> Loaded:
        read: Callable[[], bytes] = partial(read_bytes, path, MAX_CONTEXT_BYTES)
        if name != SOUL:
            read = partial(self._backends.read_unasked, context.workspace, path, MAX_CONTEXT_BYTES)
        return await asyncio.to_thread(reading.load, name, read, context.config)

    async def _tell_once(self, path: Path, loaded: Loaded, context: ToolContext) -> None:
        row = context.caller.person.key, str(path), loaded.digest
        async with self._telling:
            if not self._store.peek(_was_told, row):
                await context.tell(Reply.plain(loaded.notice))
                await self._store.write(_note_told, row)


def _found(root: Path, candidates: list[str]) -> list[list[str]]:
    """Each folder's files. Its name is shown to the model too, so it must pass the scan."""
    there = (each for each in candidates if os.path.isdir(root / each))
    names = ([f"{each}/{name}" for name in NAMES if version(root / each / name)] for each in there)
    return [each for each in names if each and not injection.scan(each[0])]


def _was_told(db: Db, row: tuple[str, str, str]) -> bool:
    query = "SELECT 1 FROM context_notices WHERE person = ? AND path = ? AND digest = ?"
    return bool(db.execute(query, row).fetchone())


def _note_told(db: Db, row: tuple[str, str, str]) -> None:
    db.execute("REPLACE INTO context_notices VALUES (?, ?, ?)", row)
