"""A program that puts the terminal adapter in front of a toy gateway."""

import asyncio
import json
import sys
from pathlib import Path

from adapters.base import Permanent
from adapters.terminal import TerminalAdapter
from core.events import Press
from core.people import Chat
from core.replies import Block, Button, File, Reply

CHAT = Chat("terminal", "me")
LABELS = "Allow once,Allow this session,Always allow,Deny"
NASTY = "a\x1b]0;title\x07b\x9b2Jc\rd &#27;[5m &#x202e; [link](http://x.test) <tag>"


async def signal(name):
    while not Path(name).exists():
        await asyncio.sleep(0.01)


class Toy:
    def __init__(self):
        self.adapter = TerminalAdapter("me", status=lambda: self.status)
        self.status = "some-model · sandbox"
        self.cards = {}
        self.turns = set()

    def alive(self):
        return

    async def settled(self, conversation):
        while self.turns:
            await asyncio.wait(self.turns)

    async def receive(self, events):
        for event in events:
            what = f"press {event.data}" if isinstance(event, Press) else event.text
            with open("events", "a") as log:
                print(json.dumps([event.key, what, len(self.turns)]), file=log)
            turn = asyncio.create_task(self.turn(event, *what.partition(" ")[::2]))
            self.turns.add(turn)
            turn.add_done_callback(self.turns.discard)

    async def send(self, reply):
        return await self.adapter.send(CHAT, reply, "key")

    async def card(self, command, labels=LABELS):
        blocks = (Block("plain", "⚠️ DANGEROUS COMMAND"), Block("code", command))
        buttons = tuple(Button(label, f"{label} {command}") for label in labels.split(","))
        id = await self.send(Reply(blocks, buttons))
        self.cards[id] = blocks
        return id

    async def turn(self, event, order, rest):
        try:
            await self.obey(event, order, rest)
        except Permanent:
            return

    async def obey(self, event, order, rest):
        if order == "press":
            blocks = (*self.cards[event.message_id], Block("plain", f"Decided: {rest}"))
            await self.adapter.answer(event, f"Decided: {rest}")
            await self.adapter.edit(CHAT, event.message_id, Reply(blocks))
            await self.adapter.answer(event, f"Decided: {rest}")
        elif order == "card":
            await self.card("rm -r x", rest or LABELS)
        elif order == "cards":
            await self.card("first")
            await self.card("second")
        elif order == "late":
            await self.send(Reply.plain("thinking"))
            await signal("go")
            await self.card("rm -r x")
        elif order == "expire":
            id = await self.card("rm -r x")
            await self.adapter.edit(
                CHAT, id, Reply(self.cards[id], (Button("Ask again", "again"),))
            )
        elif order == "stream":
            id = await self.send(Reply.markdown("**One**\n\nTw"))
            await signal("go")
            await self.adapter.edit(CHAT, id, Reply.markdown("**One**\n\nTwo and `three`"))
        elif order == "work":
            await self.send(Reply.markdown("Let me look."))
            await self.send(Reply.plain("$ ls"))
            await self.send(Reply.markdown("Two files."))
        elif order == "nasty":
            await self.send(
                Reply(tuple(Block(kind, NASTY) for kind in ("markdown", "plain", "code")))
            )
            await self.send(Reply(file=File(NASTY, b"x" * 1234)))
        elif order == "imports":
            await self.send(Reply.plain(str({"rich", "prompt_toolkit"} & set(sys.modules))))
        elif order == "/yolo":
            self.status += " · ⚠ YOLO"
        elif order == "/quit":
            self.running.cancel()
        else:
            await self.send(Reply.markdown(f"got {event.text}"))

    async def main(self):
        self.adapter.announce("Banner", alarm=True)
        self.running = asyncio.create_task(self.adapter.run(self))
        await asyncio.wait([self.running])
        if not self.running.cancelled():
            self.running.result()


asyncio.run(Toy().main())
