"""The tools that run commands and code."""

from typing import TYPE_CHECKING

from agent.tools.code import CodeTool
from agent.tools.process import ProcessTool
from agent.tools.terminal import TerminalTool

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    backends, processes = gateway.backends, gateway.processes
    gateway.builtin.add_tools(
        TerminalTool(backends, processes), ProcessTool(processes), CodeTool(backends)
    )
