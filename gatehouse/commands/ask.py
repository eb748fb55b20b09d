import click

from gatehouse import scripting


@click.command("ask")
@click.argument("question")
@click.option("--detail", default="", help="More for the card, such as a plan or a diff.")
@scripting.waiting_options
def command(question: str, detail: str, key: str | None, timeout: float | None) -> None:
    """Ask the approvers a question.

    Exits 0 on yes, 1 on no, 75 on expiry, 69 if no gateway answers, and 77 if it refuses the call.
    """
    client = scripting.client("gatehouse ask")
    scripting.exit_unless_allowed(client.ask(question, detail=detail, key=key, timeout=timeout))
