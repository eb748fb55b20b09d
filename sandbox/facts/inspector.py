"""Makes an action's looks within a fixed time, and words what could not be seen."""

import asyncio
import json
import os
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import structlog
from msgspec import structs

from approvals.actions import Action, Caller, Place, Surface
from approvals.card_facts import Fact
from approvals.classifier.relays.calls import is_relayed
from core.config.source import ConfigSource
from core.errors import GatehouseError
from core.people import Role
from sandbox.backends import Backends
from sandbox.base.backend import Process, Workspace
from sandbox.base.folders import INSTALLATION
from sandbox.checkpoints import scopes
from sandbox.commands import environment
from sandbox.commands.helpers import PYTHON
from sandbox.facts import clusters, undoing
from sandbox.facts.looks import Look, looks_for
from sandbox.local.backend import LocalBackend

log = structlog.get_logger()
MAX_AT_ONCE = 8  # Each is a process. A card beyond these goes out without waiting for one.
_COUNTING_SHARE = 0.75  # Of the time. The rest is for handing back what has been counted.
_CHECKPOINT_SECONDS = 1
_TOO_SLOW = "looking took too long"
# -I keeps the workspace and the environment from choosing what is imported.
_START = "import sys; sys.path.append(sys.argv[1]); import sandbox.facts.inside.main as m; m.main()"
_ARGV = (PYTHON, "-I", "-S", "-B", "-X", "utf8", "-c", _START, INSTALLATION)


@dataclass
class _Inspection:
    """Filled in as answers come, so that running out of time loses none."""

    action: Action
    workspace: Workspace
    role: Role
    stop_counting_at: float
    looks: list[Look] = field(default_factory=lambda: [Look("Facts", "", note=_TOO_SLOW)])
    answers: dict[int, dict[str, Any]] = field(default_factory=dict)  # By the look's index.
    why_unanswered: str = _TOO_SLOW

    def facts(self) -> list[Fact]:
        return [self._fact(look, self.answers.get(at)) for at, look in enumerate(self.looks)]

    def files(self) -> Counter[str]:
        files: Counter[str] = Counter()
        for at, look in enumerate(self.looks):
            if look.label in ("Deletes", "Overwrites", "Discards"):
                answer = self.answers.get(at, {"missing": True})
                files.update(answer.get("files") or {})
                files["uncounted"] += bool(answer.get("missing") or look.note)
        return files

    def _fact(self, look: Look, answer: dict[str, Any] | None) -> Fact:
        if answer is None:
            return Fact(look.label, self.why_unanswered if look.kind else look.note, missing=True)
        if answer.get("missing"):
            return Fact(look.label, answer["text"], missing=True)
        text = answer["text"] and ", ".join(filter(None, (answer["text"], look.note)))
        return Fact(look.label, text, answer["body"])


class Inspector:
    def __init__(self, source: ConfigSource, backends: Backends) -> None:
        self._source, self._backends = source, backends
        self._tasks: set[asyncio.Task[None]] = set()
        self._processes = asyncio.Semaphore(MAX_AT_ONCE)

    async def facts(self, action: Action, caller: Caller) -> list[Fact]:
        """Not yet masked. A client has no sandbox, so its action is seen as an owner's would be."""
        if not (seconds := self._source.current.approvals.facts_seconds):
            return []
        by_client, began = caller.surface is Surface.CLIENT, time.time()
        role = Role.OWNER if by_client else caller.role
        workspace = self._backends.workspace(caller.conversation, role)
        inspection = _Inspection(action, workspace, role, began + seconds * _COUNTING_SHARE)
        # In a task of its own, so that not even clearing up after it can hold up the card.
        task = asyncio.create_task(self._inspect(inspection))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        try:
            if (await asyncio.wait([task], timeout=seconds))[0]:
                task.result()
        finally:
            task.cancel()
        facts, files = inspection.facts(), inspection.files()
        if any(files[fate] for fate in undoing.FATES):
            last = max(at for at, answer in inspection.answers.items() if answer.get("files"))
            facts.insert(last + 1, await self._undo(files, workspace, by_client, began + seconds))
        facts = [fact for fact in facts if fact.text]
        if by_client and not all(fact.missing for fact in facts):
            facts.append(Fact("Seen on", "the gateway's machine, which may not be the program's"))
        return facts

    async def _inspect(self, inspection: _Inspection) -> None:
        site, backend = self._backends.site(inspection.workspace), self._backends.local
        looks = inspection.looks = await asyncio.to_thread(looks_for, inspection.action, site)
        if not backend:
            inspection.why_unanswered = f"that is in {site.backend}, out of the gateway's sight"
            return
        await _name_clusters(inspection, self._kubeconfig(inspection, site.user_home))
        wanted = [
            (at, look.kind, look.arguments)
            for at, look in enumerate(looks)
            if look.kind and at not in inspection.answers
        ]
        wanted.sort(key=lambda each: each[1] == "deleted")  # Counting can take all the time left.
        if not wanted or self._processes.locked():
            inspection.why_unanswered = "too many cards were being prepared"
            return
        try:
            async with self._processes:
                orders = json.dumps({"looks": wanted, **await self._sight(backend, inspection)})
                process = await backend.inspect(inspection.workspace, _ARGV, orders.encode())
                await _read_answers(process, inspection)
            inspection.why_unanswered = "the look failed"
        except (GatehouseError, OSError) as error:
            log.warning("a card's facts could not be gathered", error=str(error))
            inspection.why_unanswered = "the sandbox could not be started for a look"

    def _kubeconfig(self, inspection: _Inspection, user_home: str) -> str:
        """The one that this action would get. Only a relay is given all of `.env`."""
        config = self._source.current
        env = {**os.environ, **config.env}
        if not is_relayed(inspection.action):
            passed = environment.passed_through(config, inspection.workspace, terminal=True)
            env = environment.inherited(config) | passed
        return env.get("KUBECONFIG") or f"{user_home}/.kube/config"

    async def _sight(self, backend: LocalBackend, inspection: _Inspection) -> dict[str, Any]:
        """What `Sight` is built from."""
        action, workspace = inspection.action, inspection.workspace
        scope = await self._backends.checkpoints.scope(workspace.root)
        # A relayed call counts as the host's, but has the sandbox's files.
        place = Place.SANDBOX if is_relayed(action) else action.place
        return {
            "deadline": inspection.stop_counting_at,
            "directory": action.directory or str(workspace.root),
            "confined": backend.sandboxed,
            "visible": await asyncio.to_thread(backend.visible, workspace, place),
            "withheld": (await self._backends.path_guard(workspace)).unreadable,
            "kept": dict.fromkeys(scope.hidden, False) | dict.fromkeys(scope.roots, True),
            "max_file_bytes": scopes.limits_for(self._source.current).max_file_bytes,
        }

    async def _undo(
        self, files: Counter[str], workspace: Workspace, by_client: bool, deadline: float
    ) -> Fact:
        checkpoints, root = self._backends.checkpoints, str(workspace.root)
        if by_client:
            obstacle = "no checkpoint is taken for another program"
        elif not checkpoints.enabled:
            obstacle = "checkpoints are off"
        else:
            patience = min(_CHECKPOINT_SECONDS, deadline - time.time())
            await checkpoints.wait_until_ready(root, patience)
            obstacle = "checkpoints are not working" * bool(checkpoints.fault)
        room = scopes.limits_for(self._source.current).max_bytes
        return undoing.undo(files, obstacle, checkpoints.is_ready(root), room)


async def _name_clusters(inspection: _Inspection, kubeconfig: str) -> None:
    # What is bound for the host is put to an owner or an approver, whoever asks.
    may_know = inspection.role is Role.OWNER or inspection.action.place is Place.HOST
    for at, look in enumerate(inspection.looks):
        if look.kind == "cluster":
            fact = Fact(look.label, "the sandbox hides the kubeconfig", missing=True)
            if may_know:
                fact = await asyncio.to_thread(clusters.cluster, kubeconfig, *look.arguments)
            inspection.answers[at] = structs.asdict(fact)


async def _read_answers(process: Process, inspection: _Inspection) -> None:
    rest = b""
    try:
        while piece := await process.read():
            *lines, rest = (rest + piece).split(b"\n")
            for line in lines:
                if line.startswith(b'{"index"'):
                    answer = json.loads(line)
                    inspection.answers[answer["index"]] = answer
                else:
                    log.warning("a look failed", output=line[:300].decode(errors="replace"))
    finally:
        await process.kill()
