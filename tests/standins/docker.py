"""A Docker engine's API on a Unix socket. It records limits and flags, and enforces only mounts."""

import asyncio
import json
import re
import secrets
import struct
from asyncio.subprocess import PIPE, STDOUT
from contextlib import asynccontextmanager, suppress
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlsplit

from tests.standins.jail import Jail


class Engine:
    def __init__(self, folder):
        self.folder = folder
        self.containers = {}  # Name -> (what was asked for, its jail).
        self.created = []
        self.executions = {}
        self.has_quotas = True

    async def remove(self, name):
        await self.containers.pop(name)[1].stop()

    async def serve(self, reader, writer):
        """By hand, since `exec` takes the connection over and half closes it."""
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            method, target, _ = head.split(" ", 2)
            length = re.search(r"content-length: (\d+)", head, re.I)
            body = json.loads(await reader.readexactly(int(length[1]) if length else 0) or "{}")
            url = urlsplit(target)
            path = re.sub(r"^/v[\d.]+", "", url.path).strip("/").split("/")
            if path[::2] == ["exec", "start"]:
                await self._attach(self.executions[path[1]], reader, writer)
            else:
                status, answer = await self._answer(method, path, dict(parse_qsl(url.query)), body)
                text = json.dumps(answer) if answer is not None else ""
                writer.write(
                    f"HTTP/1.1 {status} -\r\nApi-Version: 1.47\r\nConnection: close\r\n"
                    f"Content-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n"
                    f"{text}".encode()
                )
        writer.close()

    async def _answer(self, method, path, query, body):
        match method, *path:
            case _, "_ping":
                return 200, None
            case "GET", "containers", "json":
                (label,) = json.loads(query["filters"])["label"]
                key, value = label.split("=")
                return 200, [
                    {"Id": name, "Names": [f"/{name}"]}
                    for name, (asked, _) in self.containers.items()
                    if asked["Labels"].get(key) == value
                ]
            case "POST", "containers", "create":
                if body["HostConfig"].get("StorageOpt") and not self.has_quotas:
                    why = "--storage-opt is supported only for overlay over xfs with 'pquota'"
                    return 500, {"message": why}
                if body["Image"] == "broken":
                    return 400, {"message": "the image is broken"}
                self.created.append(body)
                self.containers[query["name"]] = body, Jail(self.folder / query["name"])
                return 201, {"Id": query["name"]}
            case _, "containers", name, *_ if name not in self.containers:
                return 404, {"message": f"No such container: {name}"}
            case "POST", "containers", name, "wait":
                return 200, {"StatusCode": 0}
            case "POST", "containers", name, "start":
                asked, jail = self.containers[name]
                await jail.start(*_mounts(asked["HostConfig"]))
                return 204, None
            case "GET", "containers", name, "json":
                return 200, {"Id": name, "State": {"Running": True}, "Config": {}}
            case "POST", "containers", name, "exec":
                self.executions[id := secrets.token_hex(8)] = {**body, "container": name}
                return 201, {"Id": id}
            case "GET", "exec", id, "json":
                return 200, {"ExitCode": self.executions[id].get("status", 0)}
            case "DELETE", "containers", name:
                await self.remove(name)
                return 204, None
        return 404, {"message": f"the stand-in has no {method} {path}"}

    async def _attach(self, execution, reader, writer):
        writer.write(
            b"HTTP/1.1 101 UPGRADED\r\nContent-Type: application/vnd.docker.multiplexed-stream\r\n"
            b"Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n"
        )
        jail = self.containers[execution["container"]][1]
        process = await jail.run(execution["Cmd"], stdin=PIPE, stderr=STDOUT)

        async def feed():
            with suppress(ConnectionError):
                while execution["AttachStdin"] and (piece := await reader.read(65536)):
                    process.stdin.write(piece)
            process.stdin.close()

        feeding = asyncio.create_task(feed())
        while piece := await process.stdout.read(65536):
            writer.write(struct.pack(">BxxxI", 1, len(piece)) + piece)
        execution["status"] = await process.wait()
        feeding.cancel()


def _mounts(host):
    words = [word for target in host.get("Tmpfs") or {} for word in ("--tmpfs", target)]
    for mount in host.get("Mounts") or []:
        kind = "--ro-bind" if mount.get("ReadOnly") else "--bind"
        words += [kind, mount["Source"], mount["Target"]]
    return words


@asynccontextmanager
async def docker_engine(folder):
    engine = Engine(folder)
    with TemporaryDirectory() as short:
        server = await asyncio.start_unix_server(engine.serve, f"{short}/socket")
        engine.env = {"DOCKER_HOST": f"unix://{short}/socket", "DOCKER_CONFIG": short}
        try:
            yield engine
        finally:
            server.close()
            for name in list(engine.containers):
                await engine.remove(name)
