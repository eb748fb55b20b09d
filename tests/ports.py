"""Ports for a server that binds later than its settings are written."""

import itertools
import os
import socket

# The kernel may give a port from `bind(0)` to any connection before the server takes it. These lie
# below its range, and each worker has its own.
_EACH = 500
_FIRST = 15000 + _EACH * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 32)
_turns = itertools.count(os.getpid() * 97)  # Two runs at once start far apart.


def free_port():
    for turn in itertools.islice(_turns, _EACH):
        port = _FIRST + turn % _EACH
        if _can_bind(port):
            return port
    raise OSError(f"Ports {_FIRST} to {_FIRST + _EACH - 1} are all taken.")


def _can_bind(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
