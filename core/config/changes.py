"""What differs between two configs, and which differences let more happen."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from core.config import keys
from core.config.schema import Config
from core.config.secrets import mask
from core.secret_shapes import MASK
from core.visible import shortened

MAX_SHOWN_CHARS = 400


@dataclass(frozen=True)
class Change:
    lines: tuple[str, ...] = ()  # One for each key that changed, with secrets masked.
    loosened: tuple[str, ...] = ()  # Those of `lines` that may let more happen.
    error: str = ""  # Why the files were not taken; the last good config stays in force.


Test = Callable[[Any, Any], bool]


def _gained(old: Any, new: Any) -> bool:
    return bool(_missing(new, old))


def _lost(old: Any, new: Any) -> bool:
    return bool(_missing(old, new))


def _raised(old: Any, new: Any) -> bool:
    return bool((new or 0) > (old or 0))


def _lowered(old: Any, new: Any) -> bool:
    return _raised(new, old)


def _never(old: Any, new: Any) -> bool:
    return False


def _widened(old: Any, new: Any) -> bool:
    """For a list that restricts only while it has entries."""
    return bool(old) and (not new or _gained(old, new))


def _limit_raised(old: Any, new: Any) -> bool:
    return bool(old) and (not new or new > old)


def _along(*strictest_first: object) -> Test:
    return lambda old, new: strictest_first.index(new) > strictest_first.index(old)


def _roots_widened(old: str, new: str) -> bool:
    return _widened(*([root for root in roots.split(":") if root] for roots in (old, new)))


def _table(*rows: tuple[Test, str]) -> dict[str, Test]:
    return {name: test for test, names in rows for name in names.split()}


#: A key's last word -> whether a change loosens policy. Any change to a key of `_POLICY` that
#: is not here counts as loosening, so a new setting is announced until someone says otherwise.
_LOOSENS = _table(
    (_gained, "command_allowlist allow_from allowed_users allow_admin_from group_allow_from"),
    (_gained, "group_allowed_chats allowed_roles free_response_channels env_passthrough"),
    (_gained, "writable readable credential_files docker_forward_env docker_volumes"),
    (_gained, "acked_advisories allowed_hosts relays allowed_source_cidrs"),
    (_lost, "deny ask rules domains shared_files ignored_channels denied_hosts"),
    (_widened, "allowed_channels owners accepted_resources"),
    (_raised, "allow_all_users yolo allow_private_urls allow_lazy_installs tirith_fail_open"),
    (_raised, "session_idle stale_after attachment_mb max_turns max_repeats max_wakes"),
    (_raised, "max_subagents"),
    (_lowered, "redact_secrets tirith_enabled tirith_timeout require_mention"),
    (_lowered, "mcp_reload_confirm destructive_slash_confirm"),
    (_limit_raised, "turn_tokens daily_tokens container_cpu container_memory container_disk"),
    (_roots_widened, "write_safe_root"),
    (_along("required", "auto", "off"), "sandbox"),
    (_along(False, "ask", True), "network"),
    (_along("guest", "user"), "open_role"),
    (_along("deny", "ask", "approve"), "cron_mode single_query_mode unattended_mode"),
    (_along("none", "mentions", "all"), "allow_bots"),
    (_along("ignore", "decline", None, "pair"), "unauthorized_dm_behavior"),
    (_never, "timeout lifetime_seconds drain_seconds log_level auto_thread"),
    (_never, "unauthorized_dm_decline_message facts_seconds busy_input"),
    # Keys whose last word is too common to go by.
    (_along("manual", "smart", "off"), "approvals.mode"),
    (_raised, "approvals.timeout"),
    (_lowered, "security.website_blocklist.enabled"),
    (lambda old, new: new is not False, "terminal.docker_network"),
    # The first owner named displaces the implied ones, so that is news as well.
    (lambda old, new: not new or _gained(old, new), "gateway.owners"),
)
_POLICY = ("approvals", "security", "terminal", "gateway", "platforms", "mcp_servers")


def _missing(these: Any, those: Any) -> list[Any]:
    present = {repr(item) for item in those or ()}
    return [item for item in these or () if repr(item) not in present]


def _loosens(key: str, old: Any, new: Any) -> bool:
    parts = key.split(".")
    if key.startswith("approvals.quorum"):
        return _lowered(old or 1, new or 1)
    if key.startswith("approvals.approvers"):
        return not new or _gained(old, new)  # Without approvers, people answer for themselves.
    if parts[0] == "mcp_servers" and parts[-1] == "allow":
        return _gained(old, new)
    if parts[0] == "platforms" and parts[-1] == "enabled":
        return new is not False
    test = _LOOSENS.get(key) or _LOOSENS.get(parts[-1])
    if test is None:
        # Whoever serves the model reads every chat, and the approval model judges commands.
        steers = parts[-1] == "base_url" or key.startswith("auxiliary.approval.")
        return steers or parts[0] in _POLICY or key.startswith(("agent.kind", "agent.acp."))
    try:
        return test(old, new)
    except (TypeError, ValueError, AttributeError):  # A like-named key of another kind.
        return parts[0] in _POLICY


def shown(key: str, value: Any, *configs: Config) -> Any:
    """A value that is safe to print."""
    if isinstance(value, dict):
        return {name: shown(name, item, *configs) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [shown(key, item, *configs) for item in value]
    if value and not isinstance(value, bool) and keys.is_secret_name(key):
        return MASK
    if isinstance(value, str):
        for config in configs:
            value = mask(value, config, always=True)
    return value


def snapshot(config: Config) -> dict[str, Any]:
    """Every key's value, safe to store."""
    return {key: shown(key, value, config) for key, value in keys.flatten(config).items()}


def since(stored: dict[str, Any], config: Config) -> Change:
    """What differs from an earlier `snapshot`. One secret in place of another does not show."""
    after = snapshot(config)
    # A key that came with an upgrade had its default until then.
    defaults = {key: value for key, value in snapshot(Config()).items() if key in after}
    return _between(defaults | stored, after, config, config)


def compare(old: Config, new: Config) -> Change:
    return _between(keys.flatten(old), keys.flatten(new), old, new)


def _between(before: dict[str, Any], after: dict[str, Any], old: Config, new: Config) -> Change:
    lines, loosened = [], []

    def text(key: str, value: Any) -> str:
        written = json.dumps(shown(key, value, old, new), ensure_ascii=False)
        return shortened(written, MAX_SHOWN_CHARS)

    for key in {**before, **after}:
        was, now = (None if v == {} else v for v in (before.get(key), after.get(key)))
        if was == now:
            continue
        if isinstance(was or [], list) and isinstance(now or [], list) and (was or now):
            moves = (("added", _missing(now, was)), ("removed", _missing(was, now)))
            what = ", ".join(f"{verb} {text(key, items)}" for verb, items in moves if items)
        else:
            what = f"{text(key, was)} -> {text(key, now)}"
        lines.append(f"{key}: {what or 'reordered'} ({new.sources.get(key, 'no longer set')})")
        if _loosens(key, was, now):
            loosened.append(lines[-1])
    return Change(tuple(lines), tuple(loosened))
