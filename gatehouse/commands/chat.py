import sys

import click

#: The turn ended on a model's fault, a typed command failed, or something was refused.
INCOMPLETE = 1


@click.command("chat")
@click.option("-q", "--query", metavar="TEXT", help="Take one turn, print its answer and exit.")
@click.option("--yolo", is_flag=True, help="Run commands without asking, in this chat only.")
def command(query: str | None, yolo: bool) -> None:
    """Talk to the agent in this terminal. Piped input works too."""
    import asyncio

    from adapters.terminal.screen import harmless
    from gatehouse.startup import open_home
    from gateway import foreground

    source = open_home(log_name="chat", log_to_stderr=False)
    if query is None:
        asyncio.run(foreground.run(source, daemon=False, chat=True, yolo=yolo))
        return
    if not query.strip():
        raise click.UsageError("-q needs some text.")
    if yolo or source.current.approvals.yolo or source.current.approvals.mode == "off":
        click.secho(foreground.YOLO_BANNER, fg="red", err=True)
    text = query.encode(errors="replace").decode()
    reply, changes, complete = asyncio.run(foreground.query(source, text, yolo=yolo))
    click.echo(harmless(reply.text))
    if changes:  # Scripts read the answer from standard output.
        click.echo(harmless(changes), err=True)
    sys.exit(0 if complete else INCOMPLETE)
