"""The messages between a shim and the gateway. Each is one packet, and its first byte says what."""

import _socket
import sys

DOOR = "/dev/gatehouse-door"  # In the sandbox, where /dev is always made anew.
SHIMS = "/dev/gatehouse-shims"
BACK = "GATEHOUSE_BACK"  # In the second sandbox: the descriptor that leads to the caller.
MAX_PACKET = 128 << 10
PIECE = 64 << 10
VALUE = 200  # So much of each variable is sent, which shows whether the caller has set it.

# From the shim.
CALL = b"c"  # The directory and the arguments, with three streams and the way back.
VARIABLES = b"v"
FILE = b"f"  # Its mode, time and name below the path that was wanted. Its data follows.
FOLDER = b"o"
END = b"e"  # All of that path has been sent, or else why not.
SIGNAL = b"s"
# From the gateway.
WANT = b"w"  # A path to send. Empty for standard input.
STARTED = b"r"
IN_PLACE = b"p"  # Run the program without a login, after printing this.
EXIT = b"x"  # The status, and what to print.
# From both.
DATA = b"d"


def send(channel: _socket.socket, packet: bytes, descriptors: "tuple[int, ...]" = ()) -> None:
    packed = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, packed)] if packed else []
    channel.sendmsg([packet], rights, _socket.MSG_NOSIGNAL)


def receive(channel: _socket.socket) -> "tuple[bytes, list[int]]":
    """An empty packet marks the end, and one that is too long comes as `?`."""
    room = _socket.CMSG_SPACE(16)
    packet, extras, flags, _ = channel.recvmsg(MAX_PACKET, room, _socket.MSG_CMSG_CLOEXEC)
    packed = b"".join(data for _, kind, data in extras if kind == _socket.SCM_RIGHTS)
    descriptors = list(memoryview(packed).cast("i"))
    return b"?" if flags & _socket.MSG_TRUNC else packet, descriptors
