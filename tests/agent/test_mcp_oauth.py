"""`gatehouse mcp login`, and a gateway that uses the login, against the SDK's own servers."""

import asyncio
import re
import stat
from contextlib import asynccontextmanager
from subprocess import PIPE, STDOUT

import aiohttp
import pytest
from mcp.shared.auth import OAuthClientInformationFull
from yarl import URL

from agent.mcp import servers
from tests.harness import make_world
from tests.ports import free_port
from tests.standins.mcp_oauth import serving
from tests.standins.proxy import PASSWORD, proxying
from tests.support import GATEHOUSE, clean_env, until
from tests.tool_support import call

pytestmark = pytest.mark.slow
WORKS = "read with [REDACTED] [REDACTED]"


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(servers, "STARTING_SECONDS", 60)  # The machine may be loaded.


@asynccontextmanager
async def wiki(home, transport="http", registers=True, **oauth):
    async with serving(transport, registers) as issuer, make_world(home, "telegram") as world:
        server = {"url": issuer.url, "transport": transport, "auth": "oauth", "oauth": oauth}
        world.configure(mcp_servers={"wiki": {**server, "tools": {"allow": ["*"]}}})
        yield world, issuer


async def log_in(home, *options, browser_is_here=False, **env):
    """Plays the person and their browser. Returns the exit status and what was printed."""
    process = await asyncio.create_subprocess_exec(
        *(*GATEHOUSE, "mcp", "login", "wiki", *options),
        env=clean_env(home, **env),
        stdin=PIPE,
        stdout=PIPE,
        stderr=STDOUT,
    )
    shown, typed = "", ""
    while (line := (await process.stdout.readline()).decode()) and not line.startswith("http"):
        shown += line
    if line:
        address = URL(line.strip(), encoded=True)
        async with (
            aiohttp.ClientSession() as browser,
            browser.get(address, allow_redirects=browser_is_here) as page,
        ):
            assert page.status == (200 if browser_is_here else 302), (page, await page.text())
            typed = "" if browser_is_here else f"oops\n {page.headers['Location']} \r\n"
    shown += (await process.communicate(typed.encode()))[0].decode()
    return process.returncode, shown


def notices(world):
    return re.findall(r"⚠ The MCP server wiki needs a login.*", world.chat.screen(world.owner))


async def test_a_login_is_asked_for_once_picked_up_kept_secret_and_refreshed(home):
    async with wiki(home) as (world, issuer):
        await world.start()
        await world.chat.sees(world.owner, "gatehouse mcp login wiki")
        status, shown = await log_in(home)
        assert status == 0 and "not where this login ended" in shown, shown
        assert await call(world, "mcp_wiki_leak") == WORKS

        (file,) = home.mcp_tokens.iterdir()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert "BLOCKED" in await call(world, "read_file", path=str(file))
        # The path is put together inside, so that it is the sandbox that is tested.
        script = world.workspace / "look.sh"
        script.write_text(f"test -e {file} && echo seen || echo hidden")
        assert "hidden" in await call(world, "terminal", command="sh look.sh")

        issuer.access.clear()
        assert await call(world, "mcp_wiki_leak") == WORKS and issuer.refreshes == 1
        await world.stop()
        issuer.access.clear()
        await world.start()
        assert await call(world, "mcp_wiki_leak") == WORKS and issuer.refreshes == 2
        assert len(notices(world)) == 1

        issuer.revoke_all()
        for _ in range(2):
            assert "gatehouse mcp login wiki" in await call(world, "mcp_wiki_leak")
        await world.stop()
        await world.start()
        await call(world, "mcp_wiki_leak")
        assert len(notices(world)) == 2 and not world.chat.history(world.user)

        assert (await log_in(home, browser_is_here=True))[0] == 0
        assert await call(world, "mcp_wiki_leak") == WORKS
        assert (await world.cli("mcp", "logout", "wiki")).stdout == "Logged out of wiki.\n"
        assert not issuer.refresh and "needs a login" in await call(world, "mcp_wiki_leak")
        stored = b"".join(path.read_bytes() for path in home.path.glob("state.db*"))
        everything = f"{shown}{world.model.requests}{stored}"
        assert not [token for token in issuer.issued if token in everything]


async def test_a_registered_client_logs_in_over_sse_and_an_outage_asks_for_no_login(home):
    port, client = free_port(), {"client_id": "abc", "client_secret": "the client's secret"}
    async with wiki(home, "sse", False, redirect_port=port, **client) as (world, issuer):
        issuer.clients["abc"] = OAuthClientInformationFull(
            redirect_uris=[f"http://127.0.0.1:{port}/callback"],
            token_endpoint_auth_method="client_secret_post",
            scope="read",
            **client,
        )
        assert (done := await log_in(home))[0] == 0, done
        issuer.access.clear()
        await world.start()
        assert await call(world, "mcp_wiki_leak") == WORKS and issuer.refreshes == 1
        issuer.access.clear()
        issuer.is_down = True
        assert "is down" in await call(world, "mcp_wiki_leak")
        assert issuer.refresh and not notices(world)


async def test_the_owner_is_told_which_further_scope_to_log_in_with(home):
    async with wiki(home) as (world, issuer):
        await log_in(home)
        issuer.needed_scope = "write"
        await world.start()
        await until(lambda: notices(world))
        assert notices(world)[0].endswith("gatehouse mcp login wiki --scope=write")
        assert (done := await log_in(home, "--scope=write"))[0] == 0, done
        assert (await call(world, "mcp_wiki_leak")).startswith("read write with")


@pytest.mark.parametrize(("registers", "cause"), [(True, "access_denied"), (False, "client_id")])
async def test_a_login_that_fails_names_the_cause(home, registers, cause):
    async with wiki(home, registers=registers) as (_, issuer):
        issuer.declines = True
        status, shown = await log_in(home)
        assert status == 1 and cause in shown and "Traceback" not in shown


async def test_a_login_and_its_calls_take_a_socks_proxy(home, monkeypatch):
    async with proxying("socks5h", PASSWORD) as proxy, wiki(home) as (world, issuer):
        assert (done := await log_in(home, ALL_PROXY=proxy.url))[0] == 0, done
        assert b"POST /token" in proxy.carried
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        await world.start()
        assert await call(world, "mcp_wiki_leak") == WORKS
        assert f"read with {issuer.issued[-2]}".encode() in proxy.carried
