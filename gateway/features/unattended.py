"""Scheduled jobs and webhooks, which share one runner."""

from functools import partial
from typing import TYPE_CHECKING

from gateway.cron import jobs, notices, slash
from gateway.cron.scheduler import Scheduler
from gateway.cron.tool import CronTool
from gateway.runs.runner import Runner
from gateway.side_server import SideServer
from gateway.slash.base import Command
from gateway.tasks import persistently
from gateway.webhooks import routes
from gateway.webhooks.server import Receiver

if TYPE_CHECKING:
    from gateway.app import Gateway


async def install(gateway: "Gateway") -> None:
    told = notices.Notices(gateway)
    gateway.builtin.tool_sources.append(CronTool(gateway).offer)
    gateway.slash.add(Command("cron", "list and manage scheduled jobs", partial(slash.cron, told)))
    gateway.router.buttons[notices.BUTTON] = told.press
    if not gateway.daemon:
        return

    runner = Runner(gateway)
    scheduler = runner.kinds[jobs.KIND] = Scheduler(gateway, runner, told)
    gateway.builtin.instructions.append(runner.instructions)
    gateway.changes.followers.append(scheduler.follow)
    gateway.drains.append(runner.drain)
    runner.kinds[routes.KIND] = routes.Routes(gateway)
    await SideServer(
        gateway,
        routes.PLATFORM,
        Receiver(gateway, runner).routes,
        lambda config: gateway.store.peek(routes.binding, config),
    ).start()

    async def start() -> None:
        await scheduler.follow()  # Rights may have ended while the gateway was down.
        gateway.tasks.spawn(persistently(runner.serve))
        gateway.tasks.spawn(persistently(scheduler.keep_time))

    gateway.on_started.append(start)
