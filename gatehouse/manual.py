"""The command-line reference. `python -m gatehouse.manual` rewrites docs/cli.md."""

from collections.abc import Iterator
from pathlib import Path

import click

from gatehouse.program import cli

_HEADING = """\
# Command line

This page lists every `gatehouse` command. Add `--help` to a command to see what its options mean.
To act on another [profile](operating.md#profiles), put `--profile NAME` before the command:

```sh
gatehouse audit list --help
gatehouse --profile work gateway status
```

The commands that you type in a chat, such as `/new`, have [a page of their own](chat.md).

<!-- This page is written by `python -m gatehouse.manual`. -->

| Command | Options | What it does |
|---|---|---|
"""


def page() -> str:
    return _HEADING + "".join(_rows(click.Context(cli, info_name="gatehouse")))


def _rows(context: click.Context) -> Iterator[str]:
    command = context.command
    is_group = isinstance(command, click.Group)
    if not is_group or context.parent is None:
        arguments = [p.make_metavar(context) for p in command.params if not _is_option(p)]
        options = [max(p.opts, key=len) for p in command.params if _is_option(p)]
        usage = " ".join([context.command_path, *arguments]).strip().replace("|", r"\|")
        flags = " ".join(f"`{option}`" for option in options)
        yield f"| `{usage}` | {flags} | {command.get_short_help_str(200)} |\n"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if (child := command.get_command(context, name)) and not child.hidden:
                yield from _rows(click.Context(child, context, info_name=name))


def _is_option(parameter: click.Parameter) -> bool:
    return isinstance(parameter, click.Option)


if __name__ == "__main__":
    Path("docs/cli.md").write_text(page())
