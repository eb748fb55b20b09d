"""A client that does what the console's page does."""

import re
import time

import aiohttp

from core.database import transaction
from gateway.services.console import links


def new_link(home, *, age=0, approver=""):
    with transaction(home) as db:
        base = f"{home.url.read_text()}/console/"
        return links.make(db, base, time.time() - age, by="test", approver=approver)


class Client:
    """A header that is None is left out."""

    def __init__(self, home):
        self.home, self.url = home, home.url.read_text()
        self.headers = {"Origin": self.url}

    async def call(self, method, path, headers=None, **more):
        """Returns the response, with its body as `said`."""
        sent = {k: v for k, v in (self.headers | (headers or {})).items() if v is not None}
        options = {"headers": sent, "allow_redirects": False, **more}
        async with aiohttp.request(method, self.url + path, **options) as response:
            response.said = (await response.read()).decode(errors="replace")
            return response

    async def get(self, name, **query):
        response = await self.call("GET", f"/console/api/{name}", params=query)
        assert response.status == 200, response.said
        return response.said

    async def post(self, name, headers=None, **fields):
        return await self.call("POST", f"/console/api/{name}", headers, data=fields)

    async def sign_in(self, link=None, **how):
        secret = (link or new_link(self.home, **how)).strip().partition("#sign-in=")[2]
        response = await self.post("sign-in", secret=secret)
        if response.status == 200:
            cookie = response.headers["Set-Cookie"].partition(";")[0]
            self.headers |= {"Cookie": cookie, "X-Console-Key": response.said}
        return response

    async def waiting(self):
        return re.findall(r'id="request-(\w+)"', await self.get("approvals"))


async def signed_in(world, **how):
    client = Client(world.home)
    assert (await client.sign_in(**how)).status == 200
    return client
