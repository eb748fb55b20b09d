"""`gatehouse send`: deliver a message through the outbox, from any script."""

import os
import sys
import time
from typing import TYPE_CHECKING

import click

from core.errors import GatehouseError
from gatehouse.amounts import Amount
from gatehouse.commands import TAKES_ANY_TEXT

if TYPE_CHECKING:
    from core.home import Home

MAX_BYTES = 100_000


@click.command("send", context_settings=TAKES_ANY_TEXT)
@click.argument("target")
@click.argument("text")
@click.option("--markdown", is_flag=True, help="Format TEXT. Otherwise it is shown as written.")
@click.option(
    "--wait",
    type=Amount("seconds", click.FloatRange(0, 86400)),
    metavar="SECONDS",
    help="Fail unless it is delivered within this time.",
)
def command(target: str, text: str, markdown: bool, wait: float | None) -> None:
    """Send TEXT, or standard input if TEXT is -.

    TARGET is PLATFORM:CHAT, PLATFORM:CHAT:THREAD, PLATFORM (its home channel), all or owners.
    """
    from core import audit
    from core.config.source import load
    from core.database import transaction
    from core.home import Home
    from core.redaction import mask
    from core.replies import Reply
    from gateway.access import targets
    from gateway.delivery import outbox
    from gateway.runtime import lock

    home = Home.find()
    config = load(home)
    text = mask(_read(text), config)
    reply, now = Reply.markdown(text) if markdown else Reply.plain(text), time.time()
    with transaction(home) as db:
        chats = targets.resolve(db, config, target)
        if not chats and "owners" in targets.split(target):
            raise GatehouseError("There is no owner yet. Run `gatehouse setup` to name one.")
        if not chats:
            raise GatehouseError(f"{target!r} names no chat. Write PLATFORM:CHAT.")
        queued = [
            outbox.put(db, chat, reply, now, reader=outbox.only_reader(chat)) for chat in chats
        ]
        audit.record(db, "send", now=now, person="terminal:cli", subject=target, outcome="queued")
    if lock.holder(home) is None:
        click.echo("Queued. It goes out once `gatehouse gateway run` is running.", err=True)
    if wait is not None:
        _await_delivery(home, queued, wait)


def _read(text: str) -> str:
    from core.textfiles import decode

    data = sys.stdin.buffer.read(MAX_BYTES + 1) if text == "-" else os.fsencode(text)
    if len(data) > MAX_BYTES:
        raise GatehouseError(f"The text is over {MAX_BYTES:,} bytes. Send less, as with `tail`.")
    try:
        text = decode(data).rstrip()
    except ValueError as error:
        raise GatehouseError(f"The message is not text: {error}") from None
    if not text:
        raise GatehouseError("There is nothing to send: the text is empty.")
    return text


def _await_delivery(home: "Home", queued: list[int], seconds: float) -> None:
    from core.database import reading
    from gateway.delivery import outbox

    deadline = time.monotonic() + seconds
    while True:
        with reading(home) as db:
            receipts = [outbox.receipt(db, message_id) for message_id in queued]
        if failed := next((each for each in receipts if each.failure), None):
            chat = failed.chat
            raise GatehouseError(f"Not delivered to {chat.platform}:{chat.id}: {failed.failure}")
        if all(each.delivered for each in receipts):
            return
        if not time.monotonic() < deadline:
            raise GatehouseError(f"Not delivered within {seconds:g} s. It stays queued.")
        time.sleep(0.1)
