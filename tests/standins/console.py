"""The person at the console's Chat page, for the contract suites.

They speak through the real routes. What they see is read from the page's own markup, at the
moment when the page would be told to fetch it.
"""

import itertools
from contextlib import ExitStack
from html.parser import HTMLParser

import aiohttp

from adapters.console import markup, transcript
from gateway.services.console import rendering
from tests.console.support import Client
from tests.standins.chat import BotMessage, ChatStandIn


class _Reader(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.blocks, self.buttons, self.loads = [], {}, False
        self._depth, self._data = 0, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.loads |= "src" in dict(attributes)
        self._data = dict(attributes).get("value") if tag == "button" else None
        if tag in ("div", "pre"):
            self.blocks += [""] * (self._depth == 0)
            self._depth += 1

    def handle_endtag(self, tag):
        self._depth -= tag in ("div", "pre")
        self._data = None

    def handle_data(self, text):
        if self._depth:
            self.blocks[-1] += text
        elif self._data:
            self.buttons[text] = self._data


class ConsoleStandIn:
    platform = "console"
    lacks = frozenset({"groups", "threads", "a connection", "a server", "strangers"})
    history, screen, sees = ChatStandIn.history, ChatStandIn.screen, ChatStandIn.sees

    def __init__(self, gateway):
        self.gateway = gateway
        self.messages, self.toasts, self.downloads = [], [], 0
        self._said, self._ids = {}, itertools.count()
        self._revision, self._toast = 0, ""

    async def start(self):
        self.client = Client(self.gateway.source.home)
        assert (await self.client.sign_in()).status == 200
        self.token = self.client.headers["X-Console-Key"]
        self.adapter = adapter = self.gateway.platforms.runners["console"].adapter
        self._listening = ExitStack()
        self._listening.enter_context(adapter.news.waking(self))
        download = adapter.download

        async def counted(*arguments):
            self.downloads += 1
            return await download(*arguments)

        adapter.download = counted

    def user(self, number):
        return "owner"

    async def say(self, user, text, *, file=None):
        self._said[event := str(next(self._ids))] = text, file
        await self.redeliver(event)
        return event

    async def redeliver(self, event):
        text, file = self._said[event]
        form = aiohttp.FormData({"id": event, "message": text}, quote_fields=False)
        if file:
            form.add_field("file", file[2], filename=file[0], content_type=file[1])
        response = await self.client.call("POST", "/console/api/say", data=form)
        assert response.status == 200, response.said

    async def press(self, user, message, label):
        data = next(data for name, data in message.old_buttons.items() if label in name.lower())
        response = await self.client.post("press", message=message.id, data=data)
        assert response.status == 200, response.said

    def ring(self):
        """As a `Wakeup`: the adapter has news."""
        peek, config = self.gateway.store.peek, self.gateway.source.current
        if self.adapter.toast[0] != self._toast:
            self._toast, text = self.adapter.toast
            self.toasts.append(("owner", text))
        for line in peek(transcript.since, self._revision):
            self._revision = max(self._revision, line.revision)
            if line.from_person:
                continue
            seen = _Reader(rendering.render("messages", config, lines=[line], html=markup.html))
            message = next((each for each in self.messages if each.id == str(line.id)), None)
            if message is None:
                self.messages.append(message := BotMessage(str(line.id), "owner", "", ""))
            message.text, message.buttons = "\n".join(seen.blocks), seen.buttons
            message.old_buttons |= seen.buttons
            message.unfurls = seen.loads
            if file := peek(transcript.file, message.id):
                message.file = (file.name, file.content)
