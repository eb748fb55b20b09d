"""The hook itself. It starts before every tool call, so it imports little.

These programs go ahead when a hook fails. The one refusal that all of them obey is status 2 with
text on stderr, so every path but a yes ends there. Claude Code takes a spoken "allow" as leave to
skip its own question, so only a person's yes on a card is spoken. Any other yes is silence.
"""

import json
import os
import signal
import sys
import time
from typing import NoReturn

from core.errors import GatehouseError
from gatehouse.client import Client, Decision
from gatehouse.hooks.programs import PROGRAMS, Deed, Fields, Program, text_of

MAX_INPUT_BYTES = 16 * 1024 * 1024
MAX_FILES = 200
MAX_SHOWN = 19_000  # Of a change, on its card.
MARGIN_SECONDS = 15  # Between the hook's own deadline and the program's.
_TICK_SECONDS = 0.25
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGALRM)


class _Stopped(BaseException):
    """Unwinds through the client, which withdraws its card on the way."""


def run(name: str, arguments: list[str]) -> NoReturn:
    try:
        try:
            answer = _judge(PROGRAMS[name], _options(arguments))
        finally:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if answer:
            os.write(1, json.dumps(answer).encode())
    except (GatehouseError, _Stopped) as error:
        _deny(str(error))
    except BaseException as error:
        _deny(f"The hook failed with {type(error).__name__}, so this did not run.")
    os._exit(0)


def _deny(reason: str) -> NoReturn:
    try:
        os.write(2, f"gatehouse: {reason[:2000]}\n".encode(errors="replace"))
    finally:
        os._exit(2)


def _options(arguments: list[str]) -> dict[str, str]:
    options = dict(zip(arguments[::2], arguments[1::2], strict=False))
    known = options.keys() <= {"--home", "--timeout", "--url"}
    if len(arguments) % 2 or not known or not options.get("--timeout", "1").isdecimal():
        raise GatehouseError("The hook takes --home FOLDER, --timeout WHOLE_SECONDS and --url URL.")
    return options


def _judge(program: Program, options: dict[str, str]) -> Fields:
    """Returns only if the call may go ahead, with what to tell the program."""
    _stop_in_time(int(options.get("--timeout", program.patience - MARGIN_SECONDS)))
    call, deeds = _read_call(program)
    client = _client(program, options, call)
    on_cards = []
    for deed in deeds:
        if not (decision := _ask(client, deed)):
            # Why nobody could be asked names settings, which are not for the model.
            why = "Nobody could be asked." if decision.state == "undeliverable" else decision.reason
            raise GatehouseError(
                f"{decision.state.upper()}: {why} "
                "Do not retry it, reword it or reach the same end another way."
            )
        if decision.state == "approved":
            on_cards.append(decision.reason)
    return program.allowing(call, on_cards[0]) if 0 < len(on_cards) == len(deeds) else {}


def _stop_in_time(seconds: int) -> None:
    """Whatever the hook is doing, end it at its deadline, on a signal, or if its parent goes."""
    deadline, parent = time.monotonic() + seconds, os.getppid()

    def look(number: int, _: object) -> None:
        late = time.monotonic() >= deadline
        if late or number != signal.SIGALRM or os.getppid() != parent:
            signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
            why = "EXPIRED: No answer came in time" if late else "The hook was stopped"
            raise _Stopped(f"{why}, so this did not run.")

    for number in _SIGNALS:
        signal.signal(number, look)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)


def _read_call(program: Program) -> tuple[Fields, list[Deed]]:
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise GatehouseError(f"The call is over {MAX_INPUT_BYTES:,} bytes. Make it in parts.")
    try:
        call = json.loads(data)
    except ValueError as error:
        raise GatehouseError(f"The call is not JSON: {error}.") from None
    if not isinstance(call, dict) or call.get("hook_event_name") != program.event:
        raise GatehouseError(f"This hook takes only {program.title}'s {program.event} event.")
    tool, directory = text_of(call, "tool_name"), text_of(call, "cwd")
    if tool not in program.tools:
        raise GatehouseError(f"This hook judges only {', '.join(program.tools)}, not {tool!r}.")
    if not isinstance(call.get("tool_input"), dict) or not os.path.isabs(directory):
        raise GatehouseError("The call needs an object as `tool_input` and a full path as `cwd`.")
    deeds = program.tools[tool](call["tool_input"], directory)
    if len(deeds) > MAX_FILES:
        raise GatehouseError(f"The call changes over {MAX_FILES} files. Make it in parts.")
    return call, deeds


def _client(program: Program, options: dict[str, str], call: Fields) -> Client:
    # A project can set variables for the program's children, so an installed hook heeds none.
    environ = {} if "--home" in options else os.environ
    home = options.get("--home") or environ.get("GATEHOUSE_HOME") or "~/.gatehouse"
    url = options.get("--url") or environ.get("GATEHOUSE_URL", "")
    token = environ.get("GATEHOUSE_TOKEN") or _kept_token(program, os.path.expanduser(home))
    return Client(
        token,
        url=url,
        home=home,
        tool=program.title,
        # A Session grant must not pass from one nameless session to the next.
        session=text_of(call, "session_id", "") or os.urandom(8).hex(),
        workspace=program.workspace(call["cwd"]),
        guarded=program.settings(),
    )


def _kept_token(program: Program, home: str) -> str:
    try:
        with open(os.path.join(home, "tokens", program.token), "rb") as file:
            token = file.read(200).decode(errors="replace").strip()
    except OSError:
        token = ""
    if not token:
        fix = f"The user must run `gatehouse hook install {program.name}`."
        raise GatehouseError(f"The hook cannot read its token in {home}. {fix}")
    return token


def _ask(client: Client, deed: Deed) -> Decision:
    if deed.kind == "command":
        return client.check(deed.text, directory=deed.directory)
    if deed.kind == "action":
        return client.ask(deed.text)
    whole = deed.detail.encode(errors="backslashreplace")
    detail = whole.decode()
    if len(detail) > MAX_SHOWN:
        from hashlib import sha256

        # The digest keeps a Session grant from covering another change that begins the same.
        rest = f"{len(detail) - MAX_SHOWN:,} more characters; SHA-256 {sha256(whole).hexdigest()}"
        detail = f"{detail[:MAX_SHOWN]}\n[NOT SHOWN: {rest}]"
    return client.check_write(deed.text, directory=deed.directory, detail=detail)
