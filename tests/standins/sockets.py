"""What the stand-ins for platforms that push events down a WebSocket have in common."""

import asyncio
import math
import time

from aiohttp import web

from tests.standins.chat import ChatStandIn
from tests.support import serve

#: For acknowledging an event. The platforms allow 3, which a loaded machine would miss.
ANSWER_SECONDS = 60


class SocketStandIn(ChatStandIn):
    def __init__(self):
        super().__init__()
        self.url = ""
        self.sockets = []  # Those that receive events.
        self.calls = []
        self.files = {}
        self.revoked = False
        self.buttons_refused = False
        self.blocked = set()
        self._down_until = 0
        self._throttle = None
        self._throttled = {}
        self._tasks = set()

    async def listen(self, routes):
        @web.middleware
        async def fail_in_outage(request, handler):
            if time.monotonic() < self._down_until:
                return web.Response(status=503, text="upstream connect error")
            return await handler(request)

        app = web.Application(middlewares=[fail_in_outage], client_max_size=2**26)
        app.add_routes(routes)
        self._runner, self.url = await serve(app)

    async def stop(self):
        self.drop_sockets()
        await asyncio.gather(*self._tasks)
        await self._runner.cleanup()

    def drop_sockets(self, code=1001):
        while self.sockets:
            self._tasks.add(asyncio.create_task(self.sockets.pop().close(code=code, drain=False)))

    async def push(self, socket, frame):
        """False if the bot has gone, as after a kill."""
        try:
            await socket.send_json(frame)
        except ConnectionError:
            return False
        return True

    def outage(self, seconds):
        self._down_until = time.monotonic() + seconds
        self.drop_sockets()

    def throttle(self, seconds, *, after=0):
        self._throttle = (seconds, after)

    def count_send(self, chat):
        """The whole seconds for which this send must wait, or 0."""
        self.send_attempts += 1
        now = time.monotonic()
        if self._throttle:
            seconds, after = self._throttle
            self._throttle = (seconds, after - 1) if after else None
            if not after:
                self._throttled[chat] = now + seconds
                return math.ceil(seconds)
        return max(0, math.ceil(self._throttled.get(chat, now) - now))

    def refuse_buttons(self):
        self.buttons_refused = True

    def block(self, user):
        self.blocked.add(user)

    @staticmethod
    def button(message, label):
        buttons = message.old_buttons.items()
        return next(data for name, data in reversed(buttons) if label.lower() in name.lower())
