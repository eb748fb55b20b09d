"""Ports for a server that binds later than its settings are written."""

import atexit
import socket
import sys


def free_port():
    """A port that stays reserved for this run, and refuses connections until a server listens.

    Linux gives a bound port to nobody who asks for any port. A server that names it can still
    bind it, since both sockets set SO_REUSEADDR and this one never listens.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        atexit.register(holder.close)
    else:  # Elsewhere the server could not share it.
        holder.close()
    return port
