"""The examples in CONTRIBUTING.md work, and the architecture's tour names code that exists."""

import re

from agent.tools.toolset import Toolset
from approvals.actions import Site
from approvals.classifier.classify import classify
from approvals.classifier.rules import Rule
from gateway import app
from gateway.runtime.lifetime import Lifetime
from tests.harness import make_world
from tests.support import ROOT

GUIDE = (ROOT / "CONTRIBUTING.md").read_text()
TOUR = (ROOT / "docs/architecture.md").read_text()


def example(path):
    (code,) = re.findall(rf"```python\n(# {path}.*?)```", GUIDE, re.DOTALL)
    return code


def defined(path, name):
    exec(example(path), names := {"__name__": "example"})
    return names[name]


def test_the_rule_catches_and_spares_its_examples():
    rule = eval(example("approvals/classifier/rules/services.py"), {"Rule": Rule})
    site = Site("/home/ana/work", "/home/ana", writable=("/home/ana/work",))
    caught = [each for each in rule.catches + rule.spares if classify(each, site, [rule]).findings]
    assert caught == list(rule.catches)


async def test_the_command_and_the_tool_work_once_they_are_listed(home, monkeypatch):
    uptime = defined("gateway/chat/slash/uptime.py", "UptimeCommand")(Lifetime()).commands()
    clock = Toolset(defined("agent/tools/clock.py", "ClockTool")())
    table, agent = app.CommandTable, app.BuiltinAgent
    monkeypatch.setattr(app, "CommandTable", lambda asks, listed: table(asks, (*listed, *uptime)))
    monkeypatch.setattr(app, "BuiltinAgent", lambda *parts: agent(*parts[:-1], (*parts[-1], clock)))
    async with make_world(home, "telegram") as world:
        await world.start()
        for said, answer in (
            ("/help", "/uptime: how long"),
            ("/uptime", "Up for"),
            ('tool: clock {"zone": "Asia/Tokyo"}', "JST"),
            ('tool: clock {"zone": "Nowhere"}', "That is not a time zone"),
        ):
            await world.chat.say(world.user, said)
            await world.chat.sees(world.user, answer)


def test_every_path_that_is_named_exists():
    prose = re.sub(r"```.*?```", "", GUIDE + TOUR, flags=re.DOTALL)
    paths = re.findall(r"`(\w+/[\w/.]*)`", prose)
    assert len(paths) > 30
    bases = [ROOT / name for name in ("", "gateway", "approvals", "sandbox")]
    assert [path for path in paths if not any((base / path).exists() for base in bases)] == []


def test_every_name_in_the_tour_is_in_the_file_that_it_gives():
    named = re.findall(r"`([\w.]+)`\s+in\s+`([\w/]+\.py)`", TOUR)
    assert len(named) > 10
    for name, path in named:
        for word in name.split("."):
            assert re.search(rf"(class|def) {word}\b", (ROOT / path).read_text()), (name, path)


def test_the_map_leaves_no_part_of_a_layered_package_out():
    for package in ("gateway", "approvals", "sandbox"):
        table = TOUR.partition(f"| In `{package}/` |")[2].partition("\n\n")[0]
        parts = [path.name for path in (ROOT / package).glob("[a-z]*.py")]
        parts += [f"{path.parent.name}/" for path in (ROOT / package).glob("*/__init__.py")]
        assert [part for part in parts if f"`{part}`" not in table] == []
