"""The `web_extract` tool: the readable text of pages."""

import asyncio
import codecs
import re
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from agent.files import pdf
from agent.tools.base import ToolContext, ToolResult
from agent.web.access import MAX_PART_CHARACTERS, Access, part, spec, with_scheme
from agent.web.worker import Workers
from approvals.actions import Action, Kind
from approvals.connections import Origin
from approvals.grant import Grant
from core import extras, textfiles
from core.errors import GatehouseError
from sandbox.network.guarded_http import FetchError, Page
from sandbox.network.url_guard import UNRESOLVED, UrlBlocked

MAX_URLS = 5
MAX_PAGE_BYTES = 5 * 1024 * 1024
_TEXT_TYPES = re.compile(r"text/.*|.*(json|xml|yaml|toml|script|x-sh)")
_DECLARED = re.compile(rb"<meta[^>]{0,200}?charset=[\"']?([\w-]{1,30})", re.IGNORECASE)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class _Arguments(msgspec.Struct):
    urls: Annotated[list[str], Meta(min_length=1, max_length=MAX_URLS)] | str
    offset: Annotated[int, Meta(ge=0)] = 0


class ExtractTool:
    spec = spec(
        "web_extract",
        f"Get the readable text of up to {MAX_URLS} web pages or PDFs.",
        "urls",
        urls={"type": "array", "items": {"type": "string"}},
        offset="integer",
    )

    def __init__(self, access: Access, workers: Workers, pdfs: pdf.Pdfs) -> None:
        self._access, self._workers, self._pdfs = access, workers, pdfs

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        given = msgspec.convert(arguments, _Arguments)
        urls = [given.urls] if isinstance(given.urls, str) else given.urls
        urls = list(dict.fromkeys(map(with_scheme, urls)))
        each = await asyncio.gather(*(self._access.findings(url, context) for url in urls))
        findings = tuple(finding for found in each for finding in found)
        if not all(each):  # One dead link is refused by itself, and does not cost the others.
            findings = tuple(finding for finding in findings if finding.rule != UNRESOLVED)
        return Action(
            Kind.EXTERNAL,
            self.spec.name,
            f"fetch {' '.join(urls)}",
            arguments={"urls": urls, "offset": given.offset},
            findings=findings,
        )

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        action = grant.spend()
        urls, origin = action.arguments["urls"], Origin(action, context.caller)
        results = await asyncio.gather(*(self._one(url, origin, context) for url in urls))
        text = "\n\n".join(result.text for result in results)
        return ToolResult(text, failed=all(result.failed for result in results))

    async def _one(self, url: str, origin: Origin, context: ToolContext) -> ToolResult:
        action, seconds = origin.action, context.config.web.timeout
        try:
            page = await self._access.get(origin, url, MAX_PAGE_BYTES, cut=True)
            if pdf.is_pdf(page.content):
                if page.is_cut:  # Its index is at its end, so a part of one is no use.
                    page = await self._access.get(origin, url, pdf.MAX_BYTES)
                text = await self._pdfs.text(page.content)
            elif _is_html(page, text := await asyncio.to_thread(_decode, page)):
                await extras.ensure("web", context.config)
                html = text.encode(errors="replace")
                text = await self._workers.run("extraction", html, seconds, str(page.url))
        except UrlBlocked as blocked:
            notice = await self._access.refused(action, blocked.finding, context)
            return ToolResult(f"URL: {url}\n{notice}", failed=True)
        except GatehouseError as error:
            return ToolResult(f"URL: {url}\nERROR: {error}", failed=True)
        size = MAX_PART_CHARACTERS * min(2, count := len(action.arguments["urls"])) // count
        text = text.strip() or "[The page has no text. It may need a browser.]"
        note = f"[Only the first {MAX_PAGE_BYTES:,} bytes were fetched.]\n" * page.is_cut
        return ToolResult(f"URL: {page.url}\n{note}{part(text, action.arguments['offset'], size)}")


def _is_html(page: Page, text: str) -> bool:
    untyped = page.media_type == "application/octet-stream"
    return "html" in page.media_type or (untyped and "<html" in text[:1000].lower())


def _decode(page: Page) -> str:
    if page.media_type == "application/pdf":
        raise FetchError("the site calls this a PDF, but it is damaged or something else")
    declared = _DECLARED.search(page.content[:4096]) if "html" in page.media_type else None
    charset = page.charset or (declared[1].decode() if declared else "")
    if not page.content.startswith(_MARKS) and (encoding := _encoding(charset)):
        text = page.content.decode(encoding, "replace")
        if "\0" in text and not _TEXT_TYPES.fullmatch(page.media_type):
            raise _not_text(page)
        return text
    # Text goes by too many types to list, so the bytes decide. A cut may split a character.
    for spare in range(4 if page.is_cut else 1):
        with suppress(textfiles.TextError):
            return textfiles.decode(page.content[: len(page.content) - spare])
    raise _not_text(page)


def _not_text(page: Page) -> FetchError:
    return FetchError(f"this is {page.media_type[:60]}, not text in a known encoding")


def _encoding(charset: str) -> str:
    """Python's name for a web encoding. Some of its other codecs take quadratic time."""
    try:
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        return ""
    if name in ("ascii", "iso8859-1"):
        return "cp1252"  # As browsers read them.
    return name if re.match(r"utf-(8|16)|iso|cp|euc|gb|big5|shift|koi|mac|tis", name) else ""
