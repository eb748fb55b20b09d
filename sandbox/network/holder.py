"""Runs inside a new network namespace: furnishes it, hands its sockets out, and keeps it.

The namespace has no interface but loopback, so nothing in it can leave whatever the rules say.
The rules only lead connections to the gateway's socket. Imports nothing of gatehouse.
"""

import socket
import subprocess
import sys

GATE_PORT = 977  # Below 1024, so that no command can take it.
NAMES = "127.77.0.0/16"  # The addresses that stand for names.
NETLINK_SOCK_DIAG = 4

# The second address is for resolvers, which do not ask while 127.0.0.1 is the only one.
_ROUTES = """
link set lo up
address add 127.76.0.1/32 dev lo
route add local default dev lo src 127.0.0.1
"""
# tproxy leaves addresses and ports as they are. Address translation may change a source port,
# which would make one command's connection look like another's.
_RULES = f"""
table ip gate {{
    chain outgoing {{
        type filter hook output priority 0;
        ip daddr != 127.0.0.0/8 meta l4proto != tcp drop
        ip daddr {NAMES} meta l4proto != tcp drop
    }}
    chain incoming {{
        type filter hook prerouting priority -150;
        ip daddr != 127.0.0.0/8 meta l4proto tcp tproxy to 127.0.0.1:{GATE_PORT} accept
        ip daddr {NAMES} meta l4proto tcp tproxy to 127.0.0.1:{GATE_PORT} accept
    }}
}}
"""


def main(ip: str, nft: str) -> None:
    for argv, text in (([ip, "-batch", "-"], _ROUTES), ([nft, "-f", "-"], _RULES)):
        if subprocess.run(argv, input=text.lstrip(), text=True).returncode:
            sys.exit(1)
    gateway = socket.socket(fileno=0)
    with (
        socket.socket() as listener,
        socket.socket(type=socket.SOCK_DGRAM) as dns,
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as table,
    ):
        listener.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        listener.bind(("127.0.0.1", GATE_PORT))
        listener.listen(4096)
        dns.bind(("127.0.0.1", 53))
        socket.send_fds(gateway, [b"."], [listener.fileno(), dns.fileno(), table.fileno()])
    # From here on only the gateway has them, so the network ends when it does.
    while family := gateway.recv(1):
        with socket.socket(family[0]) as fresh:
            socket.send_fds(gateway, [b"."], [fresh.fileno()])


if __name__ == "__main__":
    main(*sys.argv[1:])
