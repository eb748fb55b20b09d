"""The far end of the network benchmark. `GET /N` is answered with N bytes."""

import socket
import ssl
import sys
import threading
from contextlib import suppress

PLAIN, SECURE = 8080, 8443
_ZEROS = memoryview(bytes(1 << 20))


def answer(connection, context):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(OSError, IndexError):
        connection = context.wrap_socket(connection, server_side=True) if context else connection
        with connection:
            left = int(connection.recv(65536).split()[1][1:].partition(b"?")[0])
            head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
            connection.sendall(head % left)
            while left:
                left -= connection.send(_ZEROS[:left])


def serve(port, context=None):
    listener = socket.create_server(("", port), backlog=1024)
    while True:
        threading.Thread(target=answer, args=(listener.accept()[0], context)).start()


if __name__ == "__main__":
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[1])
    threading.Thread(target=serve, args=(SECURE, tls)).start()
    serve(PLAIN)
