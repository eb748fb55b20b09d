"""Logs: JSON lines with secrets masked. A caller only queues; one thread masks and writes."""

import atexit
import json
import logging
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Mapping, MutableMapping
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
from core.redaction import MASK, mask

MAX_FILE_BYTES = 10 << 20
KEPT_FILES = 5
MAX_FIELD_CHARS = 16_000
MAX_WAITING = 20_000  # Beyond this, lines are counted and dropped, so that nobody waits.

_LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "critical": 50}

Event = MutableMapping[str, Any]
_writer: "_Writer | None" = None


def setup(source: ConfigSource, *, name: str = "gateway", to_stderr: bool) -> None:
    """Send structlog and standard logging to `logs/<name>.log`, and log the config's warnings."""
    global _writer
    close()
    path = source.home.logs / f"{name}.log"
    try:
        _writer = writer = _Writer(source, path, to_stderr)
    except OSError as error:
        raise GatehouseError(
            f"{path} cannot be written: {error.strerror}. Check its folder's owner and mode."
        ) from None
    structlog.configure(
        processors=[structlog.contextvars.merge_contextvars, writer.take],
        wrapper_class=structlog.make_filtering_bound_logger(logging.DEBUG),
        logger_factory=structlog.ReturnLoggerFactory(),
    )
    # Below WARNING the SDKs log URLs, headers and message bodies, whatever our own level is.
    logging.getLogger().setLevel(logging.WARNING)
    logging.getLogger().addHandler(writer)
    logging.captureWarnings(True)
    for warning in source.current.warnings:
        structlog.get_logger().warning("config warning", warning=warning)


@atexit.register
def close() -> None:
    """Write what is waiting, and stop."""
    global _writer
    if _writer:
        logging.getLogger().removeHandler(_writer)
        _writer.finish()
        _writer = None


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


class _Writer(logging.Handler):
    def __init__(self, source: ConfigSource, path: Path, to_stderr: bool) -> None:
        super().__init__(logging.WARNING)
        source.home.create()
        path.parent.mkdir(mode=0o700, exist_ok=True)
        _give_to_folder_owner(path.parent)
        self._file = _PrivateFile(path, maxBytes=MAX_FILE_BYTES, backupCount=KEPT_FILES)
        self._source = source
        self._to_stderr = to_stderr
        self._waiting: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        self._dropped = 0
        self._follow_level()
        source.on_change(self._follow_level)
        self._thread = threading.Thread(target=self._run, name="logs", daemon=True)
        self._thread.start()

    def _follow_level(self, _change: object = None) -> None:
        self._lowest = _LEVELS[self._source.current.gateway.log_level]

    def take(self, _logger: object, level: str, event: Event) -> Event:
        """The last structlog processor."""
        level = level if level in _LEVELS else "error"
        if _LEVELS[level] >= self._lowest:
            if event.get("exc_info") is True:
                event["exc_info"] = sys.exception()
            self._put({"time": time.time(), "level": level, "event": ""}, event)
        raise structlog.DropEvent

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = record.getMessage()
        except (TypeError, ValueError):
            text = str(record.msg)
        head = {"time": record.created, "level": record.levelname.lower()}
        self._put(head, {"event": text, "logger": record.name, "exc_info": record.exc_info})

    def _put(self, head: dict[str, Any], event: Event) -> None:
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
        self._file.close()

    def _write(self, event: Event) -> None:
        config = self._source.current
        head = {"time": _timestamp(event.pop("time")), "level": event.pop("level")}
        try:
            if failure := event.pop("exc_info", None):
                error = failure[1] if isinstance(failure, tuple) else failure
                event["exception"] = "".join(traceback.format_exception(error))
            line = {**head, **_masked(event, config, 0)}
        except Exception as error:  # A value's own `__str__` must not end logging.
            line = {
                **head,
                "event": _masked(event["event"], config, 0),
                "lost": type(error).__name__,
            }
        self._file.emit(logging.makeLogRecord({"msg": json.dumps(line)}))
        if self._to_stderr:
            try:
                print(for_people(line), file=sys.stderr, flush=True)
            except (OSError, ValueError):  # The terminal has gone; the file goes on.
                self._to_stderr = False


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _masked(value: Any, config: Config, depth: int) -> Any:
    """Masked before it is encoded or cut, since either could break a secret apart."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if depth < 4 and isinstance(value, Mapping):
        return {
            _masked(str(name), config, depth): MASK
            if isinstance(item, str) and item and name != "key" and keys.is_secret_name(str(name))
            else _masked(item, config, depth + 1)
            for name, item in list(value.items())
        }
    if depth < 4 and isinstance(value, list | tuple | set | frozenset):
        return [_masked(item, config, depth + 1) for item in list(value)[:100]]
    text = f"{type(value).__name__}: {value}" if isinstance(value, BaseException) else str(value)
    text = mask(text, config, always=True)
    half = MAX_FIELD_CHARS // 2
    return text if len(text) <= MAX_FIELD_CHARS else f"{text[:half]}…{text[-half:]}"
