"""Builds the gateway from its parts, starts it and stops it. All the wiring is in this file."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import structlog

from agent.builtin import BuiltinAgent
from agent.configured import ConfiguredAgent
from agent.delegation.tool import DelegationTools
from agent.files.pdf import Pdfs
from agent.mcp.logins import Logins
from agent.mcp.servers import Servers
from agent.models.catalog import Models
from agent.past import index
from agent.past.tool import PastTools
from agent.toolsets import ContextTools, FileTools, McpTools, ShellTools, WebTools
from approvals.actions import Caller, Surface
from approvals.classifier import policy
from approvals.connection_gate import ConnectionGate
from approvals.gate import Gate
from approvals.relay_gate import RelayGate
from approvals.requests.broker import Broker
from approvals.scanners.tirith import Tirith
from approvals.standing import saved
from core import descriptors
from core.config.source import ConfigSource
from core.errors import ConfigError, StoreError
from core.store import Store
from core.wakeup import Wakeup
from gateway.access import allowlists, strangers
from gateway.access.owners import OwnerNotices
from gateway.access.strangers import Strangers
from gateway.cards import card_text
from gateway.cards.answers import Answers
from gateway.cards.arrivals import Arrivals
from gateway.cards.facts import CardFacts
from gateway.cards.publisher import CardPublisher
from gateway.chat.advisory_notices import AdvisoryNotices
from gateway.chat.attachments import Attachments
from gateway.chat.buttons import Buttons, OnPress
from gateway.chat.confirmations import Confirmations
from gateway.chat.conversations import Conversations
from gateway.chat.floor import Floor
from gateway.chat.intake import Intake
from gateway.chat.interruptions import Interruptions
from gateway.chat.invocation import Invocations
from gateway.chat.joining import Joining
from gateway.chat.live import LiveReply
from gateway.chat.reading import Reading
from gateway.chat.recovery import Recovery
from gateway.chat.resets import Resets
from gateway.chat.revocations import Revocations
from gateway.chat.rollbacks import Rollbacks
from gateway.chat.router import Router
from gateway.chat.slash.approvals import ApprovalCommands
from gateway.chat.slash.changes import ChangeCommands
from gateway.chat.slash.context import ContextCommands
from gateway.chat.slash.forgetting import ForgettingCommands
from gateway.chat.slash.information import InformationCommands
from gateway.chat.slash.mcp import McpCommand
from gateway.chat.slash.model import ModelCommand
from gateway.chat.slash.queue import QUEUE
from gateway.chat.slash.retry import RetryCommand
from gateway.chat.slash.sessions import SessionCommands
from gateway.chat.slash.sharing import ShareCommand
from gateway.chat.slash.stop import StopCommand
from gateway.chat.slash.table import CommandTable
from gateway.chat.steering import ChatSteering
from gateway.chat.surroundings import Surroundings
from gateway.chat.turns import Turns
from gateway.chat.waiting import Waiting
from gateway.chat.wakes import Wakes
from gateway.delivery.inbox import Inbox
from gateway.delivery.outbox import Outbox
from gateway.delivery.registry import AdapterRegistry
from gateway.delivery.sender import Sender
from gateway.platforms import Platforms
from gateway.runtime import notify
from gateway.runtime.http import Http
from gateway.runtime.lifetime import Lifetime
from gateway.runtime.reconciler import Reconciler, Step
from gateway.runtime.side_server import SideServer
from gateway.runtime.stalls import Stalls
from gateway.runtime.tasks import Tasks, consume
from gateway.services.approval_api.client_requests import ClientRequests
from gateway.services.approval_api.routes import ApprovalRoutes
from gateway.services.checkpoint_upkeep import CheckpointUpkeep
from gateway.services.console.chat_platform import ChatPlatform
from gateway.services.console.request_filter import RequestFilter
from gateway.services.console.story import index as audit_index
from gateway.services.cron import jobs, notices
from gateway.services.cron.scheduler import Scheduler
from gateway.services.cron.slash import CronCommand
from gateway.services.cron.tool import CronTool, CronTools
from gateway.services.health.alerts import Alerts
from gateway.services.health.database import DatabaseWatch
from gateway.services.health.diagnostics import Diagnostics
from gateway.services.health.model import ModelWatch
from gateway.services.health.parts import Parts
from gateway.services.health.probes import keep_trying
from gateway.services.health.routes import HealthRoutes
from gateway.services.health.run_record import recorded
from gateway.services.health.slash import StatusCommand
from gateway.services.health.snapshot import Snapshots
from gateway.services.mcp_logins import LoginNotices
from gateway.services.openai_api import server as openai_api
from gateway.services.openai_api import turns as api_turns
from gateway.services.platform_updates import PlatformUpdates
from gateway.services.restart import Restart
from gateway.services.retention import Retention
from gateway.services.runs.attempts import Attempts
from gateway.services.runs.kind import Kind
from gateway.services.runs.runner import Runner
from gateway.services.sandbox_news import SandboxNews
from gateway.services.settings_edits import EditAnnouncer, EditRecorder
from gateway.services.webhooks import graph
from gateway.services.webhooks import routes as webhooks
from gateway.services.webhooks.graph_server import GraphReceiver
from gateway.services.webhooks.server import Receiver
from sandbox.backends import Backends
from sandbox.checkpoints import recording
from sandbox.facts.inspector import Inspector
from sandbox.processes import Processes

if TYPE_CHECKING:
    from gateway.services.console.site import Site

log = structlog.get_logger()


class Gateway:
    """The daemon serves the configured platforms. `gatehouse chat` runs one that serves none."""

    def __init__(
        self,
        source: ConfigSource,
        *,
        daemon: bool,
        announce: Callable[[str], None] = lambda line: None,
    ) -> None:
        """`announce` shows a line to whoever is at the terminal."""
        descriptors.raise_limit()
        self.source = source
        lifetime = self.lifetime = Lifetime()
        tasks = self.tasks = Tasks()
        store = self.store = Store(source.home)
        self.http = Http(source)
        #: Set it after a change to the store that a step of the reconciler must see.
        changed = self.changed = asyncio.Event()
        store.watch(changed.set)

        # Messages in and out, and approvals.
        adapters = self.adapters = AdapterRegistry()
        inbox = self.inbox = Inbox(store, adapters)
        outbox = self.outbox = Outbox(store)
        self.owners = OwnerNotices(store, source, outbox)
        cards = self.cards = CardPublisher(store, source, adapters, outbox)
        broker = self.broker = Broker(store, source, cards)
        gate = self.gate = Gate(store, source, broker, Tirith(source.home))
        answers = self.answers = Answers(source, adapters, inbox, cards, broker)
        arrived = Arrivals(cards, broker).note
        sender = self.sender = Sender(store, source, tasks, adapters, outbox, arrived)
        self.strangers = Strangers(store, source, outbox, sender)

        # The agent, its tools, and where they run.
        connections = self.connections = ConnectionGate(gate)
        backends = self.backends = Backends(source, connections, RelayGate(gate))
        gate.card_facts = CardFacts(store, source, Inspector(source, backends)).gather
        wakes = Wakes(store, source, tasks, adapters, inbox, outbox)
        processes = self.processes = Processes(backends, wakes)
        models = self.models = Models()
        logins = Logins(source.home, LoginNotices(store, source, self.owners).tell)
        mcp_servers = Servers(lambda: source.current, source.home.path / "mcp", logins)
        pdfs = Pdfs(backends)
        toolsets = (
            ContextTools(store, source.home, backends),
            PastTools(store),
            FileTools(backends, pdfs, lambda chat: adapters.limits(chat).file_bytes),
            McpTools(store, source, mcp_servers),
            ShellTools(backends, processes),
            CronTools(CronTool(store, source, changed.set, runs_jobs=daemon)),
            WebTools(store, source, backends, models, connections, pdfs),
        )
        delegation = DelegationTools(BuiltinAgent(store, source, gate, backends, models, toolsets))
        builtin = BuiltinAgent(store, source, gate, backends, models, (*toolsets, delegation))
        agent = self.agent = ConfiguredAgent(source, models, builtin)

        # Conversations and their turns.
        interruptions = Interruptions(source, broker, outbox)
        conversations = self.conversations = Conversations(
            store, tasks, inbox, sender, interruptions, processes, cards.news
        )
        self.recovery = Recovery(store, inbox, conversations, interruptions, wakes)
        confirmations = Confirmations(store, source, broker, conversations)
        attachments = Attachments(source, adapters, gate, backends, models, pdfs)
        live_reply = partial(LiveReply, store, source, tasks, adapters, conversations)
        reading = Reading(attachments, Surroundings(store, adapters))
        steering = partial(ChatSteering, store, source, conversations)
        turns = Turns(store, agent, reading, confirmations, live_reply, steering, wakes)

        # Slash commands, in the order of /help, and buttons.
        parts = Parts(store, source, tasks, adapters, models, backends)
        diagnostics = self.diagnostics = Diagnostics(
            store, source, tasks, adapters, gate, backends, parts
        )
        self.job_notices = notices.Notices(source, adapters, outbox)
        self.restart = Restart(store, source, outbox, lifetime)
        self.rollbacks = Rollbacks(store, gate, backends)
        changes = ChangeCommands(
            store, source, inbox, backends, conversations, confirmations, self.rollbacks
        )
        resets = Resets(store, gate, processes, agent)
        commands = (
            *StatusCommand(
                store, source, adapters, gate, agent, conversations, diagnostics
            ).commands(),
            *InformationCommands(store, source).commands(),
            *StopCommand(conversations, processes, store, outbox).commands(),
            QUEUE,
            *ForgettingCommands(store, source, resets, confirmations, lifetime).commands(),
            *SessionCommands(store, source, confirmations, resets).commands(),
            *ShareCommand(store, conversations, resets).commands(),
            *changes.commands(),
            *RetryCommand(store, turns).commands(),
            *ModelCommand(store, source, models, agent).commands(),
            *ApprovalCommands(store, source, gate, answers).commands(),
            *ContextCommands(store, source, turns, confirmations).commands(),
            *McpCommand(mcp_servers, confirmations).commands(),
            *(self.restart.commands() if daemon else ()),
            *CronCommand(store, source, self.job_notices, changed.set, runs_jobs=daemon).commands(),
        )
        buttons: dict[str, OnPress] = {
            card_text.BUTTON: answers.press,
            strangers.BUTTON: self.strangers.press,
            recording.BUTTON: changes.press,
            notices.BUTTON: self.job_notices.press,
        }

        # From a platform to the router.
        table = CommandTable(confirmations, commands)
        self._advisories = AdvisoryNotices(source, outbox)
        router = Router(
            conversations,
            Invocations(store, source, adapters, outbox, interruptions),
            Buttons(store, sender, buttons),
            table,
            Waiting(store, source, answers, conversations),
            turns,
            self._advisories,
            Floor(store, outbox, conversations, interruptions),
        )
        joining = Joining(store, inbox, adapters, table.names)
        intake = Intake(store, source, joining, self.strangers, table.names)
        self.platforms = Platforms(store, source, tasks, adapters, intake, conversations, announce)

        # What runs after each change, and what runs all the time. Health shows these names.
        self.edit_announcer = EditAnnouncer(source, announce)
        self.checkpoint_upkeep = CheckpointUpkeep(store, backends, scans_ahead=daemon)
        retention = Retention(store, source)
        steps: dict[str, Step] = {
            "revoked people": Revocations(store, source, tasks, outbox, conversations).follow,
            "the terminal": self.edit_announcer.follow,
            "the allowlist": partial(saved.keep_tidy, store, source),
            "open connections": backends.recheck_connections,
            "unsent replies": sender.resume,
            "MCP servers": mcp_servers.follow_config,
            "retention": retention.follow,
        }
        self._loops: dict[str, Callable[[], Awaitable[object]]] = {
            "The router": partial(consume, inbox.arrivals, router.dispatch),
            "The joining of split messages": joining.keep_releasing,
            "The sender": sender.serve,
            "The approvals' clock": broker.keep_time,
            "The upkeep of checkpoints": self.checkpoint_upkeep.keep_up,
            "The index of past conversations": partial(index.keep_up, store),
            "Retention": retention.keep_pruning,
        }
        self.services = Services(self) if daemon else None
        if self.services:
            steps |= self.services.steps
            self._loops |= self.services.loops
        self.reconciler = Reconciler(source, tasks, changed, steps)
        self._loops["The watch for changes"] = self.reconciler.watch

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Attach any in-process adapter first. Raises `GatehouseError` if it cannot start."""
        async with AsyncExitStack() as stack:
            await self._start(stack)
            yield
            await self._stop()

    async def _start(self, stack: AsyncExitStack) -> None:
        """The stack unwinds from the bottom up: tasks end first, and the store closes last."""
        parts = self.store, self.models, self.platforms, self.backends, self.processes, self.agent
        for part in (self.gate.results, *parts):
            stack.push_async_callback(part.close)
        for_services = await stack.enter_async_context(AsyncExitStack())
        stack.push_async_callback(self.tasks.close)

        self.source.require(policy.check)
        self.source.require(allowlists.prepare_ahead)
        await self.backends.start()
        self.checkpoint_upkeep.recover()
        self._advisories.log_all()
        if self.services:
            await self.services.start(for_services)
        warnings = await self.diagnostics.warnings()
        for line in dict.fromkeys([*warnings, *self.diagnostics.problems()]):
            if line not in self.source.current.warnings:  # Those are logged as they are read.
                log.warning(line)
        await self.store.write(self.connections.withdraw_orphans, self._serves)
        await self.gate.results.settle()
        await self.recovery.recover()
        self.reconciler.start()
        for name, loop in self._loops.items():
            self.tasks.spawn(self.tasks.keep_running(name, loop))
        self.platforms.start_receiving()
        self.tasks.spawn(self.models.preload(self.source.current))
        if self.services:
            notify.send("READY=1")
        platforms = list(self.platforms.runners)
        log.info("started", platforms=platforms, runs_in=self.backends.description)

    def _serves(self, caller: Caller) -> bool:
        """The daemon and any number of terminal chats share one store."""
        if self.services and caller.surface in (Surface.CRON, Surface.UNATTENDED):
            return True
        return self.adapters.adapter_for(caller.conversation.chat) is not None

    async def _stop(self) -> None:
        """Open cards stay open, and whatever is cut off carries on at the next start."""
        self.lifetime.stop()
        await self.platforms.stop_receiving()
        drains = [self.conversations.drain]
        if self.services:
            drains += [self.services.runner.drain, self.services.api_turns.drain]
        try:
            async with asyncio.timeout(self.source.current.gateway.drain_seconds):
                await asyncio.gather(*(drain() for drain in drains))
                await self.sender.flushed()
        except TimeoutError:
            log.warning("stopping with work in hand, which the next start takes up")
        await self.tasks.close()
        try:
            await self.store.write(self.recovery.note_clean_stop)
        except StoreError as error:
            log.warning("the turns in hand will count this stop as a crash", error=str(error))
        log.info("stopped")


class Services:
    """The wiring of what only the daemon has: platforms, jobs, listeners and the console."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        store, source, tasks = gateway.store, gateway.source, gateway.tasks
        adapters, outbox, owners = gateway.adapters, gateway.outbox, gateway.owners
        broker, agent, processes = gateway.broker, gateway.agent, gateway.processes
        lifetime, diagnostics = gateway.lifetime, gateway.diagnostics

        # Jobs and webhooks, which share one runner.
        runs_changed = Wakeup()
        self.scheduler = Scheduler(
            store, source, adapters, outbox, gateway.job_notices, runs_changed
        )
        kinds: dict[str, Kind] = {
            jobs.KIND: self.scheduler,
            webhooks.KIND: webhooks.WebhookRuns(source, outbox),
            graph.KIND: webhooks.WebhookRuns(source, outbox, graph.KIND, graph.enabled),
        }
        attempts = Attempts(store, source, outbox, gateway.backends, agent)
        self.runner = Runner(store, tasks, broker, processes, attempts, kinds, runs_changed)
        self._webhook_server = SideServer(
            source,
            webhooks.PLATFORM,
            Receiver(store, source, outbox, runs_changed).routes,
            lambda config: store.peek(webhooks.binding, config),
            owners.post,
        )
        self._graph_server = SideServer(
            source,
            graph.PLATFORM,
            GraphReceiver(store, source, owners, runs_changed).routes,
            lambda config: store.peek(graph.binding, config),
            owners.post,
        )

        # The OpenAI-compatible API.
        self.api_turns = api_turns.ApiTurns(
            store, source, tasks, lifetime, broker, processes, agent
        )
        api = openai_api.Api(source, self.api_turns, lifetime.started_at)
        self._api_server = SideServer(
            source, api_turns.PLATFORM, api.routes, openai_api.binding, owners.post
        )

        # The gateway's own port: the approval API, health and the console.
        self._client_requests = ClientRequests(
            store, source, tasks, broker, gateway.gate, gateway.models
        )
        self.stalls = Stalls()
        alerts = Alerts(store, source, outbox, gateway.sender, gateway.backends, diagnostics.parts)
        self._snapshots = Snapshots(
            store,
            source,
            lifetime,
            adapters,
            agent,
            diagnostics,
            self.stalls,
            gateway.connections.carried,
        )
        self._health = HealthRoutes(source, lifetime, self._snapshots, gateway.restart)
        self._console_chat = ChatPlatform(store, gateway.platforms)
        self.console = RequestFilter(source, self._console_site)
        gateway.http.app.add_routes(ApprovalRoutes(store, self._client_requests).table())
        gateway.http.app.add_routes(self._health.table())
        self.console.add_to(gateway.http.app)

        self._edits = EditRecorder(store, source, owners)
        platform_updates = PlatformUpdates(
            source, gateway.platforms, gateway.recovery, gateway.sender, owners, diagnostics
        )
        self.steps: dict[str, Step] = {
            "the record of edits": self._edits.follow,
            "whom to alert": alerts.follow_owners,
            "tokens": self._client_requests.follow_tokens,
            "jobs": self.scheduler.follow,
            "platforms": platform_updates.follow,
            "cards": gateway.cards.follow,
            "newly paired people": gateway.strangers.welcome_the_paired,
            "the API server": self._api_server.follow,
            "the webhook server": self._webhook_server.follow,
            "the Microsoft Graph server": self._graph_server.follow,
        }
        self.loops: dict[str, Callable[[], Awaitable[object]]] = {
            "The runner of jobs and webhooks": self.runner.serve,
            "The scheduler": self.scheduler.keep_time,
            "News of the sandbox": SandboxNews(
                store, source, outbox, gateway.backends
            ).keep_telling,
            "The index of the audit log": partial(audit_index.keep_up, store),
            "The alerts": alerts.keep_telling,
            "The watch on the event loop": self.stalls.keep_measuring,
            "The watch on the database": DatabaseWatch(store).keep_looking,
            "The watch on the sandbox": partial(keep_trying, gateway.backends.look),
            "The watch on checkpoints": partial(keep_trying, gateway.checkpoint_upkeep.look),
            "The watch on the model": partial(keep_trying, ModelWatch(source, gateway.models).look),
            "The closing of lost runs": partial(keep_trying, gateway.gate.results.settle),
            "systemd's watchdog": notify.feed_watchdog,
        }

    async def start(self, stack: AsyncExitStack) -> None:
        gateway = self._gateway
        await gateway.platforms.follow_config()
        self._console_chat.attach_if_used()
        await self.api_turns.recover()
        await (
            self._client_requests.follow_tokens()
        )  # Before the server, so each wait finds its task.
        await self.scheduler.follow()  # Rights may have ended while the gateway was down.
        await stack.enter_async_context(recorded(gateway.store, gateway.lifetime.started_at))
        await gateway.store.write(gateway.restart.confirm)
        for server in (self._api_server, self._webhook_server):
            stack.push_async_callback(server.close)
            await server.apply()
        stack.push_async_callback(self._graph_server.close)
        try:
            await self._graph_server.follow()
        except ConfigError as error:  # A home from Hermes may hold such settings, long unused.
            log.error("Microsoft Graph's notifications are not taken", error=str(error))
        await stack.enter_async_context(self._health.key_in_home())
        await stack.enter_async_context(gateway.http.serving())
        gateway.edit_announcer.show(await self._edits.start())

    def _console_site(self) -> "Site":
        """Called for the first request, so that no start pays for these imports."""
        from gateway.services.console.chain import Chain
        from gateway.services.console.doctor_cache import DoctorCache
        from gateway.services.console.forecast import Forecaster
        from gateway.services.console.pages.approvals import ApprovalsPage
        from gateway.services.console.pages.changes import ChangesPage
        from gateway.services.console.pages.chat import ChatPage
        from gateway.services.console.pages.health import HealthPage
        from gateway.services.console.pages.history import HistoryPage
        from gateway.services.console.pages.overview import OverviewPage
        from gateway.services.console.pages.people import PeoplePage
        from gateway.services.console.pages.policy import PolicyPage
        from gateway.services.console.site import Site

        gateway, chat = self._gateway, self._console_chat
        store, source, tasks = gateway.store, gateway.source, gateway.tasks
        chain = Chain(store, tasks, gateway.lifetime)
        forecaster = Forecaster(gateway.gate, gateway.backends, gateway.cards)
        pages = (
            ApprovalsPage(store, gateway.cards, gateway.answers),
            ChatPage(store, chat, gateway.agent),
            ChangesPage(gateway.backends, gateway.rollbacks),
            PeoplePage(store, source, gateway.strangers, gateway.changed.set),
            PolicyPage(store, source, gateway.backends, forecaster, gateway.gate.yolo),
            HistoryPage(store, chain, gateway.backends.checkpoints),
            OverviewPage(store),
            HealthPage(store, self._snapshots, DoctorCache(source.home, tasks)),
        )
        return Site(store, source, gateway.cards, chat, chain, gateway.lifetime.started_at, pages)
