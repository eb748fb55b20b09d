"""Hermes Agent's names: other spellings of our keys, and keys for features that we lack.

The schema always wins, so a name may stay in these tables after gatehouse gains it.
"""

#: Another name -> the key, in any section that has that key. Variables use these too.
ALIASES = {
    "bot_token": "token",  # The usual name, so it comes first and wins.
    "access_token": "token",
    "allowFrom": "allow_from",
    "allowed_chats": "allowed_channels",
    "allowed_users": "allow_from",
    "api": "base_url",
    "apiKey": "api_key",
    "apiKeyEnv": "key_env",
    "apiMode": "api_mode",
    "api_key_env": "key_env",
    "baseUrl": "base_url",
    "contextLength": "context_length",
    "free_response_chats": "free_response_channels",
    "groupAllowFrom": "group_allow_from",
    "group_allowed_users": "group_allow_from",
    "home_address": "home_channel",
    "keyEnv": "key_env",
    "max_file_size_mb": "max_file_mb",
    "max_total_size_mb": "max_mb",
    "model": "default",
    "retention_days": "keep_days",
    "url": "base_url",
}

#: Another place for a key -> its place. A value in its own place wins.
MOVED = {
    "allow_all_users": "gateway.allow_all_users",
    "display.busy_input_mode": "gateway.busy_input",
    "gateway.unauthorized_dm_behavior": "unauthorized_dm_behavior",
    "logging.level": "gateway.log_level",
    "max_turns": "agent.max_turns",
    "require_mention": "platforms.telegram.require_mention",
    "provider": "model.provider",
    "base_url": "model.base_url",
}

#: Variables beside the `<SECTION>_<KEY>` ones. `HERMES_X` is read where `GATEHOUSE_X` is unset.
VARIABLES = {
    "GATEWAY_BUSY_INPUT": "gateway.busy_input",  # Ours comes first, and so wins.
    "HERMES_GATEWAY_BUSY_INPUT_MODE": "gateway.busy_input",
    "TERMINAL_ENV": "terminal.backend",
    "TIRITH_BIN": "security.tirith_path",
    "TIRITH_ENABLED": "security.tirith_enabled",
    "TIRITH_FAIL_OPEN": "security.tirith_fail_open",
    "TIRITH_TIMEOUT": "security.tirith_timeout",
    "GATEHOUSE_ALLOW_LAZY_INSTALLS": "security.allow_lazy_installs",
    "GATEHOUSE_ALLOW_PRIVATE_URLS": "security.allow_private_urls",
    "GATEHOUSE_FILE_MUTATION_VERIFIER": "display.file_mutation_verifier",
    "GATEHOUSE_LOG_LEVEL": "gateway.log_level",
    "GATEHOUSE_REDACT_SECRETS": "security.redact_secrets",
    "GATEHOUSE_TIMEZONE": "timezone",
    "GATEHOUSE_WRITE_SAFE_ROOT": "security.write_safe_root",
    "GATEHOUSE_YOLO_MODE": "approvals.yolo",
}

#: Another name for a platform's section -> the platform.
PLATFORM_ALIASES = {"whatsapp_cloud": "whatsapp"}

#: A platform's second variable prefix.
PREFIXES = {"whatsapp": "WHATSAPP_CLOUD_"}

_UNATTENDED = {"allow": "approve", "yes": "approve", "off": "approve"}
#: Key -> another spelling of a value -> the value.
SYNONYMS = {
    "allow_bots": {"true": "all", "yes": "all", "1": "all", "false": "none", "no": "none"},
    "busy_input": {"interrupt": "steer"},
    "cron_mode": _UNATTENDED,
    "log_level": {"warn": "warning", "critical": "error"},
    "single_query_mode": _UNATTENDED,
    "unattended_mode": _UNATTENDED,
}

#: `terminal.cwd` values that stand for "no folder chosen".
NO_FOLDER = (".", "auto", "cwd")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Ways to reach a model that gatehouse lacks.
API_MODES = _names("bedrock_converse codex_app_server")

PLATFORMS = _names("""
    api_server bluebubbles buzz dingtalk email feishu google_chat homeassistant irc line matrix
    mattermost msgraph_webhook ntfy photon qq qqbot raft relay signal simplex sms teams webhook
    wecom wecom_callback weixin whatsapp whatsapp_cloud yuanbao
""")

#: Any unknown key is ignored, unless it looks like a slip for one of ours or like a security
#: setting. These are the Hermes keys that look so, by section; "*" is every section.
LACKING = {
    "": _names("""
        platform_hints platform_toolsets custom_providers fallback_model model_catalog
        mcp tools toolsets sessions network timezone secrets web cron skills browser
    """),
    "approvals": _names("""
        smart_policy denial_breaker_threshold gateway_timeout transport discord_prompt_timeout
    """),
    "checkpoints": _names("max_snapshots auto_prune delete_orphans min_interval_hours"),
    "security": _names("""
        approval allow_data_training_tiers_noninteractive protected_instruction_files
        protected_instruction_extra_patterns
    """),
    "terminal": _names("sandbox_dir modal_mode home_mode docker_run_as_host_user"),
    "gateway": _names("media_delivery_allow_dirs proxy_url proxy_key"),
    "platforms": _names("""
        allow_any_attachment allow_mention_everyone allow_mention_replied_user allow_mention_roles
        allow_mention_users allow_mentions allowed_topics approval_mentions dm_policy
        group_allow_admin_from group_policy group_user_allowed_commands home_channel_name
        home_channel_thread_id ignored_threads thread_require_mention user_allowed_commands
        require_admin_for_exec_approval no_thread_channels free_response_topics rich_blocks
        require_mention_channels
    """),
    "*": _names("timeout models default_model auth_mode enabled name"),
}
