import pytest

from sandbox.local import confinement
from tests.support import program


def choose_mechanism(wanted, monkeypatch):
    """By name, or a version of Landlock. That is reached as a user would: bubblewrap fails."""
    if wanted == "bubblewrap":
        if trouble := confinement._try_bubblewrap(program("bwrap")):
            pytest.skip(trouble)
        return wanted
    offered = confinement.landlock_version()
    abi = max(offered, confinement.OLDEST_ABI) if wanted == "Landlock" else wanted
    if offered < abi:
        pytest.skip(f"this kernel's Landlock is older than version {abi}")
    monkeypatch.setattr(confinement, "landlock_version", lambda: abi)
    monkeypatch.setattr(confinement, "_try_bubblewrap", lambda _: "No user namespaces.")
    return "Landlock"


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, monkeypatch):
    """Each real sandbox in turn."""
    return choose_mechanism(request.param, monkeypatch)
