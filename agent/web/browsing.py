"""The `browser_*` tools."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta

from agent.models.base import Image, ToolSpec
from agent.models.catalog import Models
from agent.tools.base import Tool, ToolContext, ToolError, ToolResult
from agent.web.access import Access, part, spec, with_scheme
from agent.web.browser import Browsers, Session, first_line
from agent.web.vision import look
from approvals.actions import Action, Kind
from approvals.connections import Origin
from approvals.grant import Grant
from core.redaction import mask_known
from core.replies import File, Reply
from core.visible import cut
from sandbox.network.url_guard import UrlBlocked

if TYPE_CHECKING:
    from playwright.async_api import Locator

MAX_TYPED_CHARACTERS = 10_000
MAX_PAGE_SHOWN = 500
_LOAD_SECONDS = 10  # One slow advertisement must not hide the rest of a page.
_FRAME_SECONDS = 3
_ALLOWED_LATE = "[A host was allowed after the page had stopped waiting, so open it again.]"
_Ref = Annotated[str, Meta(pattern=r"^@?(f[0-9]{1,6})?e[0-9]{1,9}$")]


class _Navigate(msgspec.Struct):
    url: str


class _Snapshot(msgspec.Struct):
    offset: Annotated[int, Meta(ge=0)] = 0


class _Click(msgspec.Struct):
    ref: _Ref


class _Type(_Click):
    text: Annotated[str, Meta(max_length=MAX_TYPED_CHARACTERS)]
    submit: bool = False


class _Screenshot(msgspec.Struct):
    question: str = ""
    send: bool = False


_STEPS: list[tuple[type[msgspec.Struct], ToolSpec]] = [
    (
        _Navigate,
        spec(
            "browser_navigate",
            "Open a URL in a browser and get its snapshot. Prefer web_extract for reading.",
            "url",
            url="string",
        ),
    ),
    (_Snapshot, spec("browser_snapshot", "Get the page's outline and refs.", offset="integer")),
    (_Click, spec("browser_click", "Click a ref, such as e5.", "ref", ref="string")),
    (
        _Type,
        spec(
            "browser_type",
            "Fill in a ref, or choose its option. `submit` presses Enter.",
            *("ref", "text"),
            ref="string",
            text="string",
            submit="boolean",
        ),
    ),
    (
        _Screenshot,
        spec(
            "browser_screenshot",
            "Ask a question about how the page looks, or `send` the user a picture.",
            question="string",
            send="boolean",
        ),
    ),
]


def browser_tools(access: Access, browsers: Browsers, models: Models) -> list[Tool]:
    return [_BrowserTool(spec, shape, access, browsers, models) for shape, spec in _STEPS]


@dataclass
class _BrowserTool:
    spec: ToolSpec
    shape: type[msgspec.Struct]
    access: Access
    browsers: Browsers
    models: Models

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        step, name = msgspec.convert(arguments, self.shape), self.spec.name
        exact = msgspec.structs.asdict(step)
        if isinstance(step, _Navigate):
            url = exact["url"] = with_scheme(step.url)
            found = await self.access.findings(url, context)
            return Action(Kind.EXTERNAL, name, f"browse {url}", arguments=exact, findings=found)
        session = self.browsers.sessions.get(context.caller.conversation.key)
        if session is None:
            raise ToolError("No page is open. Use browser_navigate first.")
        exact["page"] = session.page.url
        verb = name.removeprefix("browser_")
        if not isinstance(step, _Click):
            return Action(
                Kind.READ, name, f"{verb} {cut(exact['page'], MAX_PAGE_SHOWN)}", arguments=exact
            )
        text, typed = (
            f"{verb} {step.ref} on {cut(exact['page'], MAX_PAGE_SHOWN)}",
            exact.get("text", ""),
        )
        if mask_known(typed, context.config) != typed:
            raise ToolError("The text holds a secret, so it was not typed.")
        return Action(Kind.EXTERNAL, name, text, detail=typed, arguments=exact)

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        action = grant.spend()
        step = msgspec.convert(action.arguments, self.shape)
        guard, start = (
            self.access.guard_for(Origin(action, context.caller)),
            isinstance(step, _Navigate),
        )
        async with self.browsers.use(guard, context.config, start=start) as session:
            if not isinstance(step, _Screenshot):
                result = await self._step(step, action, session, context)
                notices = [_ALLOWED_LATE] * await session.guard.settle()
                notices += [
                    await self.access.refused(action, finding, context)
                    for finding in session.proxy.take_refusals()
                ]
                return ToolResult("\n".join([*notices, result.text]), result.failed)
            picture = await session.page.screenshot()
        if step.send:
            await context.tell(Reply(file=File("screenshot.png", picture)))
            if not step.question:
                return ToolResult("The picture was sent.")
        image = Image("image/png", picture)
        return ToolResult(await look(self.models, image, step.question, context))

    async def _step(
        self, step: msgspec.Struct, action: Action, session: Session, context: ToolContext
    ) -> ToolResult:
        from playwright.async_api import Error

        status, tab = "", None
        try:
            if isinstance(step, _Navigate):
                status = await _go(session, str(await session.guard.check(step.url)))
            elif isinstance(step, _Click):
                if session.page.url != action.arguments["page"]:
                    raise ToolError("The page has changed. Take a new snapshot.")
                tab = session.page
                await _act(step, tab.locator(f"aria-ref={step.ref.lstrip('@')}"))
            outline = await _outline(session)
        except UrlBlocked as blocked:
            return ToolResult(await self.access.refused(action, blocked.finding, context), True)
        except Error as error:
            if not (tab and tab.is_closed() and session.context.pages):
                return ToolResult(f"ERROR: {first_line(error)}", failed=True)
            outline = f"[That tab has closed.]\n{await _outline(session)}"
        offset = step.offset if isinstance(step, _Snapshot) else 0
        shown = part(outline, offset, tool="browser_snapshot")
        return ToolResult(f"URL: {session.page.url[:2000]}{status}\n{shown}", bool(status))


async def _go(session: Session, url: str) -> str:
    """Returns a note on the status, if it is a bad one."""
    from playwright.async_api import Error

    page = session.page if session.context.pages else await session.context.new_page()
    try:
        response = await page.goto(url, wait_until="commit")
    except Error:
        await page.close()  # Chromium's error page comes late, and would cut off the next visit.
        raise
    return f" (HTTP {response.status})" if response and not response.ok else ""


async def _act(step: _Click, element: "Locator") -> None:
    if not await element.count():
        raise ToolError(f"The page has no {step.ref}. Take a new snapshot.")
    if not isinstance(step, _Type):
        await element.click()
        return
    if await element.evaluate("element => element.tagName") == "SELECT":
        await element.select_option(step.text)
    else:
        await element.fill(step.text)
    if step.submit:
        await element.press("Enter")


async def _outline(session: Session) -> str:
    from playwright.async_api import TimeoutError as StillLoading

    page, note = session.page, ""
    try:
        await page.wait_for_load_state(timeout=_LOAD_SECONDS * 1000)
    except StillLoading:
        note = "[The page is still loading.]\n"
    try:  # It waits out its whole timeout for a frame that never loads, and then leaves it out.
        outline = await page.aria_snapshot(mode="ai", timeout=_FRAME_SECONDS * 1000)
    except StillLoading:
        outline = await page.aria_snapshot(mode="ai")
    return f"{note}Title: {(await page.title())[:300]}\n{outline}"
