import os

import click

from core.errors import GatehouseError
from core.home import Home
from gatehouse.hooks.programs import PROGRAMS, Program

_PROGRAM = click.argument("name", type=click.Choice(list(PROGRAMS)))
_STILL_TO_DO = {
    "claude": "Restart Claude Code. Its /hooks command should then list the hook.",
    "codex": "Start Codex, type /hooks and trust the hook. Until then Codex skips it without a "
    "word, and again whenever the hook changes.",
    "gemini": "Restart Gemini CLI, and trust the folder that you work in. It runs no hooks in "
    "other folders.",
}


@click.group("hook")
def command() -> None:
    """Answer Claude Code, Codex or Gemini CLI from your chats."""


@command.command()
@_PROGRAM
@click.option("--url", default="", help="A gateway elsewhere. Its token is GATEHOUSE_TOKEN.")
def install(name: str, url: str) -> None:
    """Add the hook to a program's settings, or bring it up to date."""
    from core.config.source import load
    from gatehouse import kept_tokens
    from gatehouse.client import Client
    from gatehouse.hooks import copies
    from gatehouse.hooks.settings import Settings, entry

    program, home = PROGRAMS[name], Home.find()
    settings = Settings(program)
    settings.add(entry(program, home, load(home).approvals.timeout, url))
    if url:
        Client(url=url)  # Refuses a bad address, or a missing token.
        kept_tokens.store(home, program.token, os.environ["GATEHOUSE_TOKEN"].strip())
    else:
        kept_tokens.keep(home, program.token)
    state = "is now in" if settings.save() else "was already in"
    copies.save(home, program, [*copies.besides(home, program, settings.path), settings.path])
    click.echo(f"The hook {state} {settings.path}. Still to do:")
    if settings.switched_off:
        click.echo(f"- Remove {settings.switched_off}: it switches the hook off.")
    click.echo(f"- {_STILL_TO_DO[name]}")
    click.echo("- Keep the gateway running. Without it, every command and edit is denied.")
    click.echo("- Run this again if you change approvals.timeout, or move gatehouse.")


@command.command()
@_PROGRAM
def uninstall(name: str) -> None:
    """Take the hook out of a program's settings, and revoke its token if no copy is left."""
    from gatehouse import kept_tokens
    from gatehouse.hooks import copies
    from gatehouse.hooks.settings import Settings

    program, home = PROGRAMS[name], Home.find()
    settings = Settings(program)
    others = copies.besides(home, program, settings.path)
    if not settings.remove():
        copies.save(home, program, others)
        # The token stays: settings in another folder may be using it.
        click.echo(f"{settings.path} has no gatehouse hook.")
        return
    settings.save()
    copies.save(home, program, others)
    try:
        if others:
            click.echo(f"The token stays, for the hook in {', '.join(map(str, others))}.")
        else:
            kept_tokens.discard(home, program.token)
    except GatehouseError as error:
        raise GatehouseError(f"The hook is removed, but its token is not: {error}") from None
    click.echo(f"Removed the hook from {settings.path}. Restart {program.title}.")


def _offer(program: Program) -> None:
    @command.command(
        program.name,
        context_settings={"ignore_unknown_options": True},
        help=f"What {program.title} runs before a tool call.\n\n"
        "Reads the call on stdin, and exits 0 to let it go on or 2 to stop it. "
        "Takes --home FOLDER, --timeout SECONDS and --url URL.",
    )
    @click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="")
    def hook(arguments: tuple[str, ...]) -> None:
        from gatehouse.hooks.run import run

        run(program.name, list(arguments))


for _program in PROGRAMS.values():
    _offer(_program)
