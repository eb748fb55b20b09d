"""The `gatehouse` program's entry point. Importing it costs nothing."""

import sys


def __getattr__(name: str) -> object:
    """`cli`, the click group, is imported only when it is asked for."""
    if name != "cli":
        raise AttributeError(name)
    from gatehouse.program import cli

    return cli


def main() -> None:
    from core.errors import GatehouseError
    from gatehouse.program import cli

    try:
        cli(prog_name="gatehouse")
    except GatehouseError as error:
        print(f"gatehouse: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
