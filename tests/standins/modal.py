"""Modal's two gRPC services, as its SDK uses them. A task has its sandbox's id."""

import shutil
import socket
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from functools import partial

from google.protobuf.json_format import MessageToDict
from google.protobuf.message_factory import GetMessageClass
from grpclib import GRPCError, Status
from grpclib.const import Cardinality, Handler
from grpclib.server import Server
from modal_proto import api_pb2, task_command_router_pb2

from tests.standins.cloud import Cloud

JWT = "e30.eyJleHAiOjQwMDAwMDAwMDB9.x"
DONE = {"status": "GENERIC_STATUS_SUCCESS"}


class Modal(Cloud):
    def __mapping__(self):
        return {
            f"/{service.full_name}/{method.name}": Handler(
                partial(self._serve, method.name, GetMessageClass(method.output_type)),
                Cardinality((method.client_streaming, method.server_streaming)),
                GetMessageClass(method.input_type),
                GetMessageClass(method.output_type),
            )
            for module in (api_pb2, task_command_router_pb2)
            for service in module.DESCRIPTOR.services_by_name.values()
            for method in service.methods
        }

    async def _serve(self, name, reply, stream):
        asked = await stream.recv_message()
        if not name.startswith("Task") and stream.metadata["x-modal-token-secret"] != self.KEY:
            raise GRPCError(Status.UNAUTHENTICATED, "unauthorized")
        if name != "TaskExecStdioRead":
            return await stream.send_message(reply(**await self._answer(name, asked)))
        await stream.send_initial_metadata()
        while piece := await self.processes[asked.exec_id].stdout.read(65536):
            await stream.send_message(reply(data=piece))
        return None

    async def _answer(self, name, asked):
        match name:
            case "AppGetOrCreate":
                return {"app_id": "ap-1"}
            case "EnvironmentGetOrCreate":
                settings = {"image_builder_version": "2025.06"}
                return {"environment_id": "en-1", "metadata": {"settings": settings}}
            case "AuthTokenGet":
                return {"token": JWT}
            case "ImageGetOrCreate":
                return {"image_id": "im-base", "result": DONE}
            case "ImageFromId":
                if not (self.folder / asked.image_id).exists():
                    raise GRPCError(Status.NOT_FOUND, "no such image")
                return {"image_id": asked.image_id}
            case "SandboxCreateV2":
                id = f"sb-{next(self.numbers):026}"
                if asked.definition.image_id != "im-base":
                    self._copy(asked.definition.image_id, id)
                await self.boot(id, MessageToDict(asked.definition))
                access = {"url": self.url, "jwt": JWT}
                return {"sandbox_id": id, "task_id": id, "command_router_access": access}
            case "SandboxWaitV2":
                return {} if asked.sandbox_id in self.jails else {"result": DONE}
            case "SandboxTerminateV2":
                if asked.sandbox_id in self.jails:
                    await self.destroy(asked.sandbox_id)
                return {}
            case "TaskSnapshotFilesystem":
                self._copy(asked.task_id, image := f"im-{next(self.numbers)}")
                return {"image_id": image}
            case "TaskExecStart":
                env = {k: v for each in asked.secret_sources for k, v in each.env.contents.items()}
                jail = self.jails[asked.task_id]
                self.processes[asked.exec_id] = await jail.run(asked.command_args, env, PIPE)
                return {}
            case "TaskExecStdinWrite":
                self.processes[asked.exec_id].stdin.write(asked.data)
                if asked.eof:
                    self.processes[asked.exec_id].stdin.close()
                return {}
            case "TaskExecWait":
                return {"code": await self.processes[asked.exec_id].wait()}
        raise GRPCError(Status.UNIMPLEMENTED, f"the stand-in has no {name}")

    def _copy(self, source, target):
        shutil.copytree(self.folder / source, self.folder / target, symlinks=True)


@asynccontextmanager
async def modal_cloud(folder):
    cloud, listening = Modal(folder), socket.create_server(("127.0.0.1", 0))
    cloud.url = f"http://127.0.0.1:{listening.getsockname()[1]}"
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = Server([cloud])
    await server.start(sock=listening)
    cloud.env = {
        "MODAL_SERVER_URL": cloud.url,
        "MODAL_TOKEN_ID": "ak-1",
        "MODAL_TOKEN_SECRET": cloud.KEY,
    }
    try:
        yield cloud
    finally:
        await cloud.vanish()
        server.close()
