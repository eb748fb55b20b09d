"""`gatehouse check`: what the policy says about a command, which is never run."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from core.errors import GatehouseError
from core.home import Home
from core.visible import visible_line

if TYPE_CHECKING:
    from approvals.explanation import Explanation
    from core.config.schema import Config

MAX_LINE_BYTES = 16 * 2**20
_MAX_SHOWN = 300
_MAX_FINDINGS_SHOWN = 20


@click.command("check", context_settings={"allow_interspersed_args": False})
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help='Print JSON. With no COMMAND, read one {"command": ...} from each line of input.',
)
@click.option("--host", metavar="HOST[:PORT]", help="Explain a connection instead of a command.")
@click.argument("words", metavar="COMMAND", nargs=-1)
def command(as_json: bool, host: str | None, words: tuple[str, ...]) -> None:
    """Explain the verdict on a shell command, without running it.

    Quote the whole command. The working directory counts as the workspace.
    """
    import shlex

    from msgspec import structs

    from approvals import advice
    from approvals.classifier import policy
    from approvals.explanation import explain, explain_host
    from core.config.relays import NEW_HOME
    from core.config.source import ConfigSource
    from core.database import connect
    from sandbox.checkpoints.scratch import is_scratch
    from sandbox.network.foresight import foresee, targets
    from sandbox.owner_site import site_from_shell

    if words and host is not None:
        raise click.UsageError("Give a command or --host, not both.")
    if not (words or as_json or host is not None):
        raise click.UsageError("Give a command in quotes, or use --json and write to the input.")
    home = Home.find()
    source = ConfigSource(home, check=policy.check)
    config = source.current
    if is_new := not home.config.exists():  # As for the home that a first start would write.
        terminal = structs.replace(config.terminal, network="ask", relays=NEW_HOME)
        config = structs.replace(config, terminal=terminal)
    for warning in (*config.warnings, *advice.warnings(config)):
        click.echo(f"warning: {visible_line(warning)}", err=True)
    site = site_from_shell(source, _directory())
    if is_new and site.backend.endswith("bubblewrap"):
        site = replace(site, relays=NEW_HOME)

    with ExitStack() as stack:
        wanted = (
            config.command_allowlist or config.terminal.allowed_hosts
        ) and home.database.exists()
        db = stack.enter_context(closing(connect(home))) if wanted else None

        def about_host(target: str) -> "Explanation":
            return explain_host(db, foresee(target, config, home), site, config, time.time())

        if host is not None:
            result = about_host(host)
            click.echo(_json(result) if as_json else "\n".join(_explanation(result, config)))
            return
        if words:
            text = words[0] if len(words) == 1 else shlex.join(words)
            result = explain(db, text, site, config, time.time(), is_scratch)
            if config.terminal.network == "ask" and result.assessment.action.place == "sandbox":
                found = {target: about_host(target) for target in targets(text)}
                notes = [
                    ("Connects", f"{t} ({e.effect}): {e.decided_by}") for t, e in found.items()
                ]
                result = replace(result, notes=(*result.notes, *notes))
            click.echo(_json(result) if as_json else "\n".join(_explanation(result, config)))
            return
        for number, line in enumerate(_lines(), 1):
            if line is not None and not line.strip():
                continue
            try:
                text = _command_in(line)
            except ValueError as error:
                refusal: dict[str, object] = {"verdict": "block", "rules": [], "place": site.place}
                refusal |= {"asks": True, "scope": None}
                print(json.dumps({**refusal, "error": f"line {number}: {error}"}), flush=True)
            else:
                print(_json(explain(db, text, site, config, time.time(), is_scratch)), flush=True)


def _directory() -> str:
    try:
        return os.getcwd()
    except OSError as error:
        raise GatehouseError("The working directory is gone. Change to another.") from error


def _lines() -> Iterator[bytes | None]:
    """Each line of input as it arrives, or None for one that is too long."""
    source = sys.stdin.buffer
    while line := source.readline(MAX_LINE_BYTES + 1):
        too_long = len(line) > MAX_LINE_BYTES
        while too_long and line and not line.endswith(b"\n"):
            line = source.readline(MAX_LINE_BYTES)
        yield None if too_long else line.removeprefix(b"\xef\xbb\xbf")


def _command_in(line: bytes | None) -> str:
    if line is None:
        raise ValueError(f"it is over {MAX_LINE_BYTES} bytes")
    expected = 'expected UTF-8 JSON such as {"command": "ls"}'
    try:
        request = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{expected} ({error})") from error
    if isinstance(request, dict) and isinstance(text := request.get("command"), str):
        return text
    raise ValueError(expected)


def _json(result: "Explanation") -> str:
    place = result.assessment.action.place
    answer = {"verdict": result.effect, "rules": result.rules, "place": place}
    return json.dumps({**answer, "asks": result.asks, "scope": result.scope or None})


def _explanation(result: "Explanation", config: "Config") -> Iterator[str]:
    from approvals.explanation import as_written
    from core.redaction import mask

    def row(name: str, value: str) -> str:
        shown = mask(value, config)
        shown = shown if len(shown) <= _MAX_SHOWN else shown[:_MAX_SHOWN] + "…"
        return f"{name + ':':12}{visible_line(shown)}"

    assessment, command = result.assessment, result.assessment.action.text
    # Findings that differ only in their scopes read the same.
    findings = list({(f.rule, f.why, f.part): f for f in assessment.action.findings}.values())
    yield row("Verdict", result.effect)
    yield row("Decided by", result.decided_by)
    if assessment.matched and not assessment.blocked:
        yield row("  Matched", as_written(assessment.matched, command))
    for finding in findings[:_MAX_FINDINGS_SHOWN]:
        yield row("Rule", f"{finding.rule} ({finding.effect})")
        yield row("  Why", finding.why)
        if finding.part:
            yield row("  Matched", as_written(finding.part, command))
    if len(findings) > _MAX_FINDINGS_SHOWN:
        yield row("Rule", f"and {len(findings) - _MAX_FINDINGS_SHOWN} more findings")
    if assessment.report:
        yield row(
            "Place", ": ".join(filter(None, (assessment.action.place, assessment.host_reason)))
        )
    for name, note in result.notes:
        yield row(name, note)
