"""Making a profile's home, and having one to oneself."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from core.errors import GatehouseError
from core.home import Home
from gateway.runtime import lock


def make(home: Home) -> None:
    """Make the folders, private and owned by the gateway's user."""
    for folder in (home.root, *([home.path.parent, home.path] if home.path != home.root else [])):
        if not folder.exists():
            folder.mkdir(mode=0o700, parents=True)
            home.hand_over(folder)


@contextmanager
def unused(home: Home) -> Iterator[None]:
    """Keep any gateway from starting. Raises `GatehouseError` if one, or a chat, is running."""
    with ExitStack() as stack:
        for path in (lock.gateway_lock(home), *home.path.glob("terminal-*.lock")):
            try:
                stack.enter_context(lock.hold(path))
            except lock.Locked:
                raise GatehouseError(
                    f"A gateway or chat is running on {home.path}. Stop it first."
                ) from None
        yield


@contextmanager
def explained(failed: str) -> Iterator[None]:
    """Turn the system's error into a sentence that begins with `failed`."""
    try:
        yield
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        raise GatehouseError(
            f"{failed}: {error.strerror or error}{place}. "
            "Check the path, its permissions and the free space."
        ) from None
