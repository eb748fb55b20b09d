"""Logs: JSON lines with secrets masked. A caller only queues; one thread masks and writes."""

import asyncio
import atexit
import logging
import queue
import sys
import traceback
from collections.abc import AsyncIterator, Mapping, MutableMapping
from contextlib import asynccontextmanager
from contextvars import ContextVar, copy_context
from copy import copy
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import Any

import structlog
from structlog.stdlib import ExtraAdder, ProcessorFormatter

from core import log_outputs
from core.config import keys
from core.config.schema import Config
from core.config.source import ConfigSource
from core.redaction import MASK, mask, mask_known

MAX_FIELD_CHARS = 16_000
MAX_WAITING = 20_000  # Beyond this, lines are counted and dropped, so that nobody waits.
_FINISH_SECONDS = 5

Event = MutableMapping[str, Any]
_LEVELS = logging.getLevelNamesMapping()
_OURS = logging.getLogger("gatehouse.events")
_OURS.setLevel(logging.DEBUG)
_OURS.propagate = False  # Its records are not masked yet, so no other handler may see them.
_OURS.addHandler(logging.NullHandler())
_main: "_Log | None" = None  # The process's own.
#: Where several gateways share the process, the log of the one whose code is running.
_own: ContextVar["_Log | None"] = ContextVar("log", default=None)
_sharing: dict[Path, Config] = {}  # A line that is nobody's is masked for everybody.


def setup(source: ConfigSource, *, name: str = "gateway", to_stderr: bool) -> None:
    """Send structlog and standard logging to `logs/<name>.log`, and log the config's warnings."""
    _install(_Log(source, source.home.logs / f"{name}.log", to_stderr))
    _log_warnings(source)


def setup_shared() -> None:
    """For a process that serves several homes. Lines that belong to none go to stderr alone."""
    _install(_Log(None, None, to_stderr=True))


@asynccontextmanager
async def separate(source: ConfigSource) -> AsyncIterator[None]:
    """Send the lines of this task, and of all that it starts, to this home's log and no other."""

    def note_secrets(_change: object = None) -> None:
        _sharing[source.home.path] = source.current

    note_secrets()
    source.on_change(note_secrets)
    log = _Log(source, source.home.logs / "gateway.log", to_stderr=True)
    token = _own.set(log)
    try:
        with structlog.contextvars.bound_contextvars(profile=source.home.profile):
            _log_warnings(source)
            yield
    finally:
        _own.reset(token)
        await asyncio.to_thread(log.finish)


@atexit.register
def close() -> None:
    """Write what is waiting, and stop."""
    global _main
    if _main:
        _main.finish()
        _main = None


def _install(log: "_Log") -> None:
    global _main
    close()
    _main = log
    structlog.configure(
        processors=[
            _if_wanted,
            structlog.contextvars.merge_contextvars,
            ProcessorFormatter.wrap_for_formatter,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
        logger_factory=lambda *_: _OURS,
    )
    # Below WARNING the SDKs log URLs, headers and message bodies, whatever our own level is.
    logging.getLogger().setLevel(logging.WARNING)
    logging.captureWarnings(True)


def _log_warnings(source: ConfigSource) -> None:
    for warning in source.current.warnings:
        structlog.get_logger().warning("config warning", warning=warning)


def _if_wanted(_logger: object, level: str, event: Event) -> Event:
    log = _own.get() or _main
    if log is None or _LEVELS[level.upper()] < log.lowest:
        raise structlog.DropEvent
    if event.get("exc_info") is True:  # Only the caller's thread knows which.
        event["exc_info"] = sys.exception()
    return event


class _Log(QueueHandler):
    """One home's log. It takes the records of the code that runs for that home."""

    queue: queue.SimpleQueue[logging.LogRecord]

    def __init__(self, source: ConfigSource | None, path: Path | None, to_stderr: bool) -> None:
        super().__init__(queue.SimpleQueue())
        outputs: list[logging.Handler] = [log_outputs.open_file(path)] if path else []
        if to_stderr:
            outputs.append(log_outputs.Stderr())
        self._source = source
        self._follow_level()
        if source:
            source.on_change(self._follow_level)
        self.dropped = 0
        self._listener = _Listener(self, source, outputs)
        self._listener.start()
        for logger in (_OURS, logging.getLogger()):
            logger.addHandler(self)

    def _follow_level(self, _change: object = None) -> None:
        level = self._source.current.gateway.log_level if self._source else "info"
        self.lowest = _LEVELS[level.upper()]

    def filter(self, record: logging.LogRecord) -> bool:
        wanted = record.name == _OURS.name or record.levelno >= logging.WARNING
        return wanted and (_own.get() or _main) is self

    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        """Unlike the standard one, this leaves formatting and masking to the listener."""
        if record.name == _OURS.name:
            return record
        record = copy(record)
        try:
            record.msg = record.getMessage()
        except (TypeError, ValueError):  # `logging` would print the arguments, unmasked.
            record.msg = str(record.msg)
        record.args = ()
        return record

    def enqueue(self, record: logging.LogRecord) -> None:
        if self.queue.qsize() < MAX_WAITING:
            self.queue.put(record)
        else:
            self.dropped += 1

    def finish(self) -> None:
        for logger in (_OURS, logging.getLogger()):
            logger.removeHandler(self)
        self._listener.stop()


class _Listener(QueueListener):
    """Masks and renders each record once, for all the outputs."""

    def __init__(
        self, log: _Log, source: ConfigSource | None, outputs: list[logging.Handler]
    ) -> None:
        super().__init__(log.queue, *outputs)
        self._log, self._source, self._zone = log, source, ""
        self._formatter = ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, ExtraAdder(["count"])],
            processors=[self._line, structlog.processors.JSONRenderer()],
        )
        self._context = copy_context()
        self._context.run(_own.set, log)  # Reading the config may itself log a change.

    def handle(self, record: logging.LogRecord) -> None:
        super().handle(record)
        if self._log.dropped and self._log.queue.qsize() < MAX_WAITING // 2:
            count, self._log.dropped = self._log.dropped, 0
            note = {"msg": "log lines dropped", "levelname": "WARNING", "count": count}
            super().handle(logging.makeLogRecord({"name": __name__, **note}))

    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        line = self._context.run(self._formatter.format, record)
        return logging.makeLogRecord({"msg": line, "zone": self._zone})

    def stop(self) -> None:
        """The standard one would wait for ever on a pipe that nobody reads."""
        self.enqueue_sentinel()
        if self._thread:
            self._thread.join(_FINISH_SECONDS)
            if not self._thread.is_alive():
                for output in self.handlers:
                    output.close()

    def _line(self, _logger: object, level: str, event: Event) -> Event:
        configs = [self._source.current] if self._source else list(_sharing.values())
        self._zone = configs[0].timezone if self._source else ""
        moment = datetime.fromtimestamp(event["_record"].created, UTC)
        head = {"time": moment.isoformat(timespec="milliseconds"), "level": level}
        for name in ("_record", "_from_structlog", *head):
            event.pop(name, None)
        event = {"event": "", **event}
        try:
            if failure := event.pop("exc_info", None):
                error = failure[1] if isinstance(failure, tuple) else failure
                event["exception"] = "".join(traceback.format_exception(error))
            return {**head, **_masked(event, configs, 0)}
        except Exception as error:  # A value's own `__str__` must not end logging.
            text = event["event"] if isinstance(event["event"], str) else ""
            return {**head, "event": _masked(text, configs, 0), "lost": type(error).__name__}


def _masked(value: Any, configs: list[Config], depth: int) -> Any:
    """Masked before it is encoded or cut, since either could break a secret apart."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if depth < 4 and isinstance(value, Mapping):
        return {
            _masked(str(name), configs, depth): MASK
            if isinstance(item, str) and item and name != "key" and keys.is_secret_name(str(name))
            else _masked(item, configs, depth + 1)
            for name, item in list(value.items())
        }
    if depth < 4 and isinstance(value, list | tuple | set | frozenset):
        return [_masked(item, configs, depth + 1) for item in list(value)[:100]]
    text = f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else str(value)
    for config in configs:
        text = mask_known(text, config)
    text = mask(text, always=True)
    half = MAX_FIELD_CHARS // 2
    return text if len(text) <= MAX_FIELD_CHARS else f"{text[:half]}…{text[-half:]}"
