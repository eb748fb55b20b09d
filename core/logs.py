"""Logs: JSON lines with secrets masked. A caller only queues; one thread masks and writes."""

import asyncio
import atexit
import json
import logging
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import AsyncIterator, Mapping, MutableMapping
from contextlib import asynccontextmanager
from contextvars import ContextVar, copy_context
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

import structlog

from core.config import keys
from core.config.schema import Config
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.log_lines import for_people
from core.redaction import MASK, mask, mask_known

MAX_FILE_BYTES = 10 << 20
KEPT_FILES = 5
MAX_FIELD_CHARS = 16_000
MAX_WAITING = 20_000  # Beyond this, lines are counted and dropped, so that nobody waits.

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}

Event = MutableMapping[str, Any]
_writer: "_Writer | None" = None  # The process's own.
#: Where several gateways share the process, the writer of the one whose code is running.
_own: ContextVar["_Writer | None"] = ContextVar("log", default=None)
_sharing: dict[Path, Config] = {}  # A line that is nobody's is masked for everybody.


def setup(source: ConfigSource, *, name: str = "gateway", to_stderr: bool) -> None:
    """Send structlog and standard logging to `logs/<name>.log`, and log the config's warnings."""
    _install(_Writer(source, source.home.logs / f"{name}.log", to_stderr))
    _log_warnings(source)


def setup_shared() -> None:
    """For a process that serves several homes. Lines that belong to none go to stderr alone."""
    _install(_Writer(None, None, to_stderr=True))


@asynccontextmanager
async def separate(source: ConfigSource) -> AsyncIterator[None]:
    """Send the lines of this task, and of all that it starts, to this home's log and no other."""

    def note_secrets(_change: object = None) -> None:
        _sharing[source.home.path] = source.current

    note_secrets()
    source.on_change(note_secrets)
    writer = _Writer(source, source.home.logs / "gateway.log", to_stderr=True)
    token = _own.set(writer)
    try:
        with structlog.contextvars.bound_contextvars(profile=source.home.profile):
            _log_warnings(source)
            yield
    finally:
        _own.reset(token)
        await asyncio.to_thread(writer.finish)


@atexit.register
def close() -> None:
    """Write what is waiting, and stop."""
    global _writer
    if _writer:
        logging.getLogger().removeHandler(_FROM_LIBRARIES)
        _writer.finish()
        _writer = None


def _install(writer: "_Writer") -> None:
    global _writer
    close()
    _writer = writer
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, _take],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
        logger_factory=structlog.ReturnLoggerFactory(),
    )
    # Below WARNING the SDKs log URLs, headers and message bodies, whatever our own level is.
    logging.getLogger().setLevel(logging.WARNING)
    logging.getLogger().addHandler(_FROM_LIBRARIES)
    logging.captureWarnings(True)


def _log_warnings(source: ConfigSource) -> None:
    for warning in source.current.warnings:
        structlog.get_logger().warning("config warning", warning=warning)


def _take(_logger: object, level: str, event: Event) -> Event:
    """The last structlog processor."""
    level = level if level in _LEVELS else "error"
    if (writer := _own.get() or _writer) and _LEVELS[level] >= writer.lowest:
        if event.get("exc_info") is True:
            event["exc_info"] = sys.exception()
        writer.put({"time": time.time(), "level": level, "event": ""}, event)
    raise structlog.DropEvent


class _FromLibraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = record.getMessage()
        except (TypeError, ValueError):
            text = str(record.msg)
        if writer := _own.get() or _writer:
            head = {"time": record.created, "level": record.levelname.lower()}
            writer.put(head, {"event": text, "logger": record.name, "exc_info": record.exc_info})


_FROM_LIBRARIES = _FromLibraries(logging.WARNING)


class _PrivateFile(RotatingFileHandler):
    def _open(self) -> Any:
        def private(path: str, flags: int) -> int:
            descriptor = os.open(path, flags, 0o600)
            os.fchmod(descriptor, 0o600)
            _give_to_folder_owner(Path(path))
            return descriptor

        return open(self.baseFilename, "a", encoding="utf-8", opener=private)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk fails every line, so say it once."""
        if not getattr(self, "_complained", False):
            self._complained = True
            print(f"gatehouse: cannot write {self.baseFilename}", file=sys.stderr)


def _give_to_folder_owner(path: Path) -> None:
    if os.geteuid() == 0:
        folder = path.parent.stat()
        os.chown(path, folder.st_uid, folder.st_gid, follow_symlinks=False)


def _open(path: Path) -> _PrivateFile:
    try:
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _give_to_folder_owner(path.parent)
        return _PrivateFile(path, maxBytes=MAX_FILE_BYTES, backupCount=KEPT_FILES)
    except OSError as error:
        raise GatehouseError(
            f"{path} cannot be written: {error.strerror}. Check its folder's owner and mode."
        ) from None


class _Writer:
    def __init__(self, source: ConfigSource | None, path: Path | None, to_stderr: bool) -> None:
        self._file = _open(path) if path else None
        self._source = source
        self._to_stderr = to_stderr
        self._waiting: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._dropped = 0
        self._follow_level()
        if source:
            source.on_change(self._follow_level)
        context = copy_context()
        context.run(_own.set, self)  # Reading the config may itself log a change.
        self._thread = threading.Thread(
            target=context.run, args=(self._run,), name="logs", daemon=True
        )
        self._thread.start()

    def _follow_level(self, _change: object = None) -> None:
        self.lowest = _LEVELS[self._source.current.gateway.log_level if self._source else "info"]

    def put(self, head: dict[str, Any], event: Event) -> None:
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put({**head, **event, "time": head["time"], "level": head["level"]})
        else:
            self._dropped += 1

    def finish(self) -> None:
        self._waiting.put(None)
        self._thread.join(5)

    def _run(self) -> None:
        while (event := self._waiting.get()) is not None:
            self._write(event)
            if self._dropped and self._waiting.qsize() < MAX_WAITING // 2:
                count, self._dropped = self._dropped, 0
                note = {"level": "warning", "event": "log lines dropped", "count": count}
                self._write({"time": time.time(), **note})
        if self._file:
            self._file.close()

    def _write(self, event: Event) -> None:
        configs = [self._source.current] if self._source else list(_sharing.values())
        head = {"time": _timestamp(event.pop("time")), "level": event.pop("level")}
        try:
            if failure := event.pop("exc_info", None):
                error = failure[1] if isinstance(failure, tuple) else failure
                event["exception"] = "".join(traceback.format_exception(error))
            line = {**head, **_masked(event, configs, 0)}
        except Exception as error:  # A value's own `__str__` must not end logging.
            line = {
                **head,
                "event": _masked(event["event"], configs, 0),
                "lost": type(error).__name__,
            }
        if self._file:
            self._file.emit(logging.makeLogRecord({"msg": json.dumps(line)}))
        if self._to_stderr:
            try:
                print(for_people(line) + "\n", end="", file=sys.stderr, flush=True)  # One write.
            except (OSError, ValueError):  # The terminal has gone; the file goes on.
                self._to_stderr = False


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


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
