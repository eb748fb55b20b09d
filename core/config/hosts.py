"""What a server can be told to listen on."""

import re

_NAME = re.compile(r"([\w-]{1,63}\.)*[\w-]{0,63}", re.ASCII)  # An IPv4 address fits too.
_IPV6 = re.compile(r"([0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{0,4}(\.[0-9]{1,3}){0,3}(%[\w-]{1,15})?")


def check_host(key: str, host: str) -> None:
    """Raises `ValueError`, for a section's `__post_init__`."""
    if not (_NAME.fullmatch(host) or _IPV6.fullmatch(host)):
        raise ValueError(f"{key} must be an address or a name, such as 127.0.0.1, with no port")
