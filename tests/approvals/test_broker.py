"""Races between taps, expiry, cancellation, claims and restarts, in every order."""

import ast
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from approvals.actions import Action, Caller, Kind, Surface
from approvals.requests import sql
from approvals.requests.broker import Broker
from approvals.requests.request import CLAIM_GRACE_SECONDS, Choice, Question, State, Vote
from core import audit
from core.config.source import ConfigSource
from core.database import connect
from core.home import Home
from core.people import Chat, Conversation, Person, Role
from tests.support import ROOT

WINDOW = 300
PEOPLE = st.sampled_from(["ana", "bo", "cy"])


class Surroundings:
    """The broker's store and desk, reduced to what each card last said."""

    def __init__(self):
        self.cards = {}

    def watch(self, callback):
        return

    def after_commit(self, callback):
        return

    def opened(self, db, request):
        self.cards[request.id] = request.state

    changed = opened

    def remind(self, db, request, now):
        assert now < request.deadline

    def reached_someone(self, db, request):
        return True


class Races(RuleBasedStateMachine):
    #: Each is the request as it was first seen, so every move is made from a stale copy.
    requests = Bundle("requests")

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.home, self.now, self.db = Home(Path(self.folder.name)), 1000.0, None
        self.around, self.approvers = Surroundings(), {"ana", "bo", "cy"}
        self.quorum, self.yeses, self.dead, self.agreed, self.runs = {}, {}, set(), {}, Counter()
        self.restart()

    def teardown(self):
        self.db.close()
        self.folder.cleanup()

    @rule()
    def restart(self):
        if self.db:
            self.db.close()
        self.db = connect(self.home)
        self.db.execute("PRAGMA synchronous = OFF")
        self.broker = Broker(self.around, ConfigSource(self.home), self.around)

    @rule(target=requests, call=st.integers(0, 3), quorum=st.integers(1, 2))
    def ask(self, call, quorum):
        conversation = Conversation(Chat("telegram", str(call % 2)), "1")
        caller = Caller(Person("telegram", "1"), Role.OWNER, conversation, Surface.CHAT, "turn")
        question = Question(caller, Action(Kind.COMMAND, "terminal", f"command {call}"))
        request = self.broker.open(self.db, str(call), question, self.now)
        self.quorum.setdefault(request.id, quorum)
        self.yeses.setdefault(request.id, set())
        return request

    @rule(request=requests, name=PEOPLE, yes=st.sampled_from([True, True, True, False]))
    def tap(self, request, name, yes):
        if name not in self.approvers:
            return
        vote, quorum = Vote(name, name, name, Choice.ONCE if yes else Choice.DENY), self.quorum
        self.broker.vote(
            self.db, request, vote, self.now, quorum=quorum[request.id], approvers=self.approvers
        )
        if self.now >= request.deadline or request.id in self.dead or request.id in self.agreed:
            return
        if not yes:
            self.dead.add(request.id)
            return
        self.yeses[request.id].add(name)
        if len(self.yeses[request.id] & self.approvers) >= quorum[request.id]:
            self.agreed[request.id] = self.now

    @rule(name=PEOPLE)
    def revoke_an_approver(self, name):
        self.approvers.discard(name)

    @rule(request=requests)
    def stop(self, request):
        key = request.question.caller.conversation.key
        self.broker.cancel_in(self.db, key, "stopped", self.now)
        for each in self.quorum:
            if sql.get(self.db, each).question.caller.conversation.key == key:
                self.dead.add(each)

    @rule(seconds=st.sampled_from([1, 59, WINDOW - 1, WINDOW]), timer_runs=st.booleans())
    def wait(self, seconds, timer_runs):
        self.now += seconds
        if timer_runs:
            self.broker.tick(self.db, self.now)

    @rule(request=requests)
    def claim(self, request):
        at = self.agreed.get(request.id)
        in_time = at is not None and self.now < max(request.deadline, at + CLAIM_GRACE_SECONDS)
        expected = in_time and request.id not in self.dead and not self.runs[request.id]
        ran = self.broker.claim(self.db, request, self.now).state is State.CLAIMED
        assert ran == expected
        self.runs[request.id] += ran

    @invariant()
    def cards_and_the_log_tell_the_truth(self):
        for request_id, shown in self.around.cards.items():
            stored = sql.get(self.db, request_id).state
            assert shown is (State.APPROVED if stored is State.CLAIMED else stored)
        assert len(audit.search(self.db, outcome="claimed")) == self.runs.total()


TestRaces = Races.TestCase
TestRaces.settings = settings(max_examples=120, stateful_step_count=25)


def test_only_the_gate_builds_a_grant():
    builders = {
        str(path.relative_to(ROOT))
        for package in ROOT.glob("*/__init__.py")
        if package.parent.name not in ("tests", "bench")
        for path in package.parent.rglob("*.py")
        if "Grant" in (source := path.read_text())
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Grant"
    }
    assert builders == {"approvals/gate.py"}
