"""The toolsets that come with gatehouse. `gateway/app.py` says which a gateway has."""

from collections.abc import Callable, Iterable

from agent.context.files import ContextFiles
from agent.context.memory import MemoryTool
from agent.files.change import PatchTool, WriteFileTool
from agent.files.pdf import Pdfs
from agent.files.read import ReadFileTool, SearchFilesTool, references
from agent.files.send import SendFileTool
from agent.instructions import network_gate
from agent.mcp.servers import Servers
from agent.models.base import ToolCall
from agent.models.catalog import Models
from agent.skills.library import Index
from agent.skills.tool import SkillViewTool
from agent.tools.base import Tool, ToolContext
from agent.tools.code import CodeTool
from agent.tools.process import ProcessTool
from agent.tools.terminal import TerminalTool
from agent.tools.toolset import Toolset
from agent.web.access import Access
from agent.web.browser import Browsers
from agent.web.browsing import browser_tools
from agent.web.extract import ExtractTool
from agent.web.search import SearchTool
from agent.web.vision import VisionTool
from agent.web.worker import Workers
from approvals.actions import Action, Caller, Network, Surface
from approvals.connections import ConnectionPolicy
from approvals.requests import sql as requests
from core.config.source import ConfigSource
from core.home import Home
from core.people import Chat
from core.store import Store
from sandbox.backends import Backends
from sandbox.network import secrets
from sandbox.network.ports import Ports
from sandbox.network.routes import Routes
from sandbox.network.url_guard import UrlGuard
from sandbox.processes import Processes


class ContextTools(Toolset):
    """Context files, skills and memory."""

    def __init__(self, store: Store, home: Home, backends: Backends) -> None:
        super().__init__(SkillViewTool(home))
        self._files, self._skills = ContextFiles(store, home, backends), Index(home)
        self._memory = MemoryTool(store)

    def tools(self, context: ToolContext) -> Iterable[Tool]:
        # A webhook's payload or a fetched page must not leave notes while nobody is watching.
        watched = context.caller.surface in (Surface.CHAT, Surface.SINGLE_QUERY)
        shared = context.caller.conversation.shared
        return (*self._tools, self._memory) if watched and not shared else self._tools

    async def sections(self, context: ToolContext) -> list[str]:
        others = [await each.section(context) for each in (self._skills, self._memory)]
        return [*await self._files.sections(context), *others]

    async def after(
        self, action: Action, context: ToolContext, known: Callable[[str], bool]
    ) -> str:
        return await self._files.of_folders(action, context, known)


class FileTools(Toolset):
    def __init__(self, backends: Backends, pdfs: Pdfs, largest_file: Callable[[Chat], int]) -> None:
        tools = (tool(backends) for tool in (SearchFilesTool, WriteFileTool, PatchTool))
        super().__init__(ReadFileTool(backends, pdfs), *tools, SendFileTool(backends, largest_file))

    def expand(self, typed: str) -> Iterable[ToolCall]:
        return references(typed)


class McpTools(Toolset):
    def __init__(self, store: Store, source: ConfigSource, servers: Servers) -> None:
        super().__init__()
        self._store, self._source, self._servers = store, source, servers

    async def prepare(self, caller: Caller) -> None:
        if self._source.current.mcp_servers:
            await self._servers.follow_config()
            # A turn that is taken up after a restart needs the tool that its open card names.
            cards = self._store.peek(requests.open_in, caller.conversation.key)
            waiting = any(card.question.action.text.startswith("mcp:") for card in cards)
            await self._servers.ready(patient=waiting)

    def tools(self, context: ToolContext) -> Iterable[Tool]:
        return self._servers.tools()

    async def close(self) -> None:
        await self._servers.close()


class ShellTools(Toolset):
    def __init__(self, backends: Backends, processes: Processes) -> None:
        terminal = TerminalTool(backends, processes)
        super().__init__(terminal, ProcessTool(processes), CodeTool(backends))
        self._backends = backends

    async def sections(self, context: ToolContext) -> list[str]:
        if self._backends.site(context.workspace).network is not Network.GATED:
            return []
        config = context.config
        served = secrets.serving(config, context.caller)
        return [network_gate({name: config.terminal.secrets[name].hosts for name in served})]


class WebTools(Toolset):
    """The tools that search, fetch, look and browse."""

    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        backends: Backends,
        models: Models,
        connections: ConnectionPolicy,
        pdfs: Pdfs,
    ) -> None:
        guard = UrlGuard(lambda: source.current, source.home.path)
        self._routes = Routes(guard.settings, guard.home, Ports(source.home))
        access = Access(guard, store, self._routes, connections)
        workers, self._browsers = Workers(), Browsers(guard)
        super().__init__(
            SearchTool(access, workers),
            ExtractTool(access, workers, pdfs),
            VisionTool(access, backends, models),
            *browser_tools(access, self._browsers, models),
        )

    async def reset(self, caller: Caller) -> None:
        await self._browsers.end(caller.conversation.key)

    async def close(self) -> None:
        await self._browsers.close()
        self._routes.close()
