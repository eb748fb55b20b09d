"""A second opinion from tirith, an outside scanner for look-alike hosts and the like."""

import asyncio
import os
import shutil
import signal
import time
from contextlib import suppress

import msgspec
import structlog

from approvals.actions import TIRITH, UNSCANNED, Effect, Finding
from approvals.classifier.quorum import quorum_of
from approvals.scanners.tirith_install import install, installed_path, target
from core import programs
from core.checks import Check
from core.config.schema import Config
from core.home import Home
from core.redaction import mask

__all__ = ["Tirith", "install"]

MAX_FINDINGS = 10
MAX_OUTPUT_BYTES = 4 * 2**20
MAX_SCANS_AT_ONCE = 4
_MAX_ARGUMENT_BYTES = 100_000  # Linux takes no single argument over 128 KiB.
_MAX_WHY = 600
_LOOK_AGAIN_SECONDS = 5
#: Said of ordinary groups, tests and variables. The classifier reads those, or asks by itself.
_CANNOT_PARSE = ("Nested executable body", "nested command analysis", "destructive target expan")
_SHORT = 8000  # Characters. In a longer command, the same words may mean that it stopped reading.
_CHECK = ("check", "--offline", "--no-daemon", "--json", "--non-interactive", "--shell", "posix")


class _Evidence(msgspec.Struct):
    raw: object = None


class _Item(msgspec.Struct):
    rule_id: str = "finding"
    severity: str = ""
    title: str = ""
    description: str = ""
    evidence: list[_Evidence] = []


class _Output(msgspec.Struct):
    findings: list[_Item] = []
    summary: str | None = None


class _Fault(Exception):
    """The scanner gave no verdict."""


class Tirith:
    def __init__(self, home: Home) -> None:
        self._home = home
        # Its own HOME and directory: it keeps state, and obeys a policy file in the workspace.
        self._folder = home.path / "tirith"
        self._fault_file = self._folder / "last-fault"  # So that other processes can report it.
        self._fault: str | None = None
        self._found: tuple[str, float, str | None] = ("", 0.0, None)
        self._slots = asyncio.Semaphore(MAX_SCANS_AT_ONCE)

    async def scan(self, command: str, config: Config) -> tuple[Finding, ...]:
        """Never raises for a fault, and never gives up: every command gets its own try."""
        settings = config.security
        if not settings.tirith_enabled:
            return ()
        try:
            if not (program := self._program(config)):
                raise _Fault("it is not installed")
            async with self._slots:
                code, output = await self._run(program, command, settings.tirith_timeout)
            findings = _findings(code, output, config, short=len(command) <= _SHORT)
        except _Fault as fault:
            await self._note(str(fault), share=bool(program))
            why = "the content scanner could not check this command"
            held = Finding(UNSCANNED, Effect.ASK, why, destructive=True, reaches_out=True)
            return () if settings.tirith_fail_open else (held,)
        await self._note("", share=True)
        return findings

    def status(self, config: Config) -> Check:
        """Whether it is there, and whether the last scan by any process of this home worked."""
        settings = config.security
        if not settings.tirith_enabled:
            return Check("tirith", "ok", "turned off by security.tirith_enabled")
        if not (program := self._locate(config)):
            trouble = f"{settings.tirith_path!r} was not found"
            fix = "Run `gatehouse doctor --fix`, or set security.tirith_enabled to false."
            if settings.tirith_path != "tirith":
                fix = "Correct security.tirith_path."
            elif not target():
                fix = "It has no build for this system: set security.tirith_enabled to false."
        elif fault := self._last_fault():
            trouble = f"the last scan failed: {fault}"
            fix = f"Try `{program} check --offline -- ls`, or raise security.tirith_timeout."
        else:
            return Check("tirith", "ok", f"scanning commands with {program}")
        if settings.tirith_fail_open:
            return Check("tirith", "warning", f"{trouble}, so commands run without its scan", fix)
        return Check("tirith", "failure", f"{trouble}, so every command needs approval", fix)

    def _program(self, config: Config) -> str | None:
        setting, until, program = self._found
        if setting != config.security.tirith_path or time.monotonic() > until:
            program = self._locate(config)
            until = time.monotonic() + _LOOK_AGAIN_SECONDS
            self._found = config.security.tirith_path, until, program
        return program

    def _locate(self, config: Config) -> str | None:
        name = os.path.expanduser(config.security.tirith_path)
        if "/" in name:
            return shutil.which(self._home.path / name) and str(self._home.path / name)
        own = shutil.which(name, path=installed_path(self._home).parent)
        return own or programs.find(name, config.terminal, os.get_exec_path(config.env))

    async def _run(self, program: str, command: str, seconds: float) -> tuple[int, bytes]:
        text = command.encode(errors="replace")
        as_argument = len(text) <= _MAX_ARGUMENT_BYTES and b"\0" not in text
        try:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            process = await asyncio.create_subprocess_exec(
                program,
                *_CHECK,
                *(("--", text) if as_argument else ()),
                stdin=asyncio.subprocess.DEVNULL if as_argument else asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                cwd=self._folder,
                env={"PATH": os.defpath, "HOME": str(self._folder), "TIRITH_LOG": "0"},
                start_new_session=True,
            )
        except OSError as error:
            raise _Fault(f"it could not start: {error.strerror}") from error
        assert process.stdout
        try:
            async with asyncio.timeout(seconds):
                if process.stdin:
                    process.stdin.write(text)
                    process.stdin.close()
                output = bytearray()
                while chunk := await process.stdout.read(2**16):
                    output += chunk[: MAX_OUTPUT_BYTES - len(output)]
                return await process.wait(), bytes(output)
        except TimeoutError:
            raise _Fault(f"it gave no answer in {seconds:g} s") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):  # It may have ended this instant.
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()

    async def _note(self, fault: str, *, share: bool) -> None:
        if fault == self._fault:
            return
        self._fault = fault
        if fault:
            structlog.get_logger().warning("tirith_unavailable", fault=fault)
        if share:
            try:
                await asyncio.to_thread(self._fault_file.write_text, fault, encoding="utf-8")
            except OSError as error:
                structlog.get_logger().warning("tirith_state_not_saved", error=error.strerror)

    def _last_fault(self) -> str:
        try:
            return self._fault_file.read_text(encoding="utf-8", errors="replace")
        except OSError:
            return self._fault or ""


def _findings(code: int, output: bytes, config: Config, *, short: bool) -> tuple[Finding, ...]:
    """The exit status decides: 0 allows, 1 and 2 ask. The output only explains."""
    if code == 0:
        return ()
    if code not in (1, 2):
        raise _Fault(f"it ended with status {code}")
    try:
        parsed = msgspec.json.decode(output, type=_Output)
    except (msgspec.DecodeError, UnicodeDecodeError):
        parsed = _Output()
    items = parsed.findings or [_Item(title=parsed.summary or "tirith objects, and gave no reason")]
    # One of each rule, so that repeats cannot crowd another rule off the card.
    by_rule = {item.rule_id: item for item in reversed(items) if not _is_noise(item, short)}
    findings = [_finding(item, config) for item in reversed(by_rule.values())]
    findings.sort(key=lambda each: -quorum_of([each.rule], config.approvals))  # Nor off a quorum.
    return tuple(findings[:MAX_FINDINGS])


def _is_noise(item: _Item, short: bool) -> bool:
    if item.rule_id == "schemeless_to_sink":
        return {str(each.raw) for each in item.evidence} in ({"localhost"}, {"127.0.0.1"})
    if item.rule_id != "analysis_incomplete":
        return False
    # It says this of every `pip install` and `npm install`, since we keep it off the network.
    if item.title.startswith("Package threat intelligence"):
        return "skipped by offline mode" in item.description
    return short and item.title.startswith(_CANNOT_PARSE)


def _finding(item: _Item, config: Config) -> Finding:
    why = ": ".join(filter(None, (item.title, " ".join(item.description.split()))))
    why = mask(f"[{item.severity}] {why}" if item.severity else why, config)
    why = why if len(why) <= _MAX_WHY else why[: _MAX_WHY - 1] + "…"
    return Finding(TIRITH + item.rule_id[:80], Effect.ASK, why, destructive=True, reaches_out=True)
