import pytest

from sandbox.local import confinement
from tests.support import program


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, monkeypatch):
    """Each real sandbox in turn. Landlock is reached as a user would: bubblewrap fails."""
    if request.param == "bubblewrap":
        program("bwrap")
    elif confinement.landlock_version() < confinement.SOCKETS_ABI:
        pytest.skip("this kernel's Landlock is too old")
    else:
        monkeypatch.setattr(confinement, "_try_bubblewrap", lambda _: "No user namespaces.")
    return request.param
