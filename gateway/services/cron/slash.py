"""`/cron`. No model is involved, so it works when the model does not."""

import re
import time

import msgspec

from core.database import Db
from core.errors import GatehouseError, StoreError
from core.replies import Reply
from gateway.chat.slash.base import Invocation
from gateway.runtime import lock
from gateway.services.cron import status
from gateway.services.cron.manage import Fields, Manager
from gateway.services.cron.notices import Notices
from gateway.services.cron.schedule import FORMS, JobError

_MAX_LISTED = 40
_USAGE = f"""\
/cron list
/cron add SCHEDULE | PROMPT
/cron edit JOB schedule|prompt|name|deliver|timezone|skills|repeat VALUE
/cron show|pause|resume|run|remove JOB
/cron grant|revoke ID
For a schedule: {FORMS}"""
_DONE = {"pause": "Paused", "resume": "Resumed", "run": "Queued", "remove": "Removed"}
_STARTING = ("add", "create", "resume", "run")
# Phones type curly quotes.
_QUOTED = r"""["'`“‘]([^"'`”’]*)["'`”’]"""
_ADD = re.compile(rf"(?:{_QUOTED}\s*\|?|([^|\n]*)[|\n])(.*)", re.DOTALL)
_EDIT = re.compile(rf"(?:{_QUOTED}|(\S+))\s+(?:--)?(\w+)\s(.*)", re.DOTALL)


async def cron(notices: Notices, call: Invocation, arguments: str) -> None:
    gateway = call.gateway
    verb, rest = [*arguments.split(maxsplit=1), "", ""][:2]
    verb = verb.lower()
    waits = verb in _STARTING and not gateway.daemon and lock.holder(gateway.source.home) is None

    def act(db: Db) -> None:
        caller, config = call.caller, gateway.source.current
        manager = Manager(db, config, time.time(), caller.person, caller.role, call.message.chat)
        if verb != "grant":
            reply = _answer(manager, verb, rest.strip())
            if waits and reply != _USAGE:
                reply = f"{reply}\n{status.NO_GATEWAY}"
            return call.finish(db, reply)
        adapter = gateway.platforms.adapter_for(call.message.chat)
        if not (adapter and adapter.limits.answers_approvals):
            raise JobError("Nothing can be granted from here. Use a chat or the command line.")
        return call.finish(db, notices.granted(manager.grant(rest), call.message.chat))

    try:
        await gateway.store.write(act)
    except StoreError:
        raise
    except GatehouseError as error:
        await call.reply(gateway.mask(str(error)))
    gateway.changes.follow_now()


def _answer(manager: Manager, verb: str, rest: str) -> Reply | str:
    db, config = manager.db, manager.config
    if verb in ("", "list"):
        found = manager.visible()
        lines = [status.summary(db, config, job) for job in found[-_MAX_LISTED:]]
        lines += [f"And {len(found) - len(lines)} older ones."] if len(found) > len(lines) else []
        return "\n".join(lines) or f"There are no jobs.\n{_USAGE}"
    if verb in ("add", "create") and (match := _ADD.fullmatch(rest)):
        job = manager.add(Fields(schedule=match[1] or match[2], prompt=_unquoted(match[3])))
        return status.outcome(db, config, job, "Scheduled")
    if verb == "edit" and (match := _EDIT.fullmatch(rest)):
        job = manager.find(match[1] or match[2] or "")
        job = manager.edit(job, _field(match[3].lower(), _unquoted(match[4])))
        return status.outcome(db, config, job, "Edited")
    if verb == "show" and rest:
        return status.details(db, config, manager.find(_unquoted(rest)))
    if verb in _DONE and rest:
        job = getattr(manager, verb)(manager.find(_unquoted(rest)))
        return status.outcome(db, config, job, _DONE[verb])
    if verb == "revoke" and rest:
        manager.revoke(rest)
        return "Revoked."
    return _USAGE


def _field(name: str, value: str) -> Fields:
    if name not in Fields.__struct_fields__:
        raise JobError(f"A job has no {name[:40]!r}.\n{_USAGE}")
    given = value.replace(",", " ").split() if name == "skills" else value
    try:
        return msgspec.convert({name: given}, Fields, strict=False)
    except msgspec.ValidationError:
        raise JobError("Give repeat a whole number of runs, or 0 for no limit.") from None


def _unquoted(text: str) -> str:
    match = re.fullmatch(_QUOTED, text.strip())
    return match[1] if match else text.strip()
