"""Daytona's v2 API and its toolbox, as the SDK uses them."""

import base64
import json
from contextlib import asynccontextmanager

from aiohttp import web

from tests.standins.cloud import Cloud
from tests.support import serve

WHEN = "2099-01-01T00:00:00Z"
TOKEN = {"access_token": "sandbox-token", "access_token_expires_at": WHEN}
IMAGE = {"id": "img_1", "name": "image", "status": "ready", "class": "linux", "created_at": WHEN}
IMAGE |= dict.fromkeys(("anonymous", "default", "deprecated", "format_outdated", "platform"), False)
IMAGE |= {"format_version": 1, "origin": "import", "region_id": "us", "region_ids": ["us"]}
IMAGE |= {"retention": "idle", "updated_at": WHEN}
SHAPE = {"class": "linux", "cores_max": 1, "cpu": 1, "disk_mib": 1, "memory_mib": 1}
PROCESS = {"createdAt": WHEN, "cwd": "/", "keepLogs": "on_exit_ttl", "kind": "exec"}
PROCESS |= {"state": "running", "stdin": "closed", "truncatedHead": False}


class Daytona(Cloud):
    async def answer(self, request):
        path = request.path.split("/")[1:]
        key = TOKEN["access_token"] if path[0] == "toolbox" else self.KEY
        if request.headers.get("Authorization") != f"Bearer {key}":
            return _error(401, "UNAUTHORIZED")
        match request.method, *path:
            case _, "images", *_:
                return web.json_response(IMAGE)
            case "POST", "sandboxes":
                await self.boot(id := f"sbx_{next(self.numbers)}", await request.json())
                return self._describe(id, **TOKEN)
            case "GET", "sandboxes", "batch-wait":
                found = [json.loads(self._describe(id).text) for id in self.jails]
                return web.json_response({"sandboxes": found})
            case _, _, id, *_ if id not in self.jails:
                return _error(404, "NOT_FOUND")
            case "GET", "sandboxes", id:
                return self._describe(id)
            case "DELETE", "sandboxes", id:
                await self.destroy(id)
                return web.Response(status=204)
            case "POST", "sandboxes", id, "start" | "stop" as change:
                await getattr(self.jails[id], change)()
                return self._describe(id)
            case "POST", "sandboxes", id, "access-token":
                return web.json_response(
                    {**TOKEN, "expires_at": WHEN, "token_type": "Bearer", "operations": []}
                )
            case "POST", "toolbox", id, "files", "upload":
                data = (await request.post())["file"].file.read()
                self.jails[id].write(request.query["path"], data)
                return web.json_response({"path": request.query["path"], "bytes": len(data)})
            case "POST", "toolbox", id, "processes":
                asked, name = await request.json(), f"process-{next(self.numbers)}"
                self.processes[name] = await self.jails[id].run(asked["argv"], asked.get("env"))
                return web.json_response({**PROCESS, "id": name})
            case "GET", "toolbox", _, "processes", name, "logs":
                response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
                await response.prepare(request)
                while piece := await self.processes[name].stdout.read(65536):
                    data = base64.b64encode(piece).decode()
                    await response.write(_event("log", channel="stdout", data=data, timestamp=1))
                await response.write(_event("eof"))
                return response
        return _error(400, f"the stand-in has no {request.method} {request.path}")

    def _describe(self, id, **more):
        status = "running" if self.jails[id].running else "stopped"
        about = {"id": id, "name": id, "status": status, "region_id": "us", "port_map": []}
        toolbox = {"toolbox_proxy_url": f"{self.url}/toolbox"}
        return web.json_response({**SHAPE, **about, **toolbox, **more})


def _event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'cursor': '1', **fields})}\n\n".encode()


def _error(status, code):
    return web.json_response({"code": code, "message": code, "source": "API"}, status=status)


@asynccontextmanager
async def daytona_cloud(folder):
    cloud, app = Daytona(folder), web.Application()
    app.router.add_route("*", "/{path:.*}", cloud.answer)
    runner, cloud.url = await serve(app)
    cloud.env = {"DAYTONA_V2_API_URL": cloud.url, "DAYTONA_API_KEY": cloud.KEY}
    try:
        yield cloud
    finally:
        await cloud.vanish()
        await runner.cleanup()
