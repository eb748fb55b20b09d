"""What every command that runs a gateway does first."""

from core import logs
from core.config.editing import create_home
from core.config.source import ConfigSource
from core.home import Home


def open_home(*, log_name: str, log_to_stderr: bool) -> ConfigSource:
    home = Home.find()
    create_home(home)
    source = ConfigSource(home)
    logs.setup(source, name=log_name, to_stderr=log_to_stderr)
    return source
