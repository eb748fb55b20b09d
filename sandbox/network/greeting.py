"""What a client's first bytes are, and whether they name the host that was allowed. No I/O."""

import re
import ssl
from enum import Enum, auto

from core import hosts
from core.host_patterns import THIS_MACHINE
from sandbox.network.url_guard import UrlBlocked

MAX_GREETING_BYTES = 64 * 1024
_TLS_RECORD = re.compile(rb"[\x14-\x17](?:\x03[\x00-\x04]|\x03?\Z)|\x16....\x01", re.S)
# These two are wider than the standard, since servers are.
_REQUEST_LINE = re.compile(rb"[\w!#$%&'*+.^`|~-]++\s++(?:\w++://|(?:.*\s)?HTTP/)", re.I)
_UNFINISHED_LINE = re.compile(rb"[\w!#$%&'*+.^`|~-]*+(?:\s.*)?")
_AUTHORITY = re.compile(r"(?:\[(?P<address>[^]]+)\]|(?P<name>[^:]+))(?::[0-9]*)?")


class Speech(Enum):
    TLS = auto()
    HTTP = auto()
    SSH = auto()
    OTHER = auto()
    UNCLEAR = auto()  # More bytes may make it any of them.


def speech(start: bytes) -> Speech:
    if _TLS_RECORD.match(start):
        return Speech.TLS if len(start) >= 3 else Speech.UNCLEAR
    line, ended, _ = start.lstrip().partition(b"\n")
    if _REQUEST_LINE.match(line):
        return Speech.HTTP
    if not ended and _UNFINISHED_LINE.fullmatch(line):
        return Speech.UNCLEAR
    return Speech.SSH if line.startswith(b"SSH-") else Speech.OTHER


def check_name(named: str, host: str) -> None:
    """`named` is a client's spelling, with or without a port. Raises `UrlBlocked`."""
    found = _AUTHORITY.fullmatch(named)
    try:
        meant = hosts.canonical(found["address"] or found["name"]) if found else ""
    except ValueError:
        meant = ""
    if meant != host and not (host == THIS_MACHINE and meant in ("localhost", "127.0.0.1")):
        raise UrlBlocked("network-other-host", f"it named another host, {named[:100]!a}")


class Hello:
    """Has OpenSSL read a TLS client's hello, as far as the server's name."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._input = ssl.MemoryBIO()
        self._tls = _READER.wrap_bio(self._input, ssl.MemoryBIO(), server_side=True)
        self._size = 0

    def feed(self, data: bytes) -> bool:
        """Whether the hello is whole. Raises `UrlBlocked` if it is faulty or for another host."""
        self._size += len(data)
        self._input.write(data)
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            if data and self._size <= MAX_GREETING_BYTES:
                return False
        except ssl.SSLError:
            if isinstance(self._tls, _Naming) and self._tls.named is not None:
                check_name(self._tls.named or self._host, self._host)
                return True
        raise UrlBlocked("network-unreadable", "its TLS greeting could not be read")


class _Naming(ssl.SSLObject):
    named: str | None = None  # Empty if the hello names no host.


def _note_name(tls: ssl.SSLObject | ssl.SSLSocket, name: str | None, _: object) -> int:
    assert isinstance(tls, _Naming)
    tls.named = name or ""
    return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE


_READER = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
_READER.sslobject_class = _Naming
_READER.minimum_version = ssl.TLSVersion.MINIMUM_SUPPORTED  # That is for the two ends to settle.
_READER.sni_callback = _note_name
