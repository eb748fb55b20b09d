"""Measures how often an owner is asked in a new home, on JSONL files of {"command"}.

    python -P bench/asks.py [--list] FILE...

A line may also have a "task", which is one conversation; a "label", of which `deserved` must ask;
and an "expect", which is its verdict. Commands are only judged, by the gate's own `decide` and
grants, as if they ran in /workspace/project for a person whose home is /home/user. What the gate
learns from the disk is taken from a task's earlier commands: see `Past`.
"""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from approvals.actions import Action, Effect, Kind, Site
from approvals.classifier.policy import Assessment, assess
from approvals.classifier.relays import calls
from approvals.classifier.shell.syntax import Malformed
from approvals.classifier.shell.walk import Walk
from approvals.classifier.zones import zones_for
from approvals.explanation import OWNER, explain, foresee
from approvals.standing import grants
from core.config.relays import NEW_HOME
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db, connect
from core.home import Home
from sandbox.base.folders import within
from sandbox.checkpoints.scratch import is_scratch, not_scratch
from sandbox.owner_site import site_from_shell

PROJECT, USER_HOME = "/workspace/project", "/home/user"
HOST_CAUSES = {
    "signs in": "Signs in to another machine or service",
    "which the sandbox hides": "Files that the sandbox hides",
    "outside the workspace": "Changes outside the project",
    "changes or inspects": "System packages and settings",
}


class Row(NamedTuple):
    line: dict[str, Any]
    verdict: str
    cause: str  # Empty if it does not ask.
    asks_after_session: bool
    asks_alone: bool  # As `check` says, which knows nothing of the task.


class Past:
    """What a task's commands so far show of its branch, and of the files that it made."""

    def __init__(self) -> None:
        self.text, self.branch = "", ""
        self.made: list[str] = []

    def is_scratch(self, paths: Sequence[str], site: Site) -> bool:
        left = not_scratch(paths, site)
        return left is not None and all(within(path, self.made) for path in left)

    def relayed(self, seen: Assessment, site: Site, config: Config) -> Assessment:
        """The gate sees a bare `git push` with its remote and branch."""
        words = seen.action.arguments["relay"]
        if words[:2] != ["git", "push"]:
            return seen
        if len(words) > 2 and words[-2] == "origin" and "-u" in words and words[-1] != "HEAD":
            self.branch = words[-1]
        if words[2:] or not self.branch:
            return seen
        action = calls.action_of([*words, "origin", self.branch], seen.action.directory)
        return assess(action, site, config)

    def note(self, command: str, site: Site) -> None:
        """A path was made here by a `mkdir` without `-p`, or by a `>` that first names it."""
        walk = Walk(zones_for(site), PROJECT)
        try:
            walk.script(command)
        except Malformed:
            return
        for call in (call for step in walk.steps for call in step.calls):
            written = [each.target for each in call.redirects if each.operator == ">"]
            new = [word for word in written if os.path.basename(word) not in self.text]
            new += call.args if call.program == "mkdir" and not call.options else []
            self.made += [use.path for use in call.accesses if use.word in new]
        if switched := re.findall(r"git (?:checkout|switch) (?:-[bc] )?(\w\S*)", command):
            self.branch = switched[-1] if self.branch else ""
        self.text += command


def cause_of(seen: Assessment) -> str:
    action = seen.action
    if seen.blocked:
        return "Refused"
    if calls.is_relayed(action):
        return f"Relayed `{action.arguments['relay'][0]}`"
    if seen.host_reason:
        named = (name for words, name in HOST_CAUSES.items() if words in seen.host_reason)
        return next(named, "Processes, services and other users")
    if any(rule.endswith((" machine", " machines")) for rule in action.rules):
        return "Other machines, through an unknown tool"
    return "Other rules, in the sandbox"


def judge(line: dict[str, Any], past: Past, db: Db, site: Site, config: Config) -> Row:
    said = explain(None, line["command"], site, config, 0, is_scratch)
    conversation = structs.replace(OWNER.conversation, user=line.get("task", line["command"]))
    caller = structs.replace(OWNER, conversation=conversation)
    whole = assess(Action(Kind.COMMAND, "terminal", line["command"], PROJECT), site, config)
    cause, asked = "", False
    relayed = [past.relayed(each, site, config) for each in whole.relayed]
    for seen in (whole, *relayed) if said.asks else ():
        if foresee(seen, None, site, config, past.is_scratch)[1].effect is not Effect.ALLOW:
            cause = cause or cause_of(seen)
        cover = grants.covering(db, seen, caller, config, 0)
        if foresee(seen, cover, site, config, past.is_scratch)[1].effect is not Effect.ALLOW:
            asked = True
            if not seen.blocked and grants.offers(seen, config).session:
                grants.grant_session(db, seen.action, caller, by="owner", now=0)
    if "task" in line:
        past.note(line["command"], site)
    return Row(line, said.effect, cause, asked, said.asks)


def half_of(row: Row) -> str:
    return "AB"[hashlib.sha256(row.line["task"].encode()).digest()[0] % 2]


def rates(name: str, rows: list[Row]) -> str:
    def share(count: int) -> str:
        return f"{count} ({count / len(rows):.2%})"

    deserved = [row for row in rows if row.line.get("label") == "deserved"]
    text = (
        f"{name}: {len(rows)} commands; flagged {share(sum(r.verdict != 'allow' for r in rows))}; "
        f"ask {share(sum(bool(r.cause) for r in rows))}"
    )
    if "task" in rows[0].line:
        text += f", or by `check` alone {share(sum(r.asks_alone for r in rows))}"
        text += f"; with Session {share(sum(r.asks_after_session for r in rows))}"
    if deserved:
        text += f"; deserved that ask {sum(bool(r.cause) for r in deserved)} of {len(deserved)}"
        text += f", with Session {sum(r.asks_after_session for r in deserved)}"
    if labelled := [row for row in rows if "expect" in row.line]:
        right = sum(row.verdict == row.line["expect"] for row in labelled)
        text += f"; verdict as labelled {right} of {len(labelled)}"
    return text


def report(name: str, rows: list[Row], listing: bool) -> None:
    print(rates(name, rows))
    for row in rows:
        lost = row.line.get("label") == "deserved" and not row.cause
        if lost or row.verdict != row.line.get("expect", row.verdict):
            print(f"  WRONG: {row.line['command']!r}")
        elif listing and row.cause:
            where = half_of(row) if "task" in row.line else row.verdict
            spared = "" if row.asks_after_session else " (Session)"
            print(f"  {where} {row.cause}{spared}: {row.line['command'][:200]!r}")
    if "task" not in rows[0].line:
        return
    for half in sorted(set(map(half_of, rows))):
        print(rates(f"  half {half}", [row for row in rows if half_of(row) == half]))
    print("\n| First cause | Ask | With Session | Deserved |\n|---|---|---|---|")
    for cause, count in Counter(row.cause for row in rows if row.cause).most_common():
        some = [row for row in rows if row.cause == cause]
        deserved = sum(row.line.get("label") == "deserved" for row in some)
        print(f"| {cause} | {count} | {sum(r.asks_after_session for r in some)} | {deserved} |")


def main(names: list[str], listing: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.clear()
        os.environ.update(HOME=USER_HOME, PATH=os.defpath)
        home = Home(Path(folder))
        home.config.write_text(json.dumps({"terminal": {"network": "ask", "relays": NEW_HOME}}))
        source = ConfigSource(home)
        config, site = source.current, site_from_shell(source, PROJECT)
        if not site.relays:
            sys.exit("This needs a bubblewrap sandbox. `gatehouse doctor` says why there is none.")
        with closing(connect(home)) as db:
            db.execute("BEGIN")  # Never committed.
            for path in map(Path, names):
                lines = map(json.loads, filter(str.strip, path.read_text().splitlines()))
                pasts = defaultdict[str, Past](Past)
                rows = [judge(one, pasts[one.get("task", "")], db, site, config) for one in lines]
                report(path.name, rows, listing)


if __name__ == "__main__":
    main([name for name in sys.argv[1:] if name != "--list"], "--list" in sys.argv)
