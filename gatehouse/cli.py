"""The `gatehouse` program's entry point. Importing it costs nothing."""

import sys


def main() -> None:
    from core.errors import GatehouseError
    from gatehouse.program import cli

    try:
        cli(prog_name="gatehouse")
    except GatehouseError as error:
        print(f"gatehouse: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
