"""One Chromium while anyone is browsing, with a context and a guarded proxy per conversation."""

import asyncio
import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING

import structlog

from agent.tools.base import ToolError
from approvals.connections import Origin
from core import extras, programs
from core.config.schema import Config
from core.config.terminal import TerminalSettings
from core.config.web import WebSettings
from sandbox.network import guarded_proxy
from sandbox.network.asking_guard import AskingGuard
from sandbox.network.guarded_proxy import Proxy
from sandbox.network.url_guard import UrlGuard

if TYPE_CHECKING:
    from playwright.async_api import Browser, BrowserContext, Page

log = structlog.get_logger()
MAX_SESSIONS = 8
MAX_TABS = 5
_CLOSE_SECONDS = 10
_PROGRAMS = (
    *("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_FLAGS = (
    # Without the proxy, which is at this address, it can reach no host and look none up.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # These two would use UDP, which no HTTP proxy carries. The full and headless builds differ.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    # It would describe each form to Google, but never dials port 1.
    # `--disable-features` would replace Playwright's own list.
    "--autofill-server-url=https://autofill.invalid:1/",
    *("--disable-gpu", "--disable-background-networking", "--disable-component-update"),
)


@dataclass
class Session:
    context: "BrowserContext"
    proxy: Proxy
    guard: AskingGuard
    cleanup: AsyncExitStack
    used_at: float = field(default_factory=time.monotonic)
    busy: bool = False

    @property
    def page(self) -> "Page":
        """The newest tab."""
        if not self.context.pages:
            raise ToolError("No page is open. Use browser_navigate first.")
        return self.context.pages[-1]

    async def begin(self, step: Origin, *, navigating: bool) -> None:
        """Once covers a visit: until the turn ends, or another address is opened."""
        visit = self.guard.origin
        if visit.caller != step.caller or (navigating and visit.action != step.action):
            self.guard.origin = step
            if self.guard.is_on:
                await self.proxy.hang_up()
        self.guard.may_ask = True


class Browsers:
    def __init__(self, guard: UrlGuard) -> None:
        self._guard = guard
        self.sessions: dict[str, Session] = {}
        self._browser: Browser | None = None
        self._running = AsyncExitStack()
        self._changing = asyncio.Lock()
        self._reaper: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def use(
        self, guard: AskingGuard, config: Config, *, start: bool
    ) -> AsyncIterator[Session]:
        """A step that is cancelled or overruns ends the session, since its page may be stuck."""
        key = guard.origin.caller.conversation.key
        if start:
            await extras.ensure("browser", config)
        async with self._changing:
            if self._browser and not self._browser.is_connected():
                await self._end(*self.sessions)
            if key not in self.sessions:
                if not start:
                    raise ToolError("No page is open. Use browser_navigate first.")
                await self._open(key, config.web, guard)
            session = self.sessions[key]
            session.busy = True
            session.context.set_default_timeout(config.web.timeout * 1000)
        from playwright.async_api import Error

        try:
            await session.begin(guard.origin, navigating=start)
            async with session.guard.origin.clock.limit(seconds := 2 * config.web.timeout):
                yield session
        except Error as error:
            raise ToolError(first_line(error)) from None
        except TimeoutError:
            await self.end(key)
            raise ToolError(f"The page was stuck for {seconds:g} s, so it was closed.") from None
        except asyncio.CancelledError:
            await self.end(key)
            raise
        finally:
            session.busy, session.used_at = False, time.monotonic()
            session.guard.may_ask = False

    async def end(self, key: str) -> None:
        if key in self.sessions:
            async with self._changing:
                await self._end(key)

    async def close(self) -> None:
        async with self._changing:
            if self._reaper:
                self._reaper.cancel()
            await self._end(*self.sessions)

    async def _open(self, key: str, settings: WebSettings, guard: AskingGuard) -> None:
        if len(self.sessions) >= MAX_SESSIONS:
            raise ToolError(f"{MAX_SESSIONS} conversations are using the browser. Try again later.")
        if not self._reaper or self._reaper.done():
            self._reaper = asyncio.create_task(self._reap())
        api = await asyncio.to_thread(import_module, "playwright.async_api")
        try:
            browser = self._browser = self._browser or await self._launch(settings)
            async with AsyncExitStack() as stack:
                proxy = await stack.enter_async_context(Proxy(guard))
                context = await browser.new_context(
                    proxy={
                        "server": f"http://{proxy.address}",
                        "bypass": "<-loopback>",  # By default, loopback goes round a proxy.
                        "username": guarded_proxy.USER,
                        "password": proxy.password,
                    },
                    accept_downloads=False,
                    service_workers="block",
                )
                stack.push_async_callback(context.close)
                context.on("page", _limit_tabs)
                self.sessions[key] = Session(context, proxy, guard, stack.pop_all())
        except api.Error as error:
            log.error("the browser did not start", error=str(error)[:2000])
            raise ToolError("The browser did not start. The gateway's log says why.") from None
        finally:
            await self._end()

    async def _launch(self, settings: WebSettings) -> "Browser":
        from playwright.async_api import async_playwright

        terminal = self._guard.settings().terminal
        program, path = await asyncio.to_thread(_find_program, settings, terminal)
        home = self._running.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        playwright = await self._running.enter_async_context(async_playwright())
        kept = {name: os.environ[name] for name in ("LANG", "TZ") if name in os.environ}
        browser = await playwright.chromium.launch(
            executable_path=program,
            args=_FLAGS,
            env={**kept, "PATH": path, "HOME": home},
            chromium_sandbox=settings.browser_sandbox and os.geteuid() != 0,
        )
        self._running.push_async_callback(browser.close)
        return browser

    async def _end(self, *keys: str) -> None:
        """Chromium ends with the last session."""
        for key in keys:
            if session := self.sessions.pop(key, None):
                await _close(session.cleanup)
        if not self.sessions:
            self._browser = None
            await _close(self._running)

    async def _reap(self) -> None:
        while True:
            async with self._changing:
                idle, now = self._guard.settings().web.browser_idle, time.monotonic()
                left = {k: s.used_at + idle - now for k, s in self.sessions.items() if not s.busy}
                await self._end(*(key for key in left if left[key] <= 0))
                if not self.sessions:
                    return
            await asyncio.sleep(min([idle, *(each for each in left.values() if each > 0)]))


def _find_program(settings: WebSettings, terminal: TerminalSettings) -> tuple[str, str]:
    """The browser, and the `PATH` for its start-up script."""
    names = [os.path.expanduser(settings.browser_path)] if settings.browser_path else _PROGRAMS
    if program := next(filter(None, (programs.find(name, terminal) for name in names)), None):
        return program, programs.search_path(terminal)
    raise ToolError("No browser was found. Install Chromium, or set web.browser_path.")


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


async def _limit_tabs(page: "Page") -> None:
    if len(page.context.pages) > MAX_TABS:
        await page.context.pages[0].close()


async def _close(stack: AsyncExitStack) -> None:
    try:
        async with asyncio.timeout(_CLOSE_SECONDS):
            await stack.aclose()
    except Exception as error:  # A browser that has crashed fails in many ways.
        log.warning("the browser did not close cleanly", error=first_line(error))
