"""Scheduled jobs and webhooks, which share one runner."""

from functools import partial
from typing import TYPE_CHECKING

from gateway.chat.slash.base import Command
from gateway.runtime.side_server import SideServer
from gateway.runtime.tasks import retry_on_store_error
from gateway.services.cron import jobs, notices, slash
from gateway.services.cron.scheduler import Scheduler
from gateway.services.cron.tool import CronTool
from gateway.services.runs.runner import Runner
from gateway.services.webhooks import routes
from gateway.services.webhooks.server import Receiver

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
        gateway.tasks.spawn(retry_on_store_error(runner.serve))
        gateway.tasks.spawn(retry_on_store_error(scheduler.keep_time))

    gateway.on_started.append(start)
