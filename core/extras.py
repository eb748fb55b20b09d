"""Optional parts, installed on first use."""

import asyncio
from importlib.util import find_spec

from core.config.schema import Config
from core.errors import GatehouseError

#: Each extra in pyproject.toml, and a module that it provides.
EXTRAS = {
    "acp": "acp",
    "browser": "playwright",
    "mcp": "mcp",
    "web": "trafilatura",
    "modal": "modal",
    "daytona": "daytona",
    "vercel": "vercel",
}


class FeatureUnavailable(GatehouseError):
    """An optional part is missing."""


async def ensure(extra: str, config: Config) -> None:
    if not await asyncio.to_thread(find_spec, EXTRAS[extra]):
        raise FeatureUnavailable(f"Install gatehouse with its extra: pip install '.[{extra}]'")
