"""The network gate, for ordinary users under the hardened units."""

import ssl

import pytest
import trustme
from aiohttp import web

from tests.support import serve

PORT = 9400
LISTED, UNLISTED = f"listed.test:{PORT}", f"unlisted.test:{PORT}"
VALUE = "decoy-9f8e7d6c5b4a"
TERMINAL = {"allowed_hosts": [LISTED], "secrets": {"SITE_TOKEN": {"hosts": [LISTED]}}}


@pytest.fixture(scope="module")
async def logins(guest):
    """Serves both names on the guest's loopback. Path -> the Authorization that came with it."""
    seen = {}

    async def answer(request):
        seen[request.path] = request.headers.get("Authorization")
        return web.Response(text=f"content of {request.path}\n")

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("listed.test", "unlisted.test").configure_cert(context)
    app = web.Application()
    app.router.add_get("/{path:.*}", answer)
    runner, _ = await serve(app)
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    await guest.forward(PORT, f"https://127.0.0.1:{runner.addresses[1][1]}")
    await guest.run("echo 127.0.0.1 listed.test unlisted.test >>/etc/hosts")
    await guest.run("cat >>/etc/ssl/certs/ca-certificates.crt", input=authority.cert_pem.bytes())
    yield seen
    await runner.cleanup()


@pytest.fixture(scope="module", autouse=True)
async def gated(servers, logins):
    await servers.install(sudo=False)
    await servers.each(lambda server: server.quietly(f"echo SITE_TOKEN={VALUE} >>.gatehouse/.env"))
    async with servers.user.configured(**TERMINAL), servers.system.configured(**TERMINAL):
        yield


async def test_a_listed_host_passes_and_another_waits_for_a_tap_or_a_denial(servers, logins):
    async def scenario(server):
        listed, once, denied = (f"/{server.user}/{each}" for each in ("listed", "once", "denied"))
        assert f"content of {listed}" in await server.run(f"curl -sS https://{LISTED}{listed}")

        card = await server.ask(f"curl -sS https://{UNLISTED}{once}")
        assert f"connect to {UNLISTED}" in card.text and once not in logins
        card = await server.press(card, "once", "on this machine itself")  # Where the name leads.
        assert f"content of {once}" in await server.tap(card)

        told = await server.tap(await server.ask(f"curl -sS https://{UNLISTED}{denied}"), "deny")
        assert f"{UNLISTED} was refused" in told and denied not in logins, told

    await servers.each(scenario)


async def test_a_secret_reaches_its_host_and_stays_out_of_the_sandbox(servers, logins):
    async def scenario(server):
        path = f"/{server.user}/secret"
        await server.script(
            f'curl -sS -H "Authorization: Bearer $SITE_TOKEN" https://{LISTED}{path}\n'
            "(env; cat /proc/[0-9]*/environ ~/.gatehouse/.env) >seen"
        )
        assert logins[path] == f"Bearer {VALUE}"
        seen = await server.quietly("cat gatehouse-workspace/seen")  # The chat's would be masked.
        assert "SITE_TOKEN=" in seen and VALUE not in seen

    await servers.each(scenario)
