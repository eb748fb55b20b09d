"""The command line. A command's module is imported only when that command runs."""

import gc
import importlib
import os
import pkgutil
from typing import Any

import click

from core.advice import for_profile
from core.errors import GatehouseError
from core.home import Home
from gatehouse import commands


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        # `import_.py` is the command `import`.
        return sorted(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(commands.__path__):
            if module.name.rstrip("_") == cmd_name:
                found: click.Command = importlib.import_module(
                    f"{commands.__name__}.{module.name}"
                ).command
                return found
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.option_name not in ("-p", "--profile"):
                raise
            raise click.UsageError("Put it first: gatehouse --profile NAME COMMAND") from None
        except GatehouseError as error:
            error.args = (for_profile(str(error), Home.find()),)
            raise


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="gatehouse-gateway", prog_name="gatehouse")
@click.option("-p", "--profile", metavar="NAME", help="Act on this profile's home.")
@click.option("--yolo", is_flag=True, help="Chat here, running commands without asking.")
@click.pass_context
def cli(context: click.Context, profile: str | None, yolo: bool) -> None:
    """Message an AI agent that has a shell, and decide who may talk and what may run."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    if profile is not None:
        os.environ["GATEHOUSE_HOME"] = str(Home.find().existing(profile).path)
    if context.invoked_subcommand not in ("doctor", "hook", "completion"):
        from core import advisories

        if line := advisories.banner(Home.find()):
            click.echo(line, err=True)
    if yolo and context.invoked_subcommand not in (None, "chat"):
        raise click.UsageError("--yolo applies only to chat.")
    if yolo:
        context.default_map = {"chat": {"yolo": True}}
    if context.invoked_subcommand is None:
        if yolo:
            from gatehouse.commands import chat

            context.invoke(chat.command, query=None, yolo=True)
        else:
            click.echo(context.get_help())
