"""One end of an HTTP/1.1 connection. h11 does the parsing."""

import h11
from anyio.abc import ByteStream

from sandbox.network.streams import Rewound, read

MAX_HEAD_BYTES = 128 * 1024


class HttpPeer:
    """Raises `h11.ProtocolError`, or what the stream raises."""

    def __init__(self, stream: ByteStream, our_role: type[h11.CLIENT | h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(our_role, MAX_HEAD_BYTES)

    async def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await read(self.stream))
        return event

    async def send(self, event: h11.Event) -> None:
        if data := self.http.send(event):
            await self.stream.send(data)

    def rest(self) -> ByteStream:
        """The stream, once it has switched to another protocol."""
        return Rewound(self.http.trailing_data[0], self.stream)
