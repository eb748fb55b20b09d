"""What the stand-ins for cloud sandboxes share."""

import itertools
import shutil
import socket

from tests.standins.jail import Jail


def allow_only_loopback(monkeypatch):
    """An SDK that ignored its endpoint would have to look up a name. This makes that fail."""
    real = socket.getaddrinfo

    def look_up(host, *rest, **options):
        assert host in ("127.0.0.1", b"127.0.0.1"), f"an SDK aimed at {host}"
        return real(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setenv("VERCEL_TELEMETRY_DISABLED", "1")


class Cloud:
    KEY = "decoy-cloud-key"

    def __init__(self, folder):
        self.folder = folder
        self.jails = {}
        self.created = []  # What each sandbox was asked to be.
        self.processes = {}
        self.numbers = itertools.count(1)

    def running(self):
        return sum(jail.running for jail in self.jails.values())

    async def boot(self, id, asked):
        self.created.append(asked)
        jail = Jail(self.folder / id)
        await jail.start()
        self.jails[id] = jail

    async def destroy(self, id):
        jail = self.jails.pop(id)
        await jail.stop()
        shutil.rmtree(jail.folder)

    async def vanish(self):
        for id in list(self.jails):
            await self.destroy(id)
