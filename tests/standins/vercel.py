"""Vercel's sandbox API, as its SDK uses it. A session has its sandbox's name."""

import codecs
import io
import json
import tarfile
from contextlib import asynccontextmanager

from aiohttp import web

from tests.standins.cloud import Cloud
from tests.support import serve


class Vercel(Cloud):
    async def answer(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.KEY}":
            return _error(403, "forbidden")
        match request.method, *request.path.split("/")[3:]:
            case ("POST",):
                asked = await request.json()
                await self.boot(asked["name"], asked)
                return self._describe(asked["name"])
            case (_, "sessions", name, *_) | (_, name) if name not in self.jails:
                return _error(404, "not_found")
            case "GET", name:
                if request.query.get("resume") == "true" and not self.jails[name].running:
                    await self.jails[name].start()
                return self._describe(name)
            case "DELETE", name:
                answer = self._describe(name)
                await self.destroy(name)
                return answer
            case "POST", "sessions", name, "stop":
                await self.jails[name].stop()
                return self._describe(name)
            case "POST", "sessions", name, "fs", "write":
                with tarfile.open(fileobj=io.BytesIO(await request.read())) as tar:
                    for entry in tar:
                        self.jails[name].write(entry.name, tar.extractfile(entry).read())
                return web.json_response({})
            case "POST", "sessions", name, "cmd":
                asked, id = await request.json(), f"cmd_{next(self.numbers)}"
                argv = [asked["command"], *asked["args"]]
                self.processes[id] = await self.jails[name].run(argv, asked.get("env"))
                command = {"id": id, "name": argv[0], "args": argv[1:], "cwd": "/", "startedAt": 1}
                return web.json_response({"command": {**command, "sessionId": name}})
            case "GET", "sessions", _, "cmd", id, "logs":
                response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
                await response.prepare(request)
                decoder = codecs.getincrementaldecoder("utf-8")("replace")
                while piece := await self.processes[id].stdout.read(65536):
                    record = {"stream": "stdout", "data": decoder.decode(piece)}
                    await response.write(json.dumps(record).encode() + b"\n")
                return response
        return _error(400, f"the stand-in has no {request.method} {request.path}")

    def _describe(self, name):
        status = "running" if self.jails[name].running else "stopped"
        sandbox = {"name": name, "currentSessionId": name, "status": status}
        return web.json_response({"sandbox": sandbox, "session": {"id": name, "status": status}})


def _error(status, code):
    return web.json_response({"error": {"code": code, "message": code}}, status=status)


@asynccontextmanager
async def vercel_cloud(folder):
    cloud, app = Vercel(folder), web.Application()
    app.router.add_route("*", "/{path:.*}", cloud.answer)
    runner, url = await serve(app)
    cloud.env = {
        "VERCEL_SANDBOX_API_URL": url,
        "VERCEL_TOKEN": cloud.KEY,
        "VERCEL_TEAM_ID": "team_1",
        "VERCEL_PROJECT_ID": "prj_1",
    }
    try:
        yield cloud
    finally:
        await cloud.vanish()
        await runner.cleanup()
