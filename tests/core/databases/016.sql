BEGIN TRANSACTION;
CREATE TABLE adapter_state (
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (platform, key)
) WITHOUT ROWID;
INSERT INTO "adapter_state" VALUES('(gateway)','policy','{"model.default": "stand-in", "model.provider": "custom", "model.base_url": "http://127.0.0.1:46673/v1", "model.api_key": "[REDACTED]", "model.api_mode": null, "model.context_length": null, "model.max_tokens": null, "providers": {}, "fallback_providers": [], "auxiliary.approval": null, "auxiliary.vision": null, "auxiliary.transcription": null, "agent.kind": "builtin", "agent.acp.command": "", "agent.acp.args": [], "agent.acp.env": [], "agent.acp.state": "", "agent.acp.state_env": [], "agent.acp.readable": [], "agent.acp.idle_seconds": 900, "agent.acp.turn_seconds": 3600, "agent.acp.max_processes": 8, "agent.max_turns": 90, "agent.max_repeats": 4, "agent.turn_tokens": 2000000, "agent.daily_tokens": 10000000, "approvals.mode": "manual", "approvals.timeout": 300, "approvals.session_idle": 3600, "approvals.facts_seconds": 0, "approvals.cron_mode": "deny", "approvals.single_query_mode": "deny", "approvals.unattended_mode": "deny", "approvals.yolo": false, "approvals.deny": [], "approvals.ask": [], "approvals.rules": [], "approvals.approvers": {}, "approvals.quorum": 1, "approvals.mcp_reload_confirm": true, "approvals.destructive_slash_confirm": true, "command_allowlist": [], "security.redact_secrets": true, "security.allow_private_urls": false, "security.website_blocklist.enabled": false, "security.website_blocklist.domains": [], "security.website_blocklist.shared_files": [], "security.write_safe_root": "", "security.tirith_enabled": false, "security.tirith_path": "tirith", "security.tirith_timeout": 5, "security.tirith_fail_open": true, "security.acked_advisories": [], "security.allow_lazy_installs": true, "terminal.backend": "local", "terminal.cwd": "/tmp/tmpscvkr8k2/work", "terminal.timeout": 180, "terminal.sandbox": "auto", "terminal.network": true, "terminal.allowed_hosts": [], "terminal.denied_hosts": [], "terminal.secrets": {}, "terminal.relays": [], "terminal.writable": [], "terminal.readable": [], "terminal.env_passthrough": [], "terminal.credential_files": [], "terminal.max_memory_mb": null, "terminal.max_processes": null, "terminal.max_temporary_mb": 10240, "terminal.lifetime_seconds": 300, "terminal.container_cpu": 1, "terminal.container_memory": 5120, "terminal.container_disk": 51200, "terminal.container_persistent": true, "terminal.docker_image": "nikolaik/python-nodejs:python3.11-nodejs20", "terminal.docker_forward_env": [], "terminal.docker_env": {}, "terminal.docker_volumes": [], "terminal.docker_network": true, "terminal.docker_extra_args": [], "terminal.singularity_image": "docker://nikolaik/python-nodejs:python3.11-nodejs20", "terminal.modal_image": "nikolaik/python-nodejs:python3.11-nodejs20", "terminal.daytona_image": "nikolaik/python-nodejs:python3.11-nodejs20", "terminal.vercel_sandbox_image": "", "terminal.ssh_host": "", "terminal.ssh_user": "", "terminal.ssh_port": 22, "terminal.ssh_key": "", "terminal.ssh_known_hosts": "", "checkpoints.enabled": false, "checkpoints.max_mb": 5000, "checkpoints.max_file_mb": 100, "checkpoints.keep_days": 7, "gateway.owners": ["telegram:1001"], "gateway.open_role": "guest", "gateway.allowed_users": [], "gateway.allow_all_users": false, "gateway.stale_after": 3600, "gateway.attachment_mb": 20, "gateway.drain_seconds": 0, "gateway.http_host": "127.0.0.1", "gateway.http_port": 0, "gateway.console": true, "gateway.console_url": "", "gateway.retention_days": 0, "gateway.log_level": "info", "platforms.telegram.enabled": null, "platforms.telegram.token": "[REDACTED]", "platforms.telegram.base_url": "http://127.0.0.1:39317/bot", "platforms.telegram.home_channel": "", "platforms.telegram.allow_from": ["1001", "1002", "1003"], "platforms.telegram.allow_all_users": false, "platforms.telegram.allow_admin_from": [], "platforms.telegram.group_allow_from": [], "platforms.telegram.group_allowed_chats": [], "platforms.telegram.allowed_roles": [], "platforms.telegram.allowed_channels": [], "platforms.telegram.ignored_channels": [], "platforms.telegram.free_response_channels": [], "platforms.telegram.require_mention": true, "platforms.telegram.allow_bots": "none", "platforms.telegram.unauthorized_dm_behavior": null, "platforms.telegram.env_passthrough": [], "platforms.telegram.extra": {}, "platforms.telegram.base_file_url": "", "platforms.telegram.proxy": "", "platforms.telegram.webhook_url": "", "platforms.telegram.webhook_host": "127.0.0.1", "platforms.telegram.webhook_port": 8443, "platforms.telegram.webhook_secret": "", "platforms.discord.enabled": null, "platforms.discord.token": "", "platforms.discord.base_url": "", "platforms.discord.home_channel": "", "platforms.discord.allow_from": [], "platforms.discord.allow_all_users": false, "platforms.discord.allow_admin_from": [], "platforms.discord.group_allow_from": [], "platforms.discord.group_allowed_chats": [], "platforms.discord.allowed_roles": [], "platforms.discord.allowed_channels": [], "platforms.discord.ignored_channels": [], "platforms.discord.free_response_channels": [], "platforms.discord.require_mention": true, "platforms.discord.allow_bots": "none", "platforms.discord.unauthorized_dm_behavior": null, "platforms.discord.env_passthrough": [], "platforms.discord.extra": {}, "platforms.discord.gateway_url": "", "platforms.discord.auto_thread": false, "platforms.slack.enabled": null, "platforms.slack.token": "", "platforms.slack.base_url": "", "platforms.slack.home_channel": "", "platforms.slack.allow_from": [], "platforms.slack.allow_all_users": false, "platforms.slack.allow_admin_from": [], "platforms.slack.group_allow_from": [], "platforms.slack.group_allowed_chats": [], "platforms.slack.allowed_roles": [], "platforms.slack.allowed_channels": [], "platforms.slack.ignored_channels": [], "platforms.slack.free_response_channels": [], "platforms.slack.require_mention": true, "platforms.slack.allow_bots": "none", "platforms.slack.unauthorized_dm_behavior": null, "platforms.slack.env_passthrough": [], "platforms.slack.extra": {}, "platforms.slack.app_token": "", "platforms.email.enabled": null, "platforms.email.token": "", "platforms.email.base_url": "", "platforms.email.home_channel": "", "platforms.email.allow_from": [], "platforms.email.allow_all_users": false, "platforms.email.allow_admin_from": [], "platforms.email.group_allow_from": [], "platforms.email.group_allowed_chats": [], "platforms.email.allowed_roles": [], "platforms.email.allowed_channels": [], "platforms.email.ignored_channels": [], "platforms.email.free_response_channels": [], "platforms.email.require_mention": true, "platforms.email.allow_bots": "none", "platforms.email.unauthorized_dm_behavior": null, "platforms.email.env_passthrough": [], "platforms.email.extra": {}, "platforms.email.address": "", "platforms.email.username": "", "platforms.email.password": "", "platforms.email.authserv_id": "", "platforms.email.imap_host": "", "platforms.email.imap_port": 993, "platforms.email.imap_security": null, "platforms.email.smtp_host": "", "platforms.email.smtp_port": 587, "platforms.email.smtp_security": null, "platforms.email.ca_file": "", "platforms.email.folder": "INBOX", "platforms.email.poll_interval": 15, "platforms.email.mails_per_hour": 30, "platforms.whatsapp.enabled": null, "platforms.whatsapp.token": "", "platforms.whatsapp.base_url": "https://graph.facebook.com", "platforms.whatsapp.home_channel": "", "platforms.whatsapp.allow_from": [], "platforms.whatsapp.allow_all_users": false, "platforms.whatsapp.allow_admin_from": [], "platforms.whatsapp.group_allow_from": [], "platforms.whatsapp.group_allowed_chats": [], "platforms.whatsapp.allowed_roles": [], "platforms.whatsapp.allowed_channels": [], "platforms.whatsapp.ignored_channels": [], "platforms.whatsapp.free_response_channels": [], "platforms.whatsapp.require_mention": true, "platforms.whatsapp.allow_bots": "none", "platforms.whatsapp.unauthorized_dm_behavior": null, "platforms.whatsapp.env_passthrough": [], "platforms.whatsapp.extra": {}, "platforms.whatsapp.api_version": "v24.0", "platforms.whatsapp.phone_number_id": "", "platforms.whatsapp.app_secret": "", "platforms.whatsapp.verify_token": "", "platforms.whatsapp.webhook_host": "127.0.0.1", "platforms.whatsapp.webhook_port": 8090, "platforms.whatsapp.webhook_path": "/whatsapp/webhook", "platforms.whatsapp.dm_policy": "pairing", "platforms.whatsapp.template": "", "platforms.whatsapp.template_language": "en_US", "platforms.webhook.enabled": null, "platforms.webhook.token": "", "platforms.webhook.base_url": "", "platforms.webhook.home_channel": "", "platforms.webhook.allow_from": [], "platforms.webhook.allow_all_users": false, "platforms.webhook.allow_admin_from": [], "platforms.webhook.group_allow_from": [], "platforms.webhook.group_allowed_chats": [], "platforms.webhook.allowed_roles": [], "platforms.webhook.allowed_channels": [], "platforms.webhook.ignored_channels": [], "platforms.webhook.free_response_channels": [], "platforms.webhook.require_mention": true, "platforms.webhook.allow_bots": "none", "platforms.webhook.unauthorized_dm_behavior": null, "platforms.webhook.env_passthrough": [], "platforms.webhook.extra": {}, "platforms.webhook.host": "127.0.0.1", "platforms.webhook.port": 8644, "platforms.webhook.secret": "", "platforms.webhook.rate_limit": 30, "platforms.webhook.max_body_bytes": 1048576, "platforms.webhook.routes": {}, "platforms.api_server.enabled": null, "platforms.api_server.token": "", "platforms.api_server.base_url": "", "platforms.api_server.home_channel": "", "platforms.api_server.allow_from": [], "platforms.api_server.allow_all_users": false, "platforms.api_server.allow_admin_from": [], "platforms.api_server.group_allow_from": [], "platforms.api_server.group_allowed_chats": [], "platforms.api_server.allowed_roles": [], "platforms.api_server.allowed_channels": [], "platforms.api_server.ignored_channels": [], "platforms.api_server.free_response_channels": [], "platforms.api_server.require_mention": true, "platforms.api_server.allow_bots": "none", "platforms.api_server.unauthorized_dm_behavior": null, "platforms.api_server.env_passthrough": [], "platforms.api_server.extra": {}, "platforms.api_server.host": "127.0.0.1", "platforms.api_server.port": 8642, "platforms.api_server.key": "", "platforms.api_server.cors_origins": [], "platforms.api_server.model_name": "gatehouse", "web.backend": "", "web.search_backend": "", "web.base_url": "", "web.timeout": 30, "web.browser_path": "", "web.browser_idle": 300, "web.browser_sandbox": true, "mcp_servers": {}, "skills.external_dirs": [], "display.file_mutation_verifier": true, "timezone": "", "unauthorized_dm_behavior": null, "unauthorized_dm_decline_message": "Sorry, I can only chat with my owner."}');
CREATE TABLE allowlist_entries (
    entry TEXT PRIMARY KEY,
    state TEXT NOT NULL CHECK (state IN ('always', 'written', 'revoked')),
    place TEXT NOT NULL DEFAULT '',
    kind TEXT NOT NULL DEFAULT '',
    directory TEXT NOT NULL DEFAULT '',
    rules TEXT NOT NULL DEFAULT '[]',
    granted_by TEXT NOT NULL DEFAULT '',
    granted_at REAL,
    used_at REAL,
    forget_at REAL  -- Set once a revoked entry has left the file.
, approvers INTEGER NOT NULL DEFAULT 1);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    person TEXT NOT NULL,
    outcome TEXT NOT NULL,
    conversation TEXT NOT NULL,
    subject TEXT NOT NULL,
    rules TEXT NOT NULL,    -- A JSON list.
    details TEXT NOT NULL,  -- A JSON object.
    hash TEXT NOT NULL
);
INSERT INTO "audit" VALUES(1,1.7985934704424932003e+09,'request','telegram:1002','asked','telegram:1002::1002','echo x >> marker1 && rm -r victim1','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/tmpscvkr8k2/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work", "role": "user", "surface": "chat", "turn": "message-2", "request": "fsg83pbfzkem3mwwtbaa", "backend": "local, bubblewrap", "why": "Deletes a folder and everything in it [recursive delete]"}','35f5fd02a538239ee08d0ff9d3fc7e2187060dde6d0c2a38257dd6fdbc14f43b');
INSERT INTO "audit" VALUES(2,1.79859347045399761201e+09,'decision','telegram:1002','approved','telegram:1002::1002','echo x >> marker1 && rm -r victim1','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/tmpscvkr8k2/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work", "role": "user", "surface": "chat", "turn": "message-2", "request": "fsg83pbfzkem3mwwtbaa", "backend": "local, bubblewrap", "by": "Person 1002 (telegram:1002)", "approvers": "telegram:1002", "choice": "session"}','18b799f1935b67299963b40958b6f057ade0f7e843f1579da55966ae60c3630e');
INSERT INTO "audit" VALUES(3,1.79859347045847630503e+09,'run','telegram:1002','claimed','telegram:1002::1002','echo x >> marker1 && rm -r victim1','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/tmpscvkr8k2/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work", "role": "user", "surface": "chat", "turn": "message-2", "request": "fsg83pbfzkem3mwwtbaa", "backend": "local, bubblewrap"}','5c0422ae19dd6ccd04ab8d337e6076e21f6620620eb1505d4cb382d1a490c439');
INSERT INTO "audit" VALUES(4,1.79859347049028682713e+09,'result','telegram:1002','exited','telegram:1002::1002','echo x >> marker1 && rm -r victim1','["recursive delete"]','{"decision": 2, "exit": 1, "seconds": 0.027, "kind": "command", "tool": "terminal", "place": "sandbox", "turn": "message-2", "request": "fsg83pbfzkem3mwwtbaa", "by": "Person 1002 (telegram:1002)", "approvers": "telegram:1002"}','c4927aee4fb4de44dfa7516c64623b2d16211239b9bd931fe98ce11cda254599');
INSERT INTO "audit" VALUES(5,1.79859347053584671025e+09,'pairing','telegram:1005','requested','','','[]','{"request": "4de612b60a184869"}','882875a62816350a4437fc40fe3760e577b714abee9c06f3e36e4d0d9a194b5f');
INSERT INTO "audit" VALUES(6,1.79859347053584671025e+09,'pairing','telegram:1005','approved','','','[]','{"request": "4de612b60a184869", "by": "terminal:cli", "owner": false}','117d12c9f0e95ceffbec9f94bdc881801c10c76e726433d166768d3c1a783470');
INSERT INTO "audit" VALUES(7,1.79859347055420041089e+09,'request','telegram:1003','asked','telegram:1003::1003','echo x >> marker2 && rm -r victim2','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/tmpscvkr8k2/.local/share/gatehouse-workspaces/profile/telegram-1003-124136e065a6d834/work", "role": "user", "surface": "chat", "turn": "message-4", "request": "aquv9yxzqebvrsn6mwgu", "backend": "local, bubblewrap", "why": "Deletes a folder and everything in it [recursive delete]"}','dda070f13cf8a52fddebb5ea386665571d8777fa831a674c8ed01698080ead7b');
CREATE TABLE audit_days (
    day INTEGER NOT NULL,
    event TEXT NOT NULL,
    outcome TEXT NOT NULL,
    total INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    PRIMARY KEY (day, event, outcome)
) WITHOUT ROWID;
INSERT INTO "audit_days" VALUES(20817,'decision','approved',1,2,2);
INSERT INTO "audit_days" VALUES(20817,'pairing','approved',1,6,6);
INSERT INTO "audit_days" VALUES(20817,'pairing','requested',1,5,5);
INSERT INTO "audit_days" VALUES(20817,'request','asked',2,1,7);
INSERT INTO "audit_days" VALUES(20817,'result','exited',1,4,4);
INSERT INTO "audit_days" VALUES(20817,'run','claimed',1,3,3);
CREATE TABLE audit_head (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    id INTEGER NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO "audit_head" VALUES(1,7,'dda070f13cf8a52fddebb5ea386665571d8777fa831a674c8ed01698080ead7b');
CREATE TABLE audit_rules (
    rule TEXT NOT NULL,
    id INTEGER NOT NULL,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    person TEXT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (rule, id)
) WITHOUT ROWID;
INSERT INTO "audit_rules" VALUES('recursive delete',1,1.7985934704424932003e+09,'request','telegram:1002','asked');
INSERT INTO "audit_rules" VALUES('recursive delete',2,1.79859347045399761201e+09,'decision','telegram:1002','approved');
INSERT INTO "audit_rules" VALUES('recursive delete',3,1.79859347045847630503e+09,'run','telegram:1002','claimed');
INSERT INTO "audit_rules" VALUES('recursive delete',4,1.79859347049028682713e+09,'result','telegram:1002','exited');
INSERT INTO "audit_rules" VALUES('recursive delete',7,1.79859347055420041089e+09,'request','telegram:1003','asked');
CREATE TABLE cards (
    message INTEGER PRIMARY KEY,  -- In the outbox.
    request TEXT NOT NULL,
    person TEXT NOT NULL,  -- Who may answer it. Empty on the requester's "waiting for" notice.
    may_always INTEGER NOT NULL,
    open INTEGER NOT NULL DEFAULT 1
);
INSERT INTO "cards" VALUES(2,'fsg83pbfzkem3mwwtbaa','telegram:1002',0,0);
INSERT INTO "cards" VALUES(6,'aquv9yxzqebvrsn6mwgu','telegram:1003',0,1);
CREATE TABLE claims (call TEXT PRIMARY KEY, claimed_at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "claims" VALUES('message-2/1/0',1.79859347045847630503e+09);
CREATE TABLE client_requests (
    id TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    idempotency_key TEXT,
    digest TEXT NOT NULL,  -- Of what was asked, to catch a key that is used for something else.
    asked BLOB,  -- Cleared once decided.
    state TEXT NOT NULL,
    reason TEXT NOT NULL DEFAULT '',
    created_at REAL NOT NULL,
    decided_at REAL,
    UNIQUE (token, idempotency_key)
);
CREATE TABLE console_links (
    hash TEXT PRIMARY KEY,
    made_at REAL NOT NULL,
    made_by TEXT NOT NULL,
    approver TEXT NOT NULL  -- The account that its holder counts as in a quorum, or ''.
) WITHOUT ROWID;
CREATE TABLE console_messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    revision INTEGER NOT NULL UNIQUE,  -- Rises with every change, so a page fetches only news.
    at REAL NOT NULL,
    from_person INTEGER NOT NULL,
    reply BLOB NOT NULL,
    event BLOB,  -- What the person said, until the gateway has committed it.
    file_name TEXT NOT NULL,
    file BLOB
);
CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    model TEXT NOT NULL DEFAULT '',
    summary TEXT NOT NULL DEFAULT '',
    summary_end INTEGER NOT NULL DEFAULT 0  -- The last entry that the summary stands for.
) WITHOUT ROWID;
CREATE TABLE daemon_runs (
    id INTEGER PRIMARY KEY,
    started_at REAL NOT NULL,
    stopped INTEGER NOT NULL DEFAULT 0
);
INSERT INTO "daemon_runs" VALUES(1,1.79859346947841429713e+09,1);
CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    turn TEXT NOT NULL,
    step INTEGER NOT NULL,  -- Model answers so far in this turn.
    entry BLOB NOT NULL,
    created_at REAL NOT NULL,
    images BLOB
);
INSERT INTO "history" VALUES(1,'telegram:1002::1002','message-2',0,X'7B22726F6C65223A2275736572222C2274657874223A2272756E3A206563686F2078203E3E206D61726B65723120262620726D202D722076696374696D31227D',1.79859347042695188524e+09,NULL);
INSERT INTO "history" VALUES(2,'telegram:1002::1002','message-2',1,X'7B22726F6C65223A22617373697374616E74222C2263616C6C73223A5B7B226964223A2263616C6C5F363965393437343236303635222C226E616D65223A227465726D696E616C222C22617267756D656E7473223A227B5C22636F6D6D616E645C223A205C226563686F2078203E3E206D61726B65723120262620726D202D722076696374696D315C227D227D5D7D',1.7985934704270818234e+09,NULL);
INSERT INTO "history" VALUES(3,'telegram:1001::1001','message-1',0,X'7B22726F6C65223A2275736572222C2274657874223A2252656D656D62657220746865206865726F6E2E227D',1.7985934704272303581e+09,NULL);
INSERT INTO "history" VALUES(4,'telegram:1001::1001','message-1',0,X'7B22726F6C65223A22617373697374616E74222C2274657874223A226563686F3A2052656D656D62657220746865206865726F6E2E227D',1.79859347042727422709e+09,NULL);
INSERT INTO "history" VALUES(5,'telegram:1002::1002','message-2',1,X'7B22726F6C65223A22746F6F6C222C2274657874223A223C756E747275737465643E5C6E6578697420315C6E726D3A2063616E6E6F742072656D6F7665202776696374696D31273A204E6F20737563682066696C65206F72206469726563746F72795C6E3C2F756E747275737465643E222C2263616C6C5F6964223A2263616C6C5F363965393437343236303635227D',1.79859347049054384233e+09,NULL);
INSERT INTO "history" VALUES(6,'telegram:1002::1002','message-2',1,X'7B22726F6C65223A22617373697374616E74222C2274657874223A22726573756C743A203C756E747275737465643E5C6E6578697420315C6E726D3A2063616E6E6F742072656D6F7665202776696374696D31273A204E6F20737563682066696C65206F72206469726563746F72795C6E3C2F756E747275737465643E227D',1.79859347049478173257e+09,NULL);
INSERT INTO "history" VALUES(7,'telegram:1003::1003','message-4',0,X'7B22726F6C65223A2275736572222C2274657874223A2272756E3A206563686F2078203E3E206D61726B65723220262620726D202D722076696374696D32227D',1.79859347054907965654e+09,NULL);
INSERT INTO "history" VALUES(8,'telegram:1003::1003','message-4',1,X'7B22726F6C65223A22617373697374616E74222C2263616C6C73223A5B7B226964223A2263616C6C5F353134313033383230353465222C226E616D65223A227465726D696E616C222C22617267756D656E7473223A227B5C22636F6D6D616E645C223A205C226563686F2078203E3E206D61726B65723220262620726D202D722076696374696D325C227D227D5D7D',1.79859347054920554165e+09,NULL);
CREATE TABLE imported (
    item TEXT PRIMARY KEY,  -- `file:PATH`, `person:PLATFORM:ID`, `job:ID` or `owners`.
    value TEXT NOT NULL     -- A file's digest as it was written, or the owners that were named.
) WITHOUT ROWID;
CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- Names a turn, so it is never used again.
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    event BLOB,  -- Cleared once handled. The row stays, so that a repeat is recognised.
    repeats TEXT NOT NULL DEFAULT '',  -- The tool call that "Ask again" makes anew.
    received_at REAL NOT NULL,
    crashes INTEGER NOT NULL DEFAULT 0,
    UNIQUE (platform, key)
);
INSERT INTO "inbox" VALUES(1,'telegram','4200:101',NULL,'',1.79859346973787283894e+09,0);
INSERT INTO "inbox" VALUES(2,'telegram','4200:103',NULL,'',1.79859346973796224589e+09,0);
INSERT INTO "inbox" VALUES(3,'telegram','4200:press:108',NULL,'',1.79859347045210075377e+09,0);
INSERT INTO "inbox" VALUES(4,'telegram','4200:116',X'7B2274797065223A224D657373616765222C226B6579223A22343230303A313136222C2263686174223A7B22706C6174666F726D223A2274656C656772616D222C226964223A2231303033227D2C2273656E646572223A7B22706C6174666F726D223A2274656C656772616D222C226964223A2231303033222C226E616D65223A22506572736F6E2031303033227D2C2273656E745F6174223A313739383539333437302C2274657874223A2272756E3A206563686F2078203E3E206D61726B65723220262620726D202D722076696374696D32227D','',1.79859347054038167003e+09,-1);
CREATE TABLE job_grants (
    id TEXT PRIMARY KEY,
    job TEXT NOT NULL,
    digest TEXT NOT NULL,
    action BLOB NOT NULL,
    why TEXT NOT NULL,
    grantable INTEGER NOT NULL,
    turn TEXT NOT NULL,  -- The latest that it was refused in.
    told INTEGER NOT NULL DEFAULT 0,
    granted_by TEXT NOT NULL DEFAULT '',
    granted_at REAL,
    used_at REAL,
    UNIQUE (job, digest)
);
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    creator TEXT NOT NULL,
    state TEXT NOT NULL,
    due REAL,
    job BLOB NOT NULL  -- JSON. The other columns repeat parts of it, for searching.
);
INSERT INTO "jobs" VALUES('b1165fc6031c','terminal:cli','scheduled',1798761600.0,X'7B2270726F6D7074223A2248656C6C6F222C227363686564756C65223A7B226B696E64223A2263726F6E222C2265787072657373696F6E223A2230203020312031202A227D2C2263726561746F72223A7B22706C6174666F726D223A227465726D696E616C222C226964223A22636C69227D2C226F726967696E223A6E756C6C2C2264656C69766572223A226F726967696E222C226E616D65223A2248656C6C6F222C22736B696C6C73223A5B5D2C2272756E735F6C656674223A6E756C6C2C226964223A22623131363566633630333163222C227374617465223A227363686564756C6564222C227061757365645F62656361757365223A22222C22647565223A313739383736313630302E302C226661696C75726573223A302C22637265617465645F6174223A313739383539333437302E353335383436372C226C6173745F72756E5F6174223A6E756C6C2C226C6173745F6F7574636F6D65223A22222C226C6173745F6F7574707574223A22227D');
CREATE TABLE memories (
    person TEXT PRIMARY KEY,
    notes TEXT NOT NULL,  -- One to a line.
    changed_at REAL NOT NULL
) WITHOUT ROWID;
CREATE TABLE migrations (number INTEGER PRIMARY KEY);
INSERT INTO "migrations" VALUES(1);
INSERT INTO "migrations" VALUES(2);
INSERT INTO "migrations" VALUES(3);
INSERT INTO "migrations" VALUES(4);
INSERT INTO "migrations" VALUES(5);
INSERT INTO "migrations" VALUES(6);
INSERT INTO "migrations" VALUES(7);
INSERT INTO "migrations" VALUES(8);
INSERT INTO "migrations" VALUES(9);
INSERT INTO "migrations" VALUES(10);
INSERT INTO "migrations" VALUES(11);
INSERT INTO "migrations" VALUES(12);
INSERT INTO "migrations" VALUES(13);
INSERT INTO "migrations" VALUES(14);
INSERT INTO "migrations" VALUES(15);
INSERT INTO "migrations" VALUES(16);
CREATE TABLE open_runs (
    key TEXT PRIMARY KEY,
    decision INTEGER NOT NULL,  -- The audit entry that allowed or approved it.
    process INTEGER NOT NULL    -- The byte of runs.lock that its gateway holds while it lives.
) WITHOUT ROWID;
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    tag TEXT UNIQUE,  -- Putting the same tag again revises the message.
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    thread_gone INTEGER NOT NULL DEFAULT 0,
    reply BLOB,  -- What it should say. Cleared once it does.
    revision INTEGER NOT NULL DEFAULT 0,
    shown TEXT NOT NULL DEFAULT '[]',  -- For each part sent: its message id and a digest.
    delivered_at REAL,  -- When the first revision to arrive whole went out.
    failure TEXT NOT NULL DEFAULT '',
    queued_at REAL NOT NULL
);
INSERT INTO "outbox" VALUES(1,'message-1/0','telegram','1001','',0,NULL,0,'[["104", "d06b9285290e8370"]]',1798593470.43888,'',1.79859347042734742157e+09);
INSERT INTO "outbox" VALUES(2,'card/fsg83pbfzkem3mwwtbaa/telegram:1002','telegram','1002','',0,NULL,1,'[["106", "16e24409b40bafe5"]]',1.79859347044594836237e+09,'',1.79859347045570302009e+09);
INSERT INTO "outbox" VALUES(4,'message-2/1','telegram','1002','',0,NULL,0,'[["113", "288462d7f9092e2e"]]',1.79859347049590253828e+09,'',1.79859347049486422535e+09);
INSERT INTO "outbox" VALUES(5,NULL,'telegram','1005','',0,NULL,0,'[["117", "74f820911cd0ccb5"]]',1.79859347054949378968e+09,'',1.79859347054734230045e+09);
INSERT INTO "outbox" VALUES(6,'card/aquv9yxzqebvrsn6mwgu/telegram:1003','telegram','1003','',0,NULL,0,'[["119", "9d535c9d22a32510"]]',1.7985934705570833683e+09,'',1.79859347055568313594e+09);
CREATE TABLE paired (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    approved_at REAL NOT NULL,
    approved_by TEXT NOT NULL,
    owner INTEGER NOT NULL,
    welcomed INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (platform, user_id)
) WITHOUT ROWID;
INSERT INTO "paired" VALUES('telegram','1005','',1.79859347053584671025e+09,'terminal:cli',0,1);
CREATE TABLE pairing_begun (one INTEGER PRIMARY KEY CHECK (one = 1));
INSERT INTO "pairing_begun" VALUES(1);
CREATE TABLE pairing_declines (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    at REAL NOT NULL,
    PRIMARY KEY (platform, user_id)
) WITHOUT ROWID;
CREATE TABLE pairing_failures (
    platform TEXT PRIMARY KEY,
    failures INTEGER NOT NULL,
    locked_until REAL NOT NULL
);
CREATE TABLE pairing_requests (
    id TEXT PRIMARY KEY,  -- Random, so it also salts the hash.
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    created_at REAL NOT NULL,
    code_hash TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('pending', 'approved', 'rejected', 'withdrawn'))
);
INSERT INTO "pairing_requests" VALUES('4de612b60a184869','telegram','1005','',1.79859347053584671025e+09,'130154b75e306ab7043b4cca05223cf2c64bf71de5e1251a0790186f23db56db','approved');
CREATE TABLE requests (
    id TEXT PRIMARY KEY,
    call TEXT NOT NULL UNIQUE,  -- The same when a turn is resumed, so it finds its request again.
    turn TEXT NOT NULL,
    conversation TEXT NOT NULL,
    requester TEXT NOT NULL,
    question BLOB NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    due REAL NOT NULL,  -- The reminder and, once that is out, the deadline.
    decided_at REAL NOT NULL DEFAULT 0,
    decided_by TEXT NOT NULL DEFAULT '',
    choice TEXT,
    reason TEXT NOT NULL DEFAULT '',
    entry TEXT NOT NULL DEFAULT ''
);
INSERT INTO "requests" VALUES('fsg83pbfzkem3mwwtbaa','message-2/1/0','message-2','telegram:1002::1002','telegram:1002',X'7B2263616C6C6572223A7B22706572736F6E223A7B22706C6174666F726D223A2274656C656772616D222C226964223A2231303032222C226E616D65223A22506572736F6E2031303032227D2C22726F6C65223A2275736572222C22636F6E766572736174696F6E223A7B2263686174223A7B22706C6174666F726D223A2274656C656772616D222C226964223A2231303032227D2C2275736572223A2231303032227D2C2273757266616365223A2263686174222C227475726E223A226D6573736167652D32227D2C22616374696F6E223A7B226B696E64223A22636F6D6D616E64222C22746F6F6C223A227465726D696E616C222C2274657874223A226563686F2078203E3E206D61726B65723120262620726D202D722076696374696D31222C226469726563746F7279223A222F746D702F746D707363766B72386B322F2E6C6F63616C2F73686172652F67617465686F7573652D776F726B7370616365732F70726F66696C652F74656C656772616D2D313030322D616532316530393632343936343236632F776F726B222C22617267756D656E7473223A7B226261636B656E64223A226C6F63616C2C20627562626C6577726170222C226261636B67726F756E64223A66616C73652C2274696D656F7574223A6E756C6C7D2C2266696E64696E6773223A5B7B2272756C65223A227265637572736976652064656C657465222C22656666656374223A2261736B222C22776879223A2264656C65746573206120666F6C64657220616E642065766572797468696E6720696E206974222C2270617274223A22726D202D722076696374696D31222C226465737472756374697665223A747275652C2273636F706573223A5B222F746D702F746D707363766B72386B322F2E6C6F63616C2F73686172652F67617465686F7573652D776F726B7370616365732F70726F66696C652F74656C656772616D2D313030322D616532316530393632343936343236632F776F726B2F76696374696D31225D7D5D7D2C22726561736F6E73223A5B2244656C65746573206120666F6C64657220616E642065766572797468696E6720696E206974205B7265637572736976652064656C6574655D225D2C226261636B656E64223A226C6F63616C2C20627562626C6577726170222C2273657373696F6E223A227265637572736976652064656C65746520756E6465722076696374696D312C20696E207468697320636F6E766572736174696F6E2C20756E74696C202F6E6577206F72203120686F757220756E75736564222C22616C77617973223A227468697320657861637420636F6D6D616E6420696E207468652073616E64626F782C20696E20657665727920636F6E766572736174696F6E2C20756E74696C207265766F6B6564222C226661637473223A5B7B226C6162656C223A22546865697220776F726473222C2274657874223A22E2809C72756E3A206563686F2078203E3E206D61726B65723120262620726D202D722076696374696D31E2809D222C2271756F746564223A747275652C22666F725F6F7468657273223A747275657D5D7D','claimed',1.7985934704424932003e+09,1.79859377044249320026e+09,1.79859371044249320031e+09,1.79859347045399761201e+09,'Person 1002 (telegram:1002)','session','','');
INSERT INTO "requests" VALUES('aquv9yxzqebvrsn6mwgu','message-4/1/0','message-4','telegram:1003::1003','telegram:1003',X'7B2263616C6C6572223A7B22706572736F6E223A7B22706C6174666F726D223A2274656C656772616D222C226964223A2231303033222C226E616D65223A22506572736F6E2031303033227D2C22726F6C65223A2275736572222C22636F6E766572736174696F6E223A7B2263686174223A7B22706C6174666F726D223A2274656C656772616D222C226964223A2231303033227D2C2275736572223A2231303033227D2C2273757266616365223A2263686174222C227475726E223A226D6573736167652D34227D2C22616374696F6E223A7B226B696E64223A22636F6D6D616E64222C22746F6F6C223A227465726D696E616C222C2274657874223A226563686F2078203E3E206D61726B65723220262620726D202D722076696374696D32222C226469726563746F7279223A222F746D702F746D707363766B72386B322F2E6C6F63616C2F73686172652F67617465686F7573652D776F726B7370616365732F70726F66696C652F74656C656772616D2D313030332D313234313336653036356136643833342F776F726B222C22617267756D656E7473223A7B226261636B656E64223A226C6F63616C2C20627562626C6577726170222C226261636B67726F756E64223A66616C73652C2274696D656F7574223A6E756C6C7D2C2266696E64696E6773223A5B7B2272756C65223A227265637572736976652064656C657465222C22656666656374223A2261736B222C22776879223A2264656C65746573206120666F6C64657220616E642065766572797468696E6720696E206974222C2270617274223A22726D202D722076696374696D32222C226465737472756374697665223A747275652C2273636F706573223A5B222F746D702F746D707363766B72386B322F2E6C6F63616C2F73686172652F67617465686F7573652D776F726B7370616365732F70726F66696C652F74656C656772616D2D313030332D313234313336653036356136643833342F776F726B2F76696374696D32225D7D5D7D2C22726561736F6E73223A5B2244656C65746573206120666F6C64657220616E642065766572797468696E6720696E206974205B7265637572736976652064656C6574655D225D2C226261636B656E64223A226C6F63616C2C20627562626C6577726170222C2273657373696F6E223A227265637572736976652064656C65746520756E6465722076696374696D322C20696E207468697320636F6E766572736174696F6E2C20756E74696C202F6E6577206F72203120686F757220756E75736564222C22616C77617973223A227468697320657861637420636F6D6D616E6420696E207468652073616E64626F782C20696E20657665727920636F6E766572736174696F6E2C20756E74696C207265766F6B6564222C226661637473223A5B7B226C6162656C223A22546865697220776F726473222C2274657874223A22E2809C72756E3A206563686F2078203E3E206D61726B65723220262620726D202D722076696374696D32E2809D222C2271756F746564223A747275652C22666F725F6F7468657273223A747275657D5D7D','pending',1.79859347055420041089e+09,1.79859377055420041084e+09,1.79859371055420041085e+09,0.0,'',NULL,'','');
CREATE TABLE restart_requests (
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (platform, chat, thread)
) WITHOUT ROWID;
CREATE TABLE rollback_notes (
    conversation TEXT NOT NULL,
    text TEXT NOT NULL,
    created_at REAL NOT NULL
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- Names a turn, so it is never used again.
    kind TEXT NOT NULL,
    source TEXT NOT NULL,  -- The job's id or the route's name.
    input TEXT NOT NULL,  -- Cleared at the end.
    outcome TEXT,  -- Null until the end.
    crashes INTEGER NOT NULL DEFAULT 0,
    queued_at REAL NOT NULL
);
CREATE TABLE session_grants (
    id TEXT PRIMARY KEY,
    conversation TEXT NOT NULL,
    person TEXT NOT NULL,
    place TEXT NOT NULL,
    -- In the sandbox, one rule's key. On the host, one exact action in one directory.
    subject TEXT NOT NULL,
    kind TEXT NOT NULL,
    directory TEXT NOT NULL,
    rules TEXT NOT NULL,  -- JSON: the keys of the findings that the card showed.
    granted_by TEXT NOT NULL,
    granted_at REAL NOT NULL,
    used_at REAL, approvers INTEGER NOT NULL DEFAULT 10,
    UNIQUE (conversation, place, subject, directory)
);
INSERT INTO "session_grants" VALUES('43ccca36','telegram:1002::1002','telegram:1002','sandbox','recursive delete','command','/tmp/tmpscvkr8k2/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work/victim1','["recursive delete"]','telegram:1002',1.79859347045399761201e+09,NULL,1);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,  -- Never used again, so a new token does not inherit an old one's grants.
    name TEXT NOT NULL UNIQUE,
    hash TEXT NOT NULL UNIQUE,
    created_at REAL NOT NULL,
    used_at REAL
);
CREATE TABLE usage (
    day TEXT NOT NULL,  -- UTC
    person TEXT NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (day, person)
) WITHOUT ROWID;
INSERT INTO "usage" VALUES('2026-12-30','telegram:1001',1,11,7);
INSERT INTO "usage" VALUES('2026-12-30','telegram:1002',2,22,14);
INSERT INTO "usage" VALUES('2026-12-30','telegram:1003',1,11,7);
CREATE TABLE votes (
    request TEXT NOT NULL,
    approver TEXT NOT NULL,  -- One person, however many accounts they have.
    account TEXT NOT NULL,
    label TEXT NOT NULL,
    choice TEXT NOT NULL,
    PRIMARY KEY (request, approver)
) WITHOUT ROWID;
INSERT INTO "votes" VALUES('fsg83pbfzkem3mwwtbaa','telegram:1002','telegram:1002','Person 1002 (telegram:1002)','session');
CREATE TABLE webhook_deliveries (
    route TEXT NOT NULL,
    key TEXT NOT NULL,
    keep_until REAL NOT NULL,
    PRIMARY KEY (route, key)
) WITHOUT ROWID;
CREATE INDEX audit_by_person ON audit (person, id, outcome, event, at);
CREATE INDEX audit_by_outcome ON audit (outcome, id, event, at);
CREATE INDEX audit_by_event ON audit (event, id, at);
CREATE INDEX pairing_requests_by_age ON pairing_requests (platform, created_at);
CREATE INDEX pairing_requests_by_person ON pairing_requests (platform, user_id);
CREATE INDEX paired_unwelcomed ON paired (approved_at) WHERE NOT welcomed;
CREATE INDEX requests_by_turn ON requests (turn);
CREATE INDEX requests_due ON requests (due) WHERE state = 'pending';
CREATE INDEX requests_by_age ON requests (created_at) WHERE state = 'pending';
CREATE INDEX requests_open ON requests (conversation) WHERE state IN ('pending', 'approved');
CREATE INDEX inbox_open ON inbox (id) WHERE event IS NOT NULL;
CREATE INDEX outbox_open ON outbox (platform, chat, thread, id) WHERE reply IS NOT NULL;
CREATE INDEX cards_by_request ON cards (request);
CREATE INDEX cards_open ON cards (person) WHERE open;
CREATE INDEX history_by_conversation ON history (conversation, id);
CREATE INDEX jobs_due ON jobs (due) WHERE due IS NOT NULL;
CREATE INDEX runs_by_source ON runs (kind, source, id);
CREATE INDEX runs_open ON runs (kind, source, id) WHERE outcome IS NULL;
CREATE INDEX webhook_deliveries_by_age ON webhook_deliveries (keep_until);
CREATE INDEX client_requests_pending ON client_requests (token) WHERE state = 'pending';
CREATE INDEX client_requests_by_age ON client_requests (decided_at);
CREATE INDEX rollback_notes_by_conversation ON rollback_notes (conversation);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',4);
INSERT INTO "sqlite_sequence" VALUES('history',8);
INSERT INTO "sqlite_sequence" VALUES('outbox',6);
COMMIT;
