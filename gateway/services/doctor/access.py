"""Who may talk, and what may run unasked."""

import re
from collections.abc import Iterator

from approvals import advice
from approvals.classifier import policy
from approvals.classifier.rules import RULE_KEYS
from core.checks import Check
from core.config.schema import Config
from core.database import Db
from core.errors import ConfigError
from gateway.access import access_warnings, authorization
from gateway.platforms import check_platforms
from gateway.services.doctor.wording import finding
from gateway.services.openai_api import server
from gateway.services.webhooks import graph, routes
from pairing import codes

_EDIT = "Change it with `gatehouse config edit`."
_RUNS_ANYTHING = re.compile(
    r"(\S*/)?((ba|z|da)?sh|python[0-9.]*|perl|ruby|node|sudo|env|xargs|ssh|docker|rm)( -\w+)? ?\*?"
)
_SHOWN_ENTRIES = 5


def settings(config: Config) -> Iterator[Check]:
    try:
        policy.check(config)
        check_platforms(config)
    except ConfigError as error:
        yield finding("settings", "failure", str(error), _EDIT)
    else:
        yield Check("settings", "ok", "config.yaml and .env are valid")
    for text in config.warnings:
        if not text.startswith("allow_all_users is on"):  # `people` reports it as a failure.
            yield finding("settings", "warning", text, _EDIT)


def people(db: Db, config: Config) -> Iterator[Check]:
    paired, platforms = codes.paired(db), config.enabled_platforms()
    if not platforms:
        faults = access_warnings.about_entries(config)
        found = [finding("allowlists", "failure", text, _EDIT) for text in faults]
        yield from found or [
            Check("allowlists", "ok", "no chat platform is on, so nobody can write")
        ]
        return
    openness = list(access_warnings.about_openness(config, anyone_paired=bool(paired)))
    grave = [text for text in openness if "lets anyone" in text]
    grave += access_warnings.about_entries(config)
    yield from (finding("allowlists", "failure", text, _EDIT) for text in grave)
    for text in authorization.warnings(db, config):
        if text not in grave and text not in openness:
            yield finding("owners", "warning", text, _EDIT)
    if not (admitted := authorization.everyone(db, config)):
        fix = "Run `gatehouse setup` to pair with the bot."
        yield Check("allowlists", "warning", "nobody is listed or paired yet", fix)
    elif not grave:
        yield Check("allowlists", "ok", f"{len(admitted)} admitted, and strangers are not")

    closed = [
        name
        for name in platforms
        if name != "email"
        and (config.platform(name).unauthorized_dm_behavior or config.unauthorized_dm_behavior)
        not in (None, "pair")
    ]
    if closed:
        detail = f"off on {', '.join(closed)}, so each person's id must be listed by hand"
        yield Check("pairing", "warning", detail, "Set unauthorized_dm_behavior to pair.")
    else:
        yield Check("pairing", "ok", f"on, with {len(paired)} paired")


def listeners(db: Db, config: Config) -> Iterator[Check]:
    hosts = {"gateway.http_host": config.gateway.http_host}
    try:
        bindings = {
            "webhook": routes.binding(db, config),
            "msgraph_webhook": graph.binding(db, config),
            "api_server": server.binding(config),
        }
        hosts |= {f"platforms.{name}.host": each.host for name, each in bindings.items() if each}
    except ConfigError as error:
        yield finding("settings", "failure", str(error), _EDIT)
    for key, host in hosts.items():
        if host not in ("127.0.0.1", "::1", "localhost"):
            fix = "Set it to 127.0.0.1, or keep its port behind a proxy with TLS."
            yield Check("network", "warning", f"{key} is {host}, served without TLS", fix)


def approvals(config: Config) -> Iterator[Check]:
    chosen = config.approvals
    unasked = {
        "mode": (chosen.mode == "off", "smart"),
        "yolo": (chosen.yolo, "false"),
        "cron_mode": (chosen.cron_mode == "approve", "deny"),
        "single_query_mode": (chosen.single_query_mode == "approve", "deny"),
        "unattended_mode": (chosen.unattended_mode == "approve", "deny"),
    }
    loose = {f"approvals.{key}": safe for key, (is_loose, safe) in unasked.items() if is_loose}
    for key, safe in loose.items():
        fix = f"Set it to {safe} in {config.sources.get(key, 'config.yaml')}."
        yield Check("approvals", "warning", f"{key} lets dangerous commands run unasked", fix)
    if not loose:
        yield Check("approvals", "ok", f"mode {chosen.mode}; nothing is approved unattended")

    doubts = advice.warnings(config)
    yield from (finding("command allowlist", "warning", text, _EDIT) for text in doubts)
    entries = config.command_allowlist
    written = [each for each in entries if isinstance(each, str)]
    broad = [e for e in written if e in RULE_KEYS or _RUNS_ANYTHING.fullmatch(e.strip())]
    review = "`gatehouse approvals grants` lists them"
    if broad:
        shown = ", ".join(map(repr, broad[:_SHOWN_ENTRIES]))
        detail = f"{len(broad)} of {len(entries)} entries cover a whole kind of command: {shown}"
        yield Check("command allowlist", "warning", detail, f"Prefer exact commands. {review}.")
    elif not doubts:
        detail = f"{len(entries)} in all; {review}" if entries else "empty"
        yield Check("command allowlist", "ok", detail)
