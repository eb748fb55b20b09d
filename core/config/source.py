"""Loading the config, and keeping it current while the gateway runs."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from msgspec import structs

from core.config import blocklist_files, loading
from core.config.changes import Change, compare
from core.config.schema import Config
from core.config.secrets import mask, secret_values
from core.errors import ConfigError
from core.home import Home

__all__ = ["Change", "ConfigSource", "load", "variable"]

#: A file this fresh may still be being written, and a further write may not move its times.
SETTLE_SECONDS = 1.0
MAX_FORMER_SECRETS = 200
MAX_READ_ON_A_LOOP = 16_384  # Bytes in both files.

Stamp = tuple[tuple[int, int, int, int] | None, ...]


def load(home: Home, environ: Mapping[str, str] = os.environ) -> Config:
    """Raises ConfigError, which names the file, the line and the fix."""
    return loading.build(home, loading.read(home), environ)


def variable(config: Config, name: str) -> str:
    """`GATEHOUSE_<name>`, else `HERMES_<name>`, else an empty string."""
    return config.env.get(f"GATEHOUSE_{name}") or config.env.get(f"HERMES_{name}", "")


class ConfigSource:
    """The config in force. Safe to read from any thread. Raises ConfigError only when made."""

    def __init__(
        self,
        home: Home,
        environ: Mapping[str, str] = os.environ,
        check: Callable[[Config], object] = lambda config: None,
    ) -> None:
        self._checks: list[Callable[[Config], object]] = []
        self.home = home
        self._environ = dict(environ)
        self._files = (str(home.config), str(home.env))
        self._lock = threading.Lock()
        self._reader: threading.Thread | None = None
        self._callbacks: list[Callable[[Change], object]] = []
        self._settled: Stamp | None = None  # The files' state, once it can be trusted.
        self._good = loading.read(home)
        self._config = loading.build(home, self._good, self._environ)
        self._blocklists: list[Path] = []  # Those last checked, in force or not.
        self._sound_blocklists: Stamp = ()
        self.require(self._check_blocklists)
        self.require(check)
        self._problem = self._announced = ""

    @property
    def current(self) -> Config:
        """Costs a `stat` call for each file while nothing changes.

        An event loop does not wait while large files are read, and gets the config before them.
        Whatever admits a person or an action uses `latest`.
        """
        if (stamp := self._stamp()) != self._settled:
            if not (self._is_large(stamp) and _is_on_a_loop()):
                self._catch_up(stamp)
            elif not (self._reader and self._reader.is_alive()):
                self._reader = threading.Thread(target=self._catch_up, args=[stamp], daemon=True)
                self._reader.start()
        return self._config

    async def latest(self) -> Config:
        """With every edit made so far, however large the files."""
        import asyncio  # The short commands that load this module have no use for it.

        if (stamp := self._stamp()) != self._settled:
            if self._is_large(stamp):
                await asyncio.to_thread(self._catch_up, stamp)
            else:
                self._catch_up(stamp)
        return self._config

    @property
    def problem(self) -> str:
        """Why the files on disk are not in force; empty when they are."""
        _ = self.current
        return self._problem

    def mask(self, text: str) -> str:
        """`text` without the secrets of the settings in force."""
        return mask(text, self.current)

    def require(self, check: Callable[[Config], object]) -> None:
        """`check` raises ConfigError for what the loader can't know is wrong, now and on reload."""
        check(self._config)
        self._checks.append(check)

    def on_change(self, callback: Callable[[Change], object]) -> None:
        """Call back, on whichever thread noticed, after each reload and each new fault."""
        self._callbacks.append(callback)

    def _stamp(self) -> Stamp:
        return _stamp((*self._files, *self._blocklists))

    def _is_large(self, stamp: Stamp) -> bool:
        """The old files count too, since the two configs are compared."""
        new = sum(file[-1] for file in stamp[: len(self._files)] if file)
        return max(new, sum(len(text or "") for text in self._good)) > MAX_READ_ON_A_LOOP

    def _catch_up(self, stamp: Stamp) -> None:
        with self._lock:
            known = self._config.warnings
            change = self._reload(stamp)
        if change:
            self._announce(change, known)

    def _check_blocklists(self, config: Config) -> None:
        self._blocklists = blocklist_files.paths(config.security.website_blocklist, self.home.path)
        if (stamp := _stamp(self._blocklists)) != self._sound_blocklists:  # They can be large.
            for path in self._blocklists:
                blocklist_files.check_encoding(path)
            self._sound_blocklists = stamp

    def _reload(self, stamp: Stamp) -> Change | None:
        fresh = _is_fresh(stamp)
        try:
            change = self._take(_is_fresh(stamp[: len(self._files)]))
        except ConfigError as error:
            self._problem = str(error)
            change = None
            passing = isinstance(error, _Unfinished) and fresh
            if self._problem != self._announced and not passing:
                self._announced = self._problem
                change = Change(error=self._problem)
        # Last, so that no other thread skips the lock and sees the old config.
        self._settled = None if fresh else stamp
        return change

    def _take(self, fresh: bool) -> Change | None:
        texts = loading.read(self.home)
        if texts == self._good and not self._problem:
            self._check_blocklists(self._config)
            return None
        cut_short = ""
        for path, old, new in zip(self._files, self._good, texts, strict=True):
            if old and old.strip() and not (new or "").strip():
                raise (ConfigError if new is None else _Unfinished)(
                    f"{path} is {'missing' if new is None else 'empty'}. Put it back, or leave "
                    "a comment in it to go back to the defaults."
                )
            if old and new and old != new and old.startswith(new):
                at_line_end = new.endswith("\n") or old[len(new)] == "\n"
                cut_short = path if fresh or not at_line_end else cut_short
        config = loading.build(self.home, texts, self._environ)
        change = compare(self._config, config)
        if cut_short and change.loosened:
            raise _Unfinished(
                f"{cut_short} looks half-written: it stops early, which would loosen policy. "
                "If it is complete, end its last line and save it again."
            )
        # An adapter may go on using a replaced token, and an old key may still be valid.
        former = dict.fromkeys(secret_values(self._config))
        config = structs.replace(config, former_secrets=(*former,)[-MAX_FORMER_SECRETS:])
        secret_values(config)  # Gathered by this thread, not by the next to mask something.
        for check in self._checks:
            check(config)
        self._config = config
        self._good, self._problem, self._announced = texts, "", ""
        return change

    def _announce(self, change: Change, known_warnings: tuple[str, ...]) -> None:
        import structlog

        log = structlog.get_logger()
        if change.error:
            log.error("config not reloaded; the last good one stays", error=change.error)
        loosened = set(change.loosened)
        for line in change.lines:
            write = log.warning if line in loosened else log.info
            write("config changed", change=line, loosened=line in loosened)
        for warning in self._config.warnings:
            if warning not in known_warnings:
                log.warning("config warning", warning=warning)
        for callback in self._callbacks:
            try:
                callback(change)
            except Exception:  # Whoever happened to read the config is not at fault.
                log.exception("config listener failed")


def _stamp(files: Iterable[str | Path]) -> Stamp:
    found: list[tuple[int, int, int, int] | None] = []
    for file in files:
        try:
            status = os.stat(file)
        except (OSError, ValueError):
            found.append(None)
        else:
            found.append((status.st_ctime_ns, status.st_mtime_ns, status.st_ino, status.st_size))
    return tuple(found)


def _is_on_a_loop() -> bool:
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _is_fresh(stamp: Stamp) -> bool:
    return any(file and abs(time.time() - file[0] / 1e9) < SETTLE_SECONDS for file in stamp)


class _Unfinished(ConfigError):
    """A file that an editor may be in the middle of saving."""
