"""The `gatehouse` program's entry point. Importing it costs nothing."""

import sys


def __getattr__(name: str) -> object:
    """`cli`, the click group, is imported only when it is asked for."""
    if name != "cli":
        raise AttributeError(name)
    from gatehouse.program import cli

    return cli


def main() -> None:
    import atexit
    import gc

    atexit.register(gc.freeze)  # Collecting garbage at exit took an eighth of a short command.
    # A coding program starts its hook before every tool call, so that path skips click.
    words = sys.argv[1:]
    is_hook = words[:2] in (["hook", "claude"], ["hook", "codex"], ["hook", "gemini"])
    if is_hook and words[2:] not in (["-h"], ["--help"]):
        from gatehouse.hooks.run import run

        run(words[1], words[2:])

    gc.disable()  # Imports leave no garbage. `cli` turns it on again before any command runs.
    from core.errors import GatehouseError
    from gatehouse.program import cli

    try:
        cli(prog_name="gatehouse")
    except GatehouseError as error:
        print(f"gatehouse: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
