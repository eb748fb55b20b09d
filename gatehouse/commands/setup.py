"""`gatehouse setup`."""

import shutil
import sys

import click

from agent.models.providers import PROVIDERS
from core.errors import GatehouseError
from core.home import Home

_PLATFORMS = ("telegram", "discord", "slack")


class _Provider(click.Choice[str]):
    """Also takes an alias, and suggests the near name."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from gatehouse.onboarding import model

        return model.named(value)


@click.command("setup")
@click.option(
    "--provider",
    type=_Provider([*PROVIDERS, "custom"], case_sensitive=False),
    metavar="NAME",
    help=f"Where the model runs: {', '.join(PROVIDERS)} or custom.",
)
@click.option(
    "--model", "model_name", default="", metavar="NAME", help="Else the provider's usual."
)
@click.option("--base-url", default="", metavar="URL", help="An OpenAI-compatible server.")
@click.option("--api-key", default="", metavar="KEY", help="Else from the provider's variable.")
@click.option("--platform", "platform_name", type=click.Choice(_PLATFORMS, case_sensitive=False))
@click.option("--token", default="", metavar="TOKEN", help="Else from PLATFORM_BOT_TOKEN.")
@click.option("--app-token", default="", metavar="TOKEN", help="Else from SLACK_APP_TOKEN.")
@click.option("--owner", "owner_id", default="", metavar="ID", help="The owner's id there.")
@click.option("--service/--no-service", default=None, help="Install and start the service.")
@click.option(
    "--package-hosts/--no-package-hosts",
    "allow_hosts",
    default=None,
    help="Allow the hosts that the installed package managers fetch from.",
)
def command(
    provider: str | None,
    model_name: str,
    base_url: str,
    api_key: str,
    platform_name: str | None,
    token: str,
    app_token: str,
    owner_id: str,
    service: bool | None,
    allow_hosts: bool | None,
) -> None:
    """Set up a model, a chat platform, its owner and the service.

    With a flag for the model, the platform or the hosts, it asks no questions. Each key is checked
    with a real call before it is saved. Run it again to change anything.
    """
    if (model_name or api_key) and not (provider or base_url):
        raise click.UsageError("Say where the model runs, with --provider or --base-url.")
    if (token or app_token or owner_id) and not platform_name:
        raise click.UsageError("--token, --app-token and --owner need --platform.")

    import structlog

    from core.config.editing import create_home
    from gatehouse.onboarding import model, owner, package_hosts, platform
    from gatehouse.onboarding.questions import pasted

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # The checks say it all.
    person = owner.parse(platform_name, owner_id) if platform_name and owner_id else None
    home = Home.find()
    create_home(home)
    home.env.chmod(0o600)
    click.echo(f"Setting up {home.path}")
    if provider or base_url or platform_name or allow_hosts:
        chosen = provider or (base_url and "custom")
        if chosen and not model.configure(home, chosen, model_name, base_url, pasted(api_key)):
            raise GatehouseError("The model did not answer, so nothing was saved.")
        tokens = pasted(token), pasted(app_token)
        if platform_name and not platform.configure(home, platform_name, *tokens):
            raise GatehouseError(f"The check of {platform_name} failed, so it was not saved.")
        if person:
            owner.appoint(home, person)
        package_hosts.offer(home, allow_hosts, may_ask=False)
        _finish(home, bool(service))
    else:
        try:
            model.interview(home)
            if working := platform.interview(home):
                owner.interview(home, working)
            package_hosts.offer(home, allow_hosts, may_ask=True)
            _finish(home, service if working else bool(service))
        except click.Abort:
            raise GatehouseError(
                "Set-up was cut short; the finished steps are saved. "
                "`gatehouse setup --help` lists flags that need no questions."
            ) from None


def _finish(home: Home, install: bool | None) -> None:
    import asyncio

    from core.config.source import ConfigSource
    from gatehouse.findings import echo_checks
    from gatehouse.onboarding.questions import heading
    from gatehouse.service import choose, control, find, shared
    from gatehouse.service.base import RESTART_ALL, Options, program
    from gateway.runtime import lock
    from sandbox.trial import read_the_keys

    trial = asyncio.run(read_the_keys(ConfigSource(home)))
    service = find(home) or shared(home)
    has_manager = shutil.which("launchctl" if sys.platform == "darwin" else "systemctl")
    if install is None and has_manager and not service and lock.holder(home) is None:
        heading("4. The service")
        install = click.confirm("Install it, so that the bot keeps running?", default=True)
    if install:
        if not service:
            service = choose(home, system=False)
            control.install(service, Options(control.checked(home).gateway.drain_seconds))
        # A service for all profiles takes up a new one only when it starts.
        joins = service.home.profile != home.profile and lock.holder(home) is None
        control.start(service, control.WAIT_SECONDS, afresh=joins)
    run = program(home)
    click.echo(f"\nDone. Settings are in {home.config}, and keys in {home.env}.")
    if lock.holder(home) is None:
        start = f"{run} gateway {'start' if service else 'run'}"
        click.echo(f"Start the bot:     {RESTART_ALL if shared(home) else start}")
    click.echo(f"Chat right here:   {run} chat\nCheck everything:  {run} doctor\n")
    echo_checks([trial])
