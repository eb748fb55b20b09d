"""The command line, and the few Python names offered to other programs."""

TYPE_CHECKING = False  # Importing `typing` would slow every hook call.
if TYPE_CHECKING:
    from gatehouse.client import AsyncClient, Client, ClientError, Decision, Unreachable

__all__ = ["AsyncClient", "Client", "ClientError", "Decision", "Unreachable"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'gatehouse' has no attribute {name!r}")
    from gatehouse import client

    return getattr(client, name)
