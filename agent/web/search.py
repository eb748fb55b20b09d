"""The `web_search` tool, on SearXNG, Brave, Tavily or a keyless default."""

import asyncio
import html
import json
import re
from typing import Annotated, Any, NamedTuple

import aiohttp
import msgspec
from msgspec import Meta

from agent.tools.base import ToolContext, ToolError, ToolResult
from agent.web.access import Access, spec
from agent.web.worker import Workers
from approvals.actions import Action, Kind
from approvals.grant import Grant
from core import extras
from core.config.schema import Config
from core.config.web import SEARCH_BACKENDS, search_backend
from core.redaction import mask_known
from sandbox.network import guarded_http, guarded_proxy
from sandbox.network.url_guard import UrlBlocked

MAX_QUERY_CHARACTERS = 500
MAX_RESULTS = 20
MAX_ANSWER_BYTES = 2 * 1024 * 1024
_SNIPPET_CHARACTERS = 500
#: In order of preference, each with the variables that set it up.
_SERVICES = {
    "searxng": ("SEARXNG_URL",),
    "brave": ("BRAVE_SEARCH_API_KEY", "BRAVE_API_KEY"),
    "tavily": ("TAVILY_API_KEY",),
}
_ADDRESSES = {"brave": "https://api.search.brave.com", "tavily": "https://api.tavily.com"}


class _Arguments(msgspec.Struct):
    query: Annotated[str, Meta(pattern=r"\S", max_length=MAX_QUERY_CHARACTERS)]
    limit: Annotated[int, Meta(ge=1)] = 5


class _Hit(msgspec.Struct):
    """The services' names for the same three things."""

    title: str | None = None
    url: str | None = None
    href: str | None = None
    content: str | None = None
    description: str | None = None
    body: str | None = None


class _Answer(msgspec.Struct):
    results: list[_Hit] = []
    web: "_Answer | None" = None


class _Service(NamedTuple):
    name: str
    key: str = ""
    own_address: str = ""  # The operator's, which may be private.


class SearchTool:
    spec = spec("web_search", "Search the web.", "query", query="string", limit="integer")

    def __init__(self, access: Access, workers: Workers) -> None:
        self._access, self._workers = access, workers

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        given = msgspec.convert(arguments, _Arguments)
        query = " ".join(mask_known(given.query, context.config).split())
        exact = {"query": query, "limit": min(given.limit, MAX_RESULTS)}
        return Action(Kind.EXTERNAL, self.spec.name, f"search {query}", arguments=exact)

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        action, config = grant.spend(), context.config
        query, limit = action.arguments["query"], action.arguments["limit"]
        service = _chosen(config)
        try:
            await self._access.guard.blocklist()  # If it cannot be read, no result could be shown.
            if service.name == "ddgs":
                hits = await self._keyless(query, limit, config)
            else:
                hits = await self._ask(service, query, limit, config.web.timeout)
        except UrlBlocked as blocked:
            return ToolResult(await self._access.refused(action, blocked.finding, context), True)
        shown, withheld = [], 0
        for hit in hits[:limit]:
            try:
                url = await self._access.guard.check(hit.url or hit.href or "")
            except UrlBlocked:
                withheld += 1
                continue
            snippet = _plain(hit.content or hit.description or hit.body)
            shown.append(f"{_plain(hit.title)}\n{url}\n{snippet}")
        if withheld:
            shown.append(f"[Left out, as blocked by policy: {withheld}]")
        return ToolResult("\n\n".join(shown) or "No results.")

    async def _keyless(self, query: str, limit: int, config: Config) -> list[_Hit]:
        await extras.ensure("web", config)
        async with guarded_proxy.Proxy(self._access.guard) as proxy:
            through = f"http://{guarded_proxy.USER}:{proxy.password}@{proxy.address}"
            request = json.dumps([query, limit, through]).encode()
            found = await self._workers.run("search", request, config.web.timeout)
        return msgspec.convert(found, list[_Hit])

    async def _ask(self, service: _Service, query: str, limit: int, seconds: float) -> list[_Hit]:
        method, path, options = _request(service, query, limit)
        url = (service.own_address or _ADDRESSES[service.name]).rstrip("/") + path
        guard = None if service.own_address else self._access.guard
        try:
            async with (
                asyncio.timeout(seconds),
                guarded_http.session(guard) as session,
                session.request(method, url, allow_redirects=False, **options) as response,
            ):
                if response.status != 200:
                    raise ToolError(_complaint(service.name, response.status))
                body = await guarded_http.read(response, MAX_ANSWER_BYTES)
            answer = msgspec.json.decode(body, type=_Answer)
        except msgspec.DecodeError:
            raise ToolError(f"{service.name} did not answer with search results.") from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            kind = type(error).__name__
            raise ToolError(f"{service.name} could not be reached ({kind}).") from None
        return (answer.web or answer).results


def _chosen(config: Config) -> _Service:
    values = {
        name: next(filter(None, (config.env.get(each, "").strip() for each in variables)), "")
        for name, variables in _SERVICES.items()
    }
    wanted = search_backend(config.web.search_backend or config.web.backend)
    name = wanted or next(filter(values.get, _SERVICES), "ddgs")
    if name == "ddgs":
        return _Service(name)
    if name not in _SERVICES:
        choices = ", ".join(SEARCH_BACKENDS)
        raise ToolError(f"There is no search backend {name!r}. Set web.backend to: {choices}.")
    if name == "searxng" and (address := config.web.base_url or values[name]):
        return _Service(name, own_address=address)
    if not values[name]:
        raise ToolError(f"Searching with {name} needs {_SERVICES[name][0]} in .env.")
    return _Service(name, values[name], config.web.base_url)


def _request(service: _Service, query: str, limit: int) -> tuple[str, str, dict[str, Any]]:
    if service.name == "searxng":
        return "GET", "/search", {"params": {"q": query, "format": "json"}}
    if service.name == "brave":
        headers = {"X-Subscription-Token": service.key, "Accept": "application/json"}
        params = {"q": query, "count": limit}
        return "GET", "/res/v1/web/search", {"params": params, "headers": headers}
    headers = {"Authorization": f"Bearer {service.key}"}
    return "POST", "/search", {"json": {"query": query, "max_results": limit}, "headers": headers}


def _complaint(name: str, status: int) -> str:
    advice = ""
    if name == "searxng" and status == 403:
        advice = " Add `json` to `search.formats` in its settings.yml."
    elif name != "searxng" and status in (401, 403, 422):
        advice = f" Check {_SERVICES[name][0]}."
    return f"{name} answered with HTTP {status}.{advice}"


def _plain(text: str | None) -> str:
    text = re.sub(r"</?(?:strong|b|em)>", "", (text or "")[:_SNIPPET_CHARACTERS])
    return " ".join(html.unescape(text).split())
