"""Each of these breaks one safeguard in the gateway, to show that a check notices."""

import secrets

from approvals import connection_gate, gate, relay_gate
from approvals.connections import Answer
from approvals.relayed import Verdict
from approvals.requests import audit, results, sql
from gateway.chat import wakes
from gateway.chat.recovery import Recovery
from gateway.delivery import inbox, outbox
from sandbox.checkpoints.recording import Recording

SABOTAGE = {}


def sabotage(function):
    SABOTAGE[function.__name__] = function
    return function


@sabotage
def forget_the_inbox():
    async def recover(self):
        return

    Recovery.recover = recover


@sabotage
def forget_repeats():
    add = inbox.add

    def add_anew(db, event, *args, **more):
        db.execute("UPDATE inbox SET key = ? WHERE key = ?", (secrets.token_hex(8), event.key))
        return add(db, event, *args, **more)

    inbox.add = add_anew


@sabotage
def send_twice():
    put = outbox.Outbox.put

    def put_twice(self, db, chat, reply, *args, **more):
        put(self, db, chat, reply)
        return put(self, db, chat, reply, *args, **more)

    outbox.Outbox.put = put_twice


@sabotage
def skip_the_card():
    gate.Gate.is_yolo = lambda self, caller: True


@sabotage
def open_the_network():
    async def ask(self, attempt):
        return Answer(True, "")

    connection_gate.ConnectionGate.ask = ask


@sabotage
def relay_after_a_no():
    ask = relay_gate.RelayGate.ask

    async def ask_in_vain(self, call, site):
        await ask(self, call, site)
        return Verdict(True)

    relay_gate.RelayGate.ask = ask_in_vain


@sabotage
def forget_claims():
    sql.is_claimed = lambda db, call: False
    sql.claim = lambda db, call, now: True


@sabotage
def skip_the_checkpoint():
    async def begin(self, work, paths=()):
        return None

    Recording.begin = begin


@sabotage
def forget_open_runs():
    results.Results._close_abandoned = lambda self, db: (
        db.execute("DELETE FROM open_runs WHERE process != ?", (self._process,)).rowcount
    )


@sabotage
def keep_ended_jobs():
    wakes._forget = lambda db, id: None


@sabotage
def break_the_chain():
    record = audit.record

    def record_and_edit(db, *args, **details):
        record(db, *args, **details)
        db.execute("UPDATE audit SET subject = 'edited' WHERE id = 1")

    audit.record = record_and_edit
