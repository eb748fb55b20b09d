import os
import shlex
import signal
import sys

import click

from gatehouse import scripting

REFUSED, NOT_FOUND = 126, 127


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@scripting.waiting_options
def command(words: tuple[str, ...], key: str | None, timeout: float | None) -> None:
    """Pass a command through the gate, then run it here, with no shell and no sandbox.

    Exits with the command's status; or 126 on no, 75 on expiry and 69 if no gateway answers.
    """
    client = scripting.client("gatehouse exec")
    decision = client.check(shlex.join(words), key=key, timeout=timeout, claim=True)
    scripting.exit_unless_allowed(decision, no=REFUSED)
    os.environ.pop("GATEHOUSE_TOKEN", None)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a child would too.
    try:
        os.execvp(words[0], words)
    except (OSError, ValueError) as error:
        click.echo(f"gatehouse: cannot run {words[0]!r}: {error}", err=True)
        sys.exit(NOT_FOUND)
