"""The gateway with a clock that SIGUSR1 makes jump and, if asked, one safeguard broken."""

import itertools
import secrets
import signal
import sys
import time

from approvals import gate
from approvals.requests import audit, sql
from gatehouse.cli import main
from gateway.chat.recovery import Recovery
from gateway.delivery import inbox


def forget_claims():
    sql.is_claimed = lambda db, call: False
    sql.claim = lambda db, call, now: True


def skip_the_card():
    gate.Gate.is_yolo = lambda self, caller: True


def forget_the_inbox():
    async def recover(self):
        return

    Recovery.recover = recover


def forget_repeats():
    add = inbox.add

    def add_anew(db, event, now, repeats=""):
        db.execute("UPDATE inbox SET key = ? WHERE key = ?", (secrets.token_hex(8), event.key))
        return add(db, event, now, repeats)

    inbox.add = add_anew


def break_the_chain():
    record = audit.record

    def record_and_edit(db, *args, **details):
        record(db, *args, **details)
        db.execute("UPDATE audit SET subject = 'edited' WHERE id = 1")

    audit.record = record_and_edit


SABOTAGE = (forget_claims, skip_the_card, forget_the_inbox, forget_repeats, break_the_chain)

if __name__ == "__main__":
    real_time, jumps, offset = time.time, itertools.cycle((600, 0, -600, 0)), [0]
    signal.signal(signal.SIGUSR1, lambda *_: offset.__setitem__(0, next(jumps)))
    time.time = lambda: real_time() + offset[0]
    for sabotage in SABOTAGE:
        if sabotage.__name__ in sys.argv:
            sabotage()
    sys.argv[1:] = ["gateway", "run"]
    main()
