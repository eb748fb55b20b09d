"""Settings that load, and that a gateway would still refuse to start on."""

from approvals.classifier import policy
from core.config import blocklist_files
from core.config.schema import Config
from core.database import reading
from core.errors import ConfigError
from core.home import Home
from gateway.platforms import check_platforms
from gateway.services.openai_api import server
from gateway.services.webhooks import routes
from sandbox.base.folders import Folders


def fault(home: Home, config: Config) -> str:
    """The first one, with its fix; or nothing. It starts nothing and calls nobody."""
    try:
        policy.check(config)
        for path in blocklist_files.paths(config.security.website_blocklist, home.path):
            blocklist_files.check_encoding(path)
        check_platforms(config)
        server.binding(config)
        if routes.enabled(config):
            with reading(home) as db:
                routes.binding(db, config)
    except ConfigError as error:
        return str(error)
    local = config.terminal.backend == "local"
    return Folders.find(config.terminal, home).fault(home) if local else ""
