"""For every key, the direction in which a change lets more happen."""

import json
import posixpath
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from core.config import keys


class Edit(NamedTuple):
    """One key's change, among all the keys. A key that is absent has the value None."""

    key: str
    before: Mapping[str, Any]
    after: Mapping[str, Any]

    @property
    def old(self) -> Any:
        return self.before.get(self.key)

    @property
    def new(self) -> Any:
        return self.after.get(self.key)

    def beside(self, name: str) -> str:
        return f"{self.key.rpartition('.')[0]}.{name}"

    @property
    def undone(self) -> "Edit":
        return Edit(self.key, self.after, self.before)


Test = Callable[[Edit], object]


def missing(these: Any, those: Any) -> list[Any]:
    present = {json.dumps(item, sort_keys=True) for item in those or ()}
    return [item for item in these or () if json.dumps(item, sort_keys=True) not in present]


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key.startswith(prefix)}


def _never(edit: Edit) -> bool:
    return False


def _changed(edit: Edit) -> object:
    """For a program, a place or a server: nobody can say that the new one is no worse."""
    return edit.old or edit.new


def _moved(edit: Edit) -> object:
    """As `_changed`, except where its whole section has gone."""
    return edit.new is not None and _changed(edit)


def _set(edit: Edit) -> object:
    return edit.new


def _first_set(edit: Edit) -> object:
    return edit.new and not edit.old


def _gained(edit: Edit) -> object:
    return missing(edit.new, edit.old)


def _lost(edit: Edit) -> object:
    return missing(edit.old, edit.new)


def _raised(edit: Edit) -> object:
    return (edit.new or 0) > (edit.old or 0)


def _lowered(edit: Edit) -> object:
    return _raised(edit.undone)


def _widened(edit: Edit) -> object:
    """For a list that restricts only while it has entries."""
    return edit.old and (not edit.new or _gained(edit))


def _limit_raised(edit: Edit) -> object:
    """0 is no limit."""
    return edit.old and (not edit.new or edit.new > edit.old)


def _along(*strictest_first: object) -> Test:
    """The key of a section that is new starts from the strictest."""
    rank = {value: n for n, value in enumerate(strictest_first)} | {None: 0}
    return lambda edit: rank[edit.new] > rank[edit.old]


def _gained_as(usual: Callable[[str], str]) -> Test:
    """Another spelling of an entry is no gain."""
    return lambda edit: set(map(usual, edit.new or ())) - set(map(usual, edit.old or ()))


_hosts_gained = _gained_as(str.lower)
_paths_gained = _gained_as(lambda path: path.rstrip("/"))


def _hosts_lost(edit: Edit) -> object:
    return _hosts_gained(edit.undone)


def _commands_gained(edit: Edit) -> object:
    """Text that is respelt as a literal for the sandbox, as an upgrade does, is no gain."""
    texts = [each for each in edit.old or () if isinstance(each, str)]
    return [
        each
        for each in missing(edit.new, edit.old)
        if isinstance(each, str) or each.get("place") != "sandbox" or each["literal"] not in texts
    ]


def _while_blocking(test: Test) -> Test:
    return lambda edit: edit.after.get(edit.beside("enabled")) and test(edit)


def _roots_widened(edit: Edit) -> object:
    old, new = (
        {posixpath.normpath(root) for root in roots.split(":") if root}
        for roots in (edit.old, edit.new)
    )
    return old and (not new or new - old)  # A folder inside an old one may be a link out of it.


def _share_raised(edit: Edit) -> object:
    """None is a share of the machine, which may be more or less than any number."""
    return edit.old != 0 and (None in (edit.old, edit.new) or _limit_raised(edit))


def _listens_widely(edit: Edit) -> object:
    return not re.fullmatch(r"localhost|::1|127[.0-9]+", edit.new)


def _turned_on(edit: Edit) -> object:
    """A platform with no `enabled` is on once it has a token or an address."""
    is_whatsapp, login = ".whatsapp." in edit.key, "address" if ".email." in edit.key else "token"

    def is_on(values: Mapping[str, Any]) -> bool:
        stated = values.get(edit.beside("enabled"))
        return bool(
            values.get(edit.beside(login)) and not is_whatsapp if stated is None else stated
        )

    return is_on(edit.after) and not is_on(edit.before)


def _proof_dropped(edit: Edit) -> object:
    """For a secret that callers must show. One in place of another loosens nothing."""
    return (edit.old and not edit.new) or edit.new == "INSECURE_NO_AUTH"


def _variable_changed(edit: Edit) -> object:
    """A variable may be what holds a program back. A secret that goes or is replaced is not."""
    return _first_set(edit) if keys.is_secret_name(edit.key) else _changed(edit)


def _strangers_heard(edit: Edit) -> object:
    def rank(values: Mapping[str, Any]) -> int:
        usual = "ignore" if ".email." in edit.key else values.get("unauthorized_dm_behavior")
        return ("ignore", "decline", "pair").index(values.get(edit.key) or usual or "pair")

    return rank(edit.after) > rank(edit.before)


def _owners_widened(edit: Edit) -> object:
    """With the last named owner gone, everyone on an allowlist is one."""
    lists = (
        v for k, v in edit.after.items() if k.endswith((".allow_admin_from", "gateway.owners"))
    )
    return _gained(edit) or (edit.old and not any(lists))


def _quorum_lowered(edit: Edit) -> object:
    still = (edit.key, "approvals.quorum", "approvals.quorum.*")
    return (edit.old or 1) > max(edit.after.get(key) or 1 for key in still)


def _approvers_widened(edit: Edit) -> object:
    before, after = (_under("approvals.approvers.", each) for each in (edit.before, edit.after))
    if not after:
        return before  # Without approvers, people answer for themselves.
    if not edit.new or any(set(edit.new) == set(accounts) for accounts in before.values()):
        return len(after) > len(before) and _first_set(edit)
    # Under a quorum, an account that is no longer known as a person's own could ask for them.
    needs_several = any((n or 1) > 1 for n in _under("approvals.quorum", edit.after).values())
    return _gained(edit) or needs_several


def _fallback_moved(edit: Edit) -> object:
    """Whatever its place in the list."""

    def server(values: Mapping[str, Any], key: str) -> tuple[Any, Any]:
        return values.get(key), values.get(key) or values.get(key.replace("base_url", "provider"))

    known = (key for key in _under("fallback_providers.", edit.before) if key.endswith(".base_url"))
    return _moved(edit) and server(edit.after, edit.key) not in [
        server(edit.before, key) for key in known
    ]


def _provider_moved(edit: Edit) -> object:
    name = edit.key.removeprefix("providers.").removesuffix(".base_url")
    in_use = (value for key, value in edit.after.items() if key.endswith(".provider"))
    return _moved(edit) or (edit.old and not {name, "auto"}.isdisjoint(in_use))


def _tools_widened(edit: Edit) -> object:
    return edit.old is not None and (edit.new is None or _gained(edit))


_MODEL = "api_key api_mode context_length max_tokens"
#: Section -> test -> keys. `*` is a name that the operator chooses, and `?` is one word.
#: A key that is not here counts as loosening, and a test fails until it has a row.
_TABLE: dict[str, dict[Test, str]] = {
    "": {
        _commands_gained: "command_allowlist",
        _paths_gained: "skills.external_dirs",
        _strangers_heard: "unauthorized_dm_behavior",
        _never: "timezone unauthorized_dm_decline_message display.file_mutation_verifier",
    },
    # Whoever serves a model reads every chat, and the approval model judges commands.
    "model.": {_changed: "base_url", _never: f"default provider {_MODEL}"},
    "fallback_providers.?.": {_fallback_moved: "base_url", _never: f"default provider {_MODEL}"},
    "providers.*.": {_provider_moved: "base_url", _never: "api_key key_env"},
    "auxiliary.?.": {_moved: "base_url", _never: f"default provider {_MODEL}"},
    "auxiliary.approval.": {_changed: "default provider base_url"},
    "agent.": {
        _along("builtin", "acp"): "kind",
        _raised: "max_turns max_repeats max_wakes max_subagents acp.turn_seconds acp.max_processes",
        _limit_raised: "turn_tokens daily_tokens",
        _set: "acp.command acp.state",
        _changed: "acp.args",
        _gained: "acp.env",
        _paths_gained: "acp.readable",
        _never: "acp.idle_seconds acp.state_env",
    },
    "approvals.": {
        _along("manual", "smart", "off"): "mode",
        _along("deny", "ask", "approve"): "cron_mode single_query_mode unattended_mode",
        _raised: "timeout session_idle yolo",
        _lowered: "mcp_reload_confirm destructive_slash_confirm",
        _lost: "deny ask rules",
        _approvers_widened: "approvers.*",
        _quorum_lowered: "quorum quorum.*",
        _never: "facts_seconds",
    },
    "security.": {
        _raised: "allow_private_urls allow_lazy_installs tirith_fail_open",
        _lowered: "redact_secrets tirith_enabled tirith_timeout website_blocklist.enabled",
        _while_blocking(_hosts_lost): "website_blocklist.domains",
        _while_blocking(_lost): "website_blocklist.shared_files",
        _roots_widened: "write_safe_root",
        _changed: "tirith_path",
        _gained: "acked_advisories",
    },
    "terminal.": {
        _along("required", "auto", "off"): "sandbox",
        _along(False, "ask", True): "network",
        _hosts_gained: "allowed_hosts secrets.*.hosts",
        _hosts_lost: "denied_hosts",
        _paths_gained: "writable readable credential_files",
        _gained: "relays secrets.*.users env_passthrough docker_forward_env docker_volumes",
        _share_raised: "max_memory_mb max_processes",
        _limit_raised: "max_temporary_mb container_cpu container_memory container_disk",
        _set: "docker_network",
        _variable_changed: "docker_env.*",
        _changed: "backend cwd docker_extra_args ssh_host ssh_user ssh_port ssh_key "
        "ssh_known_hosts",
        _never: "timeout lifetime_seconds container_persistent docker_image singularity_image "
        "modal_image daytona_image vercel_sandbox_image",
    },
    "checkpoints.": {_never: "enabled max_mb max_file_mb keep_days"},
    "gateway.": {
        _owners_widened: "owners",
        _along("guest", "user"): "open_role",
        _gained: "allowed_users",
        _raised: "allow_all_users stale_after attachment_mb console",
        _listens_widely: "http_host",
        _set: "console_url",
        _never: "busy_input drain_seconds http_port retention_days log_level watch_model",
    },
    "web.": {
        _lowered: "browser_sandbox",
        _changed: "base_url",
        _set: "browser_path",
        _never: "backend search_backend timeout browser_idle",
    },
    "mcp_servers.*.": {
        _raised: "enabled",
        _changed: "command args cwd url oauth.issuer oauth.scope oauth.redirect_uri",
        _variable_changed: "env.* headers.*",
        _set: "auth",
        _listens_widely: "oauth.redirect_host",
        _tools_widened: "tools.include",
        _lost: "tools.exclude",
        _gained: "tools.allow",
        _never: "transport timeout connect_timeout oauth.client_id oauth.client_secret "
        "oauth.client_name oauth.redirect_port oauth.timeout",
    },
    "platforms.?.": {
        _turned_on: "enabled token address",
        _owners_widened: "allow_admin_from",
        _gained: "allow_from group_allow_from group_allowed_chats allowed_roles env_passthrough "
        "free_response_channels allowed_source_cidrs cors_origins",
        _lost: "ignored_channels",
        _widened: "allowed_channels accepted_resources",
        _raised: "allow_all_users mails_per_hour rate_limit max_body_bytes",
        _lowered: "require_mention",
        _along("none", "mentions", "all"): "allow_bots",
        _along("disabled", "allowlist", "pairing", "open"): "dm_policy",
        _strangers_heard: "unauthorized_dm_behavior",
        _listens_widely: "host webhook_host",
        _proof_dropped: "secret webhook_secret app_secret client_state key",
        _set: "webhook_url proxy imap_host smtp_host",
        _changed: "base_url base_file_url gateway_url authserv_id ca_file folder",
        _variable_changed: "extra.*",
        _never: "home_channel auto_thread app_token username password imap_port smtp_port "
        "imap_security smtp_security poll_interval api_version phone_number_id verify_token "
        "port webhook_port webhook_path health_path template template_language model_name "
        "prompt skills deliver",
    },
    "platforms.webhook.routes.*.": {
        _raised: "enabled",
        _proof_dropped: "secret",
        _widened: "events",
        _lowered: "deliver_only",
        _never: "prompt skills deliver deliver_extra.*",
    },
}


@cache
def _rows() -> list[tuple[re.Pattern[str], Test]]:
    def pattern(text: str) -> str:
        return re.escape(text).replace(r"\*", ".+").replace(r"\?", "[^.]+")

    return [
        (re.compile(f"{pattern(section)}(?:{'|'.join(map(pattern, names.split()))})", re.S), test)
        for section, tests in _TABLE.items()
        for test, names in tests.items()
    ]


def tests_for(key: str) -> list[Test]:
    """A name with a dot in it may fit several rows, and then each has its say."""
    return [test for pattern, test in _rows() if pattern.fullmatch(key)]


def _is_out_of_use(edit: Edit) -> bool:
    """Whether it is in a server or a route that is gone or off, or in a platform that is gone."""
    if not edit.key.startswith(("mcp_servers.", "platforms.")):
        return False
    sections = [edit.key[: dot.end()] for dot in re.finditer(r"\.", edit.key)]
    for section in reversed(sections):
        switch = f"{section}enabled"
        if re.fullmatch(r"platforms\.[^.]+\.", section):
            return switch not in edit.after and not edit.key.endswith(".allow_admin_from")
        # Only a real server or route has both; `enabled` alone could be a variable's name.
        marks = (f"{section}tools.allow", f"{section}deliver_only")
        if any(mark in edit.before or mark in edit.after for mark in marks):
            return not edit.after.get(switch)
    return False


def loosens(edit: Edit) -> bool:
    tests = tests_for(edit.key)
    if not tests:
        return edit.key in edit.after  # Else it is a key that only an earlier release had.
    try:
        return not _is_out_of_use(edit) and any(test(edit) for test in tests)
    except (TypeError, ValueError, LookupError, AttributeError):  # A stored value of another kind.
        return True
