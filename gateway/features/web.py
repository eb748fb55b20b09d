"""The tools that search, fetch, look and browse."""

from typing import TYPE_CHECKING

from agent.web.access import Access
from agent.web.browser import Browsers
from agent.web.browsing import browser_tools
from agent.web.extract import ExtractTool
from agent.web.search import SearchTool
from agent.web.vision import VisionTool
from agent.web.worker import Workers
from sandbox.network.url_guard import UrlGuard

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    guard = UrlGuard(lambda: gateway.source.current, gateway.source.home.path)
    access, workers, browsers = Access(guard, gateway.store), Workers(), Browsers(guard)
    gateway.builtin.add_tools(
        SearchTool(access, workers),
        ExtractTool(access, workers),
        VisionTool(access, gateway.backends, gateway.models),
        *browser_tools(access, browsers, gateway.models),
    )
    gateway.builtin.on_reset.append(lambda caller: browsers.end(caller.conversation.key))
    gateway.cleanup.push_async_callback(browsers.close)
