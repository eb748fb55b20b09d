"""`gatehouse completion`."""

import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete gatehouse's commands.

    \b
    In ~/.bashrc:  eval "$(gatehouse completion bash)"
    In ~/.zshrc:   eval "$(gatehouse completion zsh)"
    For fish:      gatehouse completion fish > ~/.config/fish/completions/gatehouse.fish
    """
    completion = get_completion_class(shell)
    assert completion
    root = context.find_root().command
    click.echo(completion(root, {}, "gatehouse", "_GATEHOUSE_COMPLETE").source())
