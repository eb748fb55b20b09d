import click


@click.group("gateway")
def command() -> None:
    """Run the daemon."""


@command.command()
@click.option("--chat", is_flag=True, help="Also chat in this terminal.")
def run(chat: bool) -> None:
    """Run the gateway in the foreground, with every configured platform."""
    import asyncio

    from gatehouse.startup import open_home

    source = open_home(log_name="gateway", log_to_stderr=not chat)

    from gateway import running

    asyncio.run(running.run(source, daemon=True, chat=chat))
