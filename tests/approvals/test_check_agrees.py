"""`gatehouse check` says what the real gate does. Grants are obtained, and never spent."""

import asyncio
import json
from contextlib import suppress

import pytest
import yaml
from click.testing import CliRunner
from msgspec import structs

from approvals.actions import Action, Kind
from approvals.classifier.quorum import quorum_for
from approvals.classifier.relays import calls
from approvals.explanation import OWNER
from approvals.gate import Gate
from approvals.requests import sql
from approvals.requests.broker import Broker, NobodyToAsk
from approvals.requests.refusals import Refused
from approvals.scanners.tirith import Tirith
from core.config.source import ConfigSource
from gatehouse.cli import cli
from sandbox.backends import Backends
from sandbox.owner_site import owner_site

COMMANDS = ["ls", "rm -r build", "git reset --hard", "ps aux", "touch /opt/a", "rm -rf /"]
COMMANDS += ["gh pr view 7"]
SETTINGS = [
    "approvals: {mode: smart}",
    "approvals: {mode: manual, deny: ['git *'], ask: [ls]}",
    "approvals: {mode: 'off', ask: ['rm *'], quorum: 2}",
    "approvals: {yolo: true}",
    "approvals: {yolo: true, quorum: 2}",
    "approvals: {yolo: true, quorum: {recursive delete: 3}}",
    "command_allowlist: [touch, {literal: rm -r build, place: sandbox, rules: [recursive delete]}]",
    "{terminal: {sandbox: 'off'}, command_allowlist: [{literal: rm -r build, place: sandbox}]}",
    "terminal: {writable: [/opt]}",
    "terminal: {network: false, relays: [gh]}",
    "terminal: {backend: docker}",
    "terminal: {backend: docker, docker_volumes: ['/srv:/srv']}",
    "terminal: {backend: ssh, ssh_host: box.invalid, ssh_user: op}",
]


class NobodyHome:
    def opened(self, db, request):
        raise NobodyToAsk

    def changed(self, db, request):
        """There is no card."""


async def what_the_gate_does(gate, backends, command):
    """In the words of `check`, with the place."""
    site, judged = owner_site(backends), []
    action = Action(Kind.COMMAND, "terminal", command, site.directory)

    async def judge(*question):
        judged.append(question)
        return "APPROVE"

    try:
        caller = structs.replace(OWNER, turn=command)
        grant = await gate.grant_for(command, caller, action, lambda: site, judge=judge)
        return "a model may allow" if judged else "unasked", grant.action.place
    except Refused:
        request = gate.store.peek(sql.for_call, command)
    if request is None:
        return "block", None
    asked = request.question.action
    if (quorum := quorum_for(asked, gate.source.current)) > 1:
        return f"{quorum} different people", asked.place
    return "only a person can allow" if judged else "a person", asked.place


def what_check_says(command):
    answer = json.loads(CliRunner().invoke(cli, ["check", "--json", command]).stdout)
    if answer["verdict"] == "block":
        assert answer["asks"] and answer["scope"] is None
        return "block", None
    shown = CliRunner().invoke(cli, ["check", command]).stdout
    notes = shown.partition("Place:")[2]
    telling = ["a model may allow", "only a person can allow", "unasked"]
    said = [
        each for each in (*telling, "2 different people", "3 different people") if each in notes
    ]
    asks = answer["asks"]
    assert not said or asks is (said != ["unasked"])
    return " and ".join(said) or ("a person" if asks else "unasked"), answer["place"]


@pytest.mark.parametrize("settings", SETTINGS)
async def test_check_and_the_gate_agree_on_who_decides_and_where_it_runs(
    home, store, tmp_path, monkeypatch, settings
):
    config = yaml.safe_load(settings) | {"security": {"tirith_enabled": False}}
    if config.setdefault("terminal", {}).get("backend") is None:
        config["terminal"]["cwd"] = str(tmp_path / "work")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    home.config.write_text(yaml.safe_dump(config))
    source = ConfigSource(home)
    gate = Gate(store, source, Broker(store, source, NobodyHome()), Tirith(home))
    backends = Backends(source)  # Never started, so no backend is contacted.
    await backends.find_sandbox()
    for command in COMMANDS:
        expected = await what_the_gate_does(gate, backends, command)
        assert await asyncio.to_thread(what_check_says, command) == expected, command


@pytest.mark.parametrize(
    ("approvals", "scans", "warns"),
    [
        ({"yolo": True, "quorum": {"tirith:confusable_domain": 2}}, True, True),
        ({"yolo": True, "quorum": {"tirith:confusable_domain": 2}}, False, False),
        ({"mode": "off", "quorum": {"tirith:confusable_domain": 2}}, True, False),
        ({"quorum": {"tirith:confusable_domain": 2, "recursive delete": 2}}, True, False),
        ({"yolo": True}, True, False),
    ],
)
def test_check_says_when_the_scanner_could_raise_the_quorum(home, approvals, scans, warns):
    config = {"approvals": approvals, "security": {"tirith_enabled": scans}}
    home.config.write_text(yaml.safe_dump(config))
    shown = CliRunner().invoke(cli, ["check", "rm -r build"]).stdout
    assert "Verdict:    ask" in shown
    assert ("if tirith flags it, up to 2 people are asked" in shown) is warns


async def test_check_foretells_what_the_gate_does_with_a_relayed_call(
    home, store, tmp_path, monkeypatch
):
    terminal = {"cwd": str(tmp_path / "work"), "relays": ["gh", "kubectl"]}
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    home.config.write_text(
        json.dumps({"terminal": terminal, "security": {"tirith_enabled": False}})
    )
    source = ConfigSource(home)
    gate = Gate(store, source, Broker(store, source, NobodyHome()), Tirith(home))
    backends = Backends(source)
    await backends.find_sandbox()
    if not (site := owner_site(backends)).relays:
        pytest.skip("relays need bubblewrap")
    for command, asks, session in (
        ("gh pr view 7", False, False),
        ("gh pr comment 7 -b hello", True, True),
        ("kubectl delete namespace shop", True, False),
    ):
        action = calls.action_of(command.split(), site.directory)
        with suppress(Refused):
            caller = structs.replace(OWNER, turn=command)
            await gate.grant_for(command, caller, action, lambda: site)
        card = store.peek(sql.for_call, command)
        line = ["check", "--json", f"{command} | head -3"]
        answer = json.loads((await asyncio.to_thread(CliRunner().invoke, cli, line)).stdout)
        assert answer["asks"] is bool(card) is asks
        assert bool(answer["scope"]) is bool(card and card.question.session) is session
        assert not session or card.question.session.startswith(answer["scope"])
