"""The `skill_view` tool."""

import asyncio
import os
from pathlib import Path
from typing import Any

import msgspec

from agent.files.errors import explained
from agent.models.base import ToolSpec
from agent.skills.library import find, load_skills
from agent.skills.manifest import MAX_MANIFEST_BYTES
from agent.tools.base import ToolContext, ToolError, ToolResult
from approvals.actions import Action, Kind
from approvals.grant import Grant
from core.home import Home
from core.textfiles import decode, read_bytes
from sandbox.commands.script import check_path


class _Arguments(msgspec.Struct):
    name: str
    file_path: str | None = None


class SkillViewTool:
    spec = ToolSpec(
        "skill_view",
        "Load a skill: the operator's instructions for a kind of task. Follow them.",
        {
            "type": "object",
            "properties": {
                "name": {"type": "string"},
                "file_path": {"type": "string", "description": "Another file in its folder."},
            },
            "required": ["name"],
        },
    )

    def __init__(self, home: Home) -> None:
        self._home = home

    async def plan(self, arguments: dict[str, Any], context: ToolContext) -> Action:
        call = msgspec.convert(arguments, _Arguments)
        skill = (await asyncio.to_thread(find, self._home, context.config)).get(call.name)
        name, file = skill.manifest.name, call.file_path or ""
        check_path(f"/{file}")
        text = f"read {file} of the skill {name}" if file else f"load the skill {name}"
        asked = {"name": name, "folder": str(skill.folder), "file": file}
        return Action(Kind.READ, self.spec.name, text, arguments=asked)

    async def run(self, grant: Grant, context: ToolContext) -> ToolResult:
        asked = grant.spend().arguments
        if asked["file"]:
            return ToolResult(await asyncio.to_thread(_read, Path(asked["folder"]), asked["file"]))
        workspace, role = context.workspace, context.caller.role
        return ToolResult(
            await load_skills([asked["name"]], self._home, context.config, workspace, role)
        )


def _read(folder: Path, name: str) -> str:
    folder = Path(os.path.realpath(folder))
    path = Path(os.path.realpath(folder / name))
    if folder not in path.parents or any(p.startswith(".") for p in path.relative_to(folder).parts):
        raise ToolError(f"{name} is not one of the skill's files.")
    with explained(name, MAX_MANIFEST_BYTES):
        return decode(read_bytes(path, MAX_MANIFEST_BYTES)) or "[The file is empty.]"
