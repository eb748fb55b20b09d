"""What is attached to the spine. Each module here offers `install(gateway)`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    for module in pkgutil.iter_modules(__path__):
        await importlib.import_module(f"{__name__}.{module.name}").install(gateway)
