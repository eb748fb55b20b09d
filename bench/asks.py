"""Measures how often an owner is asked in a new home, on JSONL files of {"command"}.

    python -P bench/asks.py [--list] FILE...

A line may also have a "task", which is one conversation; a "label", of which `deserved` must ask;
and an "expect", which is its verdict. Commands are only judged, by the gate's own `decide` and
grants, as if they ran in /workspace/project for a person whose home is /home/user.
"""

import hashlib
import json
import os
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from approvals.actions import Action, Effect, Kind, Site
from approvals.classifier.policy import Assessment, assess
from approvals.classifier.relays import calls
from approvals.explanation import OWNER, explain, foresee
from approvals.standing import grants
from core.config.relays import NEW_HOME
from core.config.schema import Config
from core.config.source import ConfigSource
from core.database import Db, connect
from core.home import Home
from sandbox.checkpoints.scratch import is_scratch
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


def judge(line: dict[str, Any], db: Db, site: Site, config: Config) -> Row:
    said = explain(None, line["command"], site, config, 0, is_scratch)
    conversation = structs.replace(OWNER.conversation, user=line.get("task", line["command"]))
    caller = structs.replace(OWNER, conversation=conversation)
    whole = assess(Action(Kind.COMMAND, "terminal", line["command"], PROJECT), site, config)
    cause, asked = "", False
    for seen in (whole, *whole.relayed) if said.asks else ():
        if foresee(seen, None, site, config, is_scratch)[1].effect is not Effect.ALLOW:
            cause = cause or cause_of(seen)
        cover = grants.covering(db, seen, caller, config, 0)
        if foresee(seen, cover, site, config, is_scratch)[1].effect is not Effect.ALLOW:
            asked = True
            if not seen.blocked and grants.offers(seen, config).session:
                grants.grant_session(db, seen.action, caller, by="owner", now=0)
    return Row(line, said.effect, cause, asked)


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
                report(path.name, [judge(line, db, site, config) for line in lines], listing)


if __name__ == "__main__":
    main([name for name in sys.argv[1:] if name != "--list"], "--list" in sys.argv)
