"""SOUL.md, AGENTS.md and .cursorrules. While they stay as they are, each costs one `stat`."""

import asyncio
import os
from pathlib import Path

import structlog

from agent.context import injection
from agent.files.errors import explained
from agent.tools.base import ToolContext, ToolError
from approvals.actions import Surface
from core.config.schema import Config
from core.home import Home
from core.redaction import mask
from core.replies import Reply
from core.textfiles import decode, read_bytes
from sandbox.backends import Backends

log = structlog.get_logger()

MAX_CONTEXT_BYTES = 256 * 1024
MAX_CONTEXT_CHARACTERS = 20_000
_MAX_CACHED = 512
_SOUL = "SOUL.md"
_IN_WORKSPACE = ("AGENTS.md", ".cursorrules")
Version = tuple[int, ...]


def version(path: str | Path) -> Version:
    """Differs once a file or folder has changed. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class ContextFiles:
    def __init__(self, home: Home, backends: Backends) -> None:
        self._home, self._backends = home, backends
        self._cache: dict[str, tuple[Version, Config, str]] = {}

    async def section(self, context: ToolContext) -> str:
        root, parts = context.workspace.root, []
        for path in (f"{self._home.path}/{_SOUL}", *(f"{root}/{name}" for name in _IN_WORKSPACE)):
            if not (now := version(path)):
                continue
            then, config, text = self._cache.get(path, ((), None, ""))
            if then != now or config is not context.config:
                text = await self._load(Path(path), context, tell=then != now)
                if len(self._cache) >= _MAX_CACHED:
                    del self._cache[next(iter(self._cache))]
                self._cache[path] = now, context.config, text
            parts.append(text)
        return "\n\n".join(filter(None, parts))

    async def _load(self, path: Path, context: ToolContext, *, tell: bool) -> str:
        name, limit, where = path.name, MAX_CONTEXT_BYTES, ""
        try:
            with explained(name, limit):
                if name == _SOUL:
                    data = await asyncio.to_thread(read_bytes, path, limit)
                else:
                    data = await self._backends.read_unasked(context.workspace, name, limit)
                text = decode(data)
        except ToolError as error:
            notice = f"[Not loaded: {error}]"
        else:
            if not (found := await asyncio.to_thread(injection.first_lines, text)):
                text = text.strip()
                return text and _shown(name, await asyncio.to_thread(mask, text, context.config))
            notice = injection.blocked(name, list(found))
            where = "".join(f" See line {line}." for line in sorted(set(found.values())))
        log.warning("context file not loaded", path=str(path), notice=notice + where)
        if tell and context.caller.surface is Surface.CHAT:
            await context.tell(Reply.plain(notice + where))
        return notice


def _shown(name: str, text: str) -> str:
    if len(text) > MAX_CONTEXT_CHARACTERS:
        text = f"{text[:MAX_CONTEXT_CHARACTERS]}\n[Cut at {MAX_CONTEXT_CHARACTERS:,} characters.]"
    return f"# {name}\n{text}"
