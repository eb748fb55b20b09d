"""The address of the Unix socket in the home.

A sandboxed command could take a stopped gateway's port and say yes in its name, but not this.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

NAME = "gateway.sock"
_LONGEST_ADDRESS = 100


@contextmanager
def address(home: str) -> Iterator[str]:
    """Valid within the block, and short enough for the kernel however deep the home lies."""
    path = os.path.join(home, NAME)
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS or sys.platform != "linux":
        yield path
        return
    folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{NAME}"
    finally:
        os.close(folder)
