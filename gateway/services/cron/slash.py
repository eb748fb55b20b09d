"""`/cron`. No model is involved, so it works when the model does not."""

import re
import time
from collections.abc import Callable

import msgspec

from core.config.source import ConfigSource
from core.database import Db
from core.errors import GatehouseError, StoreError
from core.replies import Reply
from core.store import Store
from gateway.chat.invocation import Invocation
from gateway.chat.slash.base import Command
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


class CronCommand:
    def __init__(
        self,
        store: Store,
        source: ConfigSource,
        notices: Notices,
        jobs_changed: Callable[[], None],
        *,
        runs_jobs: bool,
    ) -> None:
        """Without `runs_jobs`, this process only stores them for the daemon."""
        self._store, self._source, self._notices = store, source, notices
        self._jobs_changed, self._runs_jobs = jobs_changed, runs_jobs

    def commands(self) -> tuple[Command, ...]:
        return (Command("cron", "list and manage scheduled jobs", self._cron),)

    async def _cron(self, call: Invocation, arguments: str) -> None:
        verb, rest = [*arguments.split(maxsplit=1), "", ""][:2]
        verb, caller, chat = verb.lower(), call.caller, call.message.chat
        waits = verb in _STARTING and not self._runs_jobs and lock.holder(self._source.home) is None

        def act(db: Db) -> None:
            config = self._source.current
            manager = Manager(db, config, time.time(), caller.person, caller.role, chat)
            if verb != "grant":
                reply = _answer(manager, verb, rest.strip())
                if waits and reply != _USAGE:
                    reply = f"{reply}\n{status.NO_GATEWAY}"
                return call.finish(db, reply)
            if not call.can_consent:
                raise JobError("Nothing can be granted from here. Use a chat or the command line.")
            return call.finish(db, self._notices.granted(manager.grant(rest), chat))

        try:
            await self._store.write(act)
        except StoreError:
            raise
        except GatehouseError as error:
            await call.reply(self._source.mask(str(error)))
        self._jobs_changed()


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
