BEGIN TRANSACTION;
CREATE TABLE adapter_state (
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (platform, key)
) WITHOUT ROWID;
INSERT INTO "adapter_state" VALUES('(gateway)','policy','{"model.default": "stand-in", "model.provider": "custom", "model.base_url": "http://127.0.0.1:46297/v1", "model.api_key": "[REDACTED]", "model.api_mode": null, "model.context_length": null, "model.max_tokens": null, "providers": {}, "fallback_providers": [], "auxiliary.approval": null, "auxiliary.vision": null, "auxiliary.transcription": null, "agent.kind": "builtin", "agent.acp.command": "", "agent.acp.args": [], "agent.acp.env": [], "agent.acp.state": "", "agent.acp.state_env": [], "agent.acp.readable": [], "agent.acp.idle_seconds": 900, "agent.acp.turn_seconds": 3600, "agent.acp.max_processes": 8, "agent.max_turns": 90, "agent.max_repeats": 4, "agent.turn_tokens": 2000000, "agent.daily_tokens": 10000000, "approvals.mode": "manual", "approvals.timeout": 300, "approvals.session_idle": 3600, "approvals.cron_mode": "deny", "approvals.single_query_mode": "deny", "approvals.unattended_mode": "deny", "approvals.yolo": false, "approvals.deny": [], "approvals.ask": [], "approvals.rules": [], "approvals.approvers": {}, "approvals.quorum": 1, "approvals.mcp_reload_confirm": true, "approvals.destructive_slash_confirm": true, "command_allowlist": ["rm -rf build/*"], "security.redact_secrets": true, "security.allow_private_urls": false, "security.website_blocklist.enabled": false, "security.website_blocklist.domains": [], "security.website_blocklist.shared_files": [], "security.write_safe_root": "", "security.tirith_enabled": false, "security.tirith_path": "tirith", "security.tirith_timeout": 5, "security.tirith_fail_open": true, "security.acked_advisories": [], "security.allow_lazy_installs": true, "terminal.backend": "local", "terminal.cwd": "/tmp/released/work", "terminal.timeout": 180, "terminal.sandbox": "auto", "terminal.network": true, "terminal.writable": [], "terminal.readable": [], "terminal.env_passthrough": [], "terminal.credential_files": [], "terminal.lifetime_seconds": 300, "terminal.container_cpu": 1, "terminal.container_memory": 5120, "terminal.container_disk": 51200, "terminal.container_persistent": true, "terminal.docker_image": "nikolaik/python-nodejs:python3.11-nodejs20", "terminal.docker_forward_env": [], "terminal.docker_env": {}, "terminal.docker_volumes": [], "terminal.docker_network": true, "terminal.docker_extra_args": [], "terminal.singularity_image": "docker://nikolaik/python-nodejs:python3.11-nodejs20", "terminal.modal_image": "nikolaik/python-nodejs:python3.11-nodejs20", "terminal.daytona_image": "nikolaik/python-nodejs:python3.11-nodejs20", "terminal.vercel_sandbox_image": "", "terminal.ssh_host": "", "terminal.ssh_user": "", "terminal.ssh_port": 22, "terminal.ssh_key": "", "terminal.ssh_known_hosts": "", "gateway.owners": ["telegram:1001"], "gateway.open_role": "guest", "gateway.allowed_users": [], "gateway.allow_all_users": false, "gateway.stale_after": 3600, "gateway.attachment_mb": 20, "gateway.drain_seconds": 0, "gateway.http_host": "127.0.0.1", "gateway.http_port": 0, "gateway.console": true, "gateway.console_url": "", "gateway.retention_days": 0, "gateway.log_level": "info", "platforms.telegram.enabled": null, "platforms.telegram.token": "[REDACTED]", "platforms.telegram.base_url": "http://127.0.0.1:40631/bot", "platforms.telegram.home_channel": "", "platforms.telegram.allow_from": ["1001", "1002", "1003"], "platforms.telegram.allow_all_users": false, "platforms.telegram.allow_admin_from": [], "platforms.telegram.group_allow_from": [], "platforms.telegram.group_allowed_chats": [], "platforms.telegram.allowed_roles": [], "platforms.telegram.allowed_channels": [], "platforms.telegram.ignored_channels": [], "platforms.telegram.free_response_channels": [], "platforms.telegram.require_mention": true, "platforms.telegram.allow_bots": "none", "platforms.telegram.unauthorized_dm_behavior": "pair", "platforms.telegram.env_passthrough": [], "platforms.telegram.extra": {}, "platforms.telegram.base_file_url": "", "platforms.telegram.proxy": "", "platforms.telegram.webhook_url": "", "platforms.telegram.webhook_host": "127.0.0.1", "platforms.telegram.webhook_port": 8443, "platforms.telegram.webhook_secret": "", "platforms.discord.enabled": null, "platforms.discord.token": "", "platforms.discord.base_url": "", "platforms.discord.home_channel": "", "platforms.discord.allow_from": [], "platforms.discord.allow_all_users": false, "platforms.discord.allow_admin_from": [], "platforms.discord.group_allow_from": [], "platforms.discord.group_allowed_chats": [], "platforms.discord.allowed_roles": [], "platforms.discord.allowed_channels": [], "platforms.discord.ignored_channels": [], "platforms.discord.free_response_channels": [], "platforms.discord.require_mention": true, "platforms.discord.allow_bots": "none", "platforms.discord.unauthorized_dm_behavior": null, "platforms.discord.env_passthrough": [], "platforms.discord.extra": {}, "platforms.discord.gateway_url": "", "platforms.discord.auto_thread": false, "platforms.slack.enabled": null, "platforms.slack.token": "", "platforms.slack.base_url": "", "platforms.slack.home_channel": "", "platforms.slack.allow_from": [], "platforms.slack.allow_all_users": false, "platforms.slack.allow_admin_from": [], "platforms.slack.group_allow_from": [], "platforms.slack.group_allowed_chats": [], "platforms.slack.allowed_roles": [], "platforms.slack.allowed_channels": [], "platforms.slack.ignored_channels": [], "platforms.slack.free_response_channels": [], "platforms.slack.require_mention": true, "platforms.slack.allow_bots": "none", "platforms.slack.unauthorized_dm_behavior": null, "platforms.slack.env_passthrough": [], "platforms.slack.extra": {}, "platforms.slack.app_token": "", "platforms.email.enabled": null, "platforms.email.token": "", "platforms.email.base_url": "", "platforms.email.home_channel": "", "platforms.email.allow_from": [], "platforms.email.allow_all_users": false, "platforms.email.allow_admin_from": [], "platforms.email.group_allow_from": [], "platforms.email.group_allowed_chats": [], "platforms.email.allowed_roles": [], "platforms.email.allowed_channels": [], "platforms.email.ignored_channels": [], "platforms.email.free_response_channels": [], "platforms.email.require_mention": true, "platforms.email.allow_bots": "none", "platforms.email.unauthorized_dm_behavior": null, "platforms.email.env_passthrough": [], "platforms.email.extra": {}, "platforms.email.address": "", "platforms.email.username": "", "platforms.email.password": "", "platforms.email.authserv_id": "", "platforms.email.imap_host": "", "platforms.email.imap_port": 993, "platforms.email.imap_security": null, "platforms.email.smtp_host": "", "platforms.email.smtp_port": 587, "platforms.email.smtp_security": null, "platforms.email.ca_file": "", "platforms.email.folder": "INBOX", "platforms.email.poll_interval": 15, "platforms.email.mails_per_hour": 30, "platforms.whatsapp.enabled": null, "platforms.whatsapp.token": "", "platforms.whatsapp.base_url": "https://graph.facebook.com", "platforms.whatsapp.home_channel": "", "platforms.whatsapp.allow_from": [], "platforms.whatsapp.allow_all_users": false, "platforms.whatsapp.allow_admin_from": [], "platforms.whatsapp.group_allow_from": [], "platforms.whatsapp.group_allowed_chats": [], "platforms.whatsapp.allowed_roles": [], "platforms.whatsapp.allowed_channels": [], "platforms.whatsapp.ignored_channels": [], "platforms.whatsapp.free_response_channels": [], "platforms.whatsapp.require_mention": true, "platforms.whatsapp.allow_bots": "none", "platforms.whatsapp.unauthorized_dm_behavior": null, "platforms.whatsapp.env_passthrough": [], "platforms.whatsapp.extra": {}, "platforms.whatsapp.api_version": "v24.0", "platforms.whatsapp.phone_number_id": "", "platforms.whatsapp.app_secret": "", "platforms.whatsapp.verify_token": "", "platforms.whatsapp.webhook_host": "127.0.0.1", "platforms.whatsapp.webhook_port": 8090, "platforms.whatsapp.webhook_path": "/whatsapp/webhook", "platforms.whatsapp.dm_policy": "pairing", "platforms.whatsapp.template": "", "platforms.whatsapp.template_language": "en_US", "platforms.webhook.enabled": null, "platforms.webhook.token": "", "platforms.webhook.base_url": "", "platforms.webhook.home_channel": "", "platforms.webhook.allow_from": [], "platforms.webhook.allow_all_users": false, "platforms.webhook.allow_admin_from": [], "platforms.webhook.group_allow_from": [], "platforms.webhook.group_allowed_chats": [], "platforms.webhook.allowed_roles": [], "platforms.webhook.allowed_channels": [], "platforms.webhook.ignored_channels": [], "platforms.webhook.free_response_channels": [], "platforms.webhook.require_mention": true, "platforms.webhook.allow_bots": "none", "platforms.webhook.unauthorized_dm_behavior": null, "platforms.webhook.env_passthrough": [], "platforms.webhook.extra": {}, "platforms.webhook.host": "127.0.0.1", "platforms.webhook.port": 8644, "platforms.webhook.secret": "", "platforms.webhook.rate_limit": 30, "platforms.webhook.max_body_bytes": 1048576, "platforms.webhook.routes": {}, "platforms.api_server.enabled": null, "platforms.api_server.token": "", "platforms.api_server.base_url": "", "platforms.api_server.home_channel": "", "platforms.api_server.allow_from": [], "platforms.api_server.allow_all_users": false, "platforms.api_server.allow_admin_from": [], "platforms.api_server.group_allow_from": [], "platforms.api_server.group_allowed_chats": [], "platforms.api_server.allowed_roles": [], "platforms.api_server.allowed_channels": [], "platforms.api_server.ignored_channels": [], "platforms.api_server.free_response_channels": [], "platforms.api_server.require_mention": true, "platforms.api_server.allow_bots": "none", "platforms.api_server.unauthorized_dm_behavior": null, "platforms.api_server.env_passthrough": [], "platforms.api_server.extra": {}, "platforms.api_server.host": "127.0.0.1", "platforms.api_server.port": 8642, "platforms.api_server.key": "", "platforms.api_server.cors_origins": [], "platforms.api_server.model_name": "gatehouse", "web.backend": "", "web.search_backend": "", "web.base_url": "", "web.timeout": 30, "web.browser_path": "", "web.browser_idle": 300, "web.browser_sandbox": true, "mcp_servers": {}, "skills.external_dirs": [], "display.file_mutation_verifier": true, "timezone": "", "unauthorized_dm_behavior": null, "unauthorized_dm_decline_message": "Sorry, I can only chat with my owner."}');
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
);
INSERT INTO "allowlist_entries" VALUES('rm -rf build/*','always','sandbox','command','','["recursive delete"]','telegram:1001',1798279146.27497,NULL,NULL);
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
INSERT INTO "audit" VALUES(1,1.79827914195298743248e+09,'pairing','telegram:1009','requested','','','[]','{"request": "9af1d323301db510"}','ca67473a7e0056a4d0bc674abbcf3905f956b12742fe21d0bd70d907136a1b21');
INSERT INTO "audit" VALUES(2,1.79827914278302288053e+09,'pairing','telegram:1009','approved','','','[]','{"request": "9af1d323301db510", "by": "terminal:root", "owner": false}','787aa07e245c61fd1415932fc88887a1d0e26811861d1ae5f3c6848a66b4d6ae');
INSERT INTO "audit" VALUES(3,1.79827914294262433052e+09,'job','telegram:1009','added','','Water the plants','[]','{"job": "beb8f05d186e", "schedule": "every 30d", "deliver": "origin"}','e2894596af9f8dec835849228a910654797acb6ee75025b508c8b0e08ab048ca');
INSERT INTO "audit" VALUES(4,1.79827914600805211062e+09,'request','telegram:1002','asked','telegram:1002::1002','rm -rf session','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work", "role": "user", "surface": "chat", "request": "agu9unabxkfxveh4raek", "backend": "local, bubblewrap", "why": "Deletes a folder and everything in it [recursive delete]"}','a29bc6e2e24aee3bc2d9e8eef3dfcec75d7b4ee89e32889cb2dad4100c2d6471');
INSERT INTO "audit" VALUES(5,1.79827914604160451887e+09,'decision','telegram:1002','approved','telegram:1002::1002','rm -rf session','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work", "role": "user", "surface": "chat", "request": "agu9unabxkfxveh4raek", "backend": "local, bubblewrap", "by": "Person 1002 (telegram:1002)", "choice": "session"}','f958a5ba2751a423d6706435b14733482f1301118b9137b5cb06b88473a833d5');
INSERT INTO "audit" VALUES(6,1.79827914604730653759e+09,'run','telegram:1002','claimed','telegram:1002::1002','rm -rf session','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work", "role": "user", "surface": "chat", "request": "agu9unabxkfxveh4raek", "backend": "local, bubblewrap"}','008e665b20154ad20026bda395d4bc113a73fd54b8dd074019b1fab1a5d3de25');
INSERT INTO "audit" VALUES(7,1.79827914624821472164e+09,'request','telegram:1001','asked','telegram:1001::1001','rm -rf build/*','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/work", "role": "owner", "surface": "chat", "request": "36t2gndxstysjmrarqku", "backend": "local, bubblewrap", "why": "Deletes a folder and everything in it [recursive delete]"}','70308e63cf4838f4d2fe0d44c118ee5bc7542e99e545abe5e13fd18997d47750');
INSERT INTO "audit" VALUES(8,1798279146.27497,'decision','telegram:1001','approved','telegram:1001::1001','rm -rf build/*','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/work", "role": "owner", "surface": "chat", "request": "36t2gndxstysjmrarqku", "backend": "local, bubblewrap", "by": "Person 1001 (telegram:1001)", "choice": "always"}','397b75e457d7ba1faae0fd2ac5386e0b1bca3a4ec049e91a086b08cc281f317d');
INSERT INTO "audit" VALUES(9,1.79827914644610500332e+09,'run','telegram:1001','claimed','telegram:1001::1001','rm -rf build/*','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/work", "role": "owner", "surface": "chat", "request": "36t2gndxstysjmrarqku", "backend": "local, bubblewrap"}','bfeba596368f41766bfb608bd467e7b2b0b7728ff6c59aa87fd6bc159a2dc0aa');
INSERT INTO "audit" VALUES(10,1.79827914668602752688e+09,'request','telegram:1001','asked','telegram:1001::1001','echo x >> marker1 && rm -r victim1','["recursive delete"]','{"kind": "command", "tool": "terminal", "place": "sandbox", "directory": "/tmp/released/work", "role": "owner", "surface": "chat", "request": "twpabq54mfath7v6kntb", "backend": "local, bubblewrap", "why": "Deletes a folder and everything in it [recursive delete]"}','f16603952ffb6ac01036cdf4d8bfa035b2412dc5c6098ac016e4a3abcd77a608');
INSERT INTO "audit" VALUES(11,1.79827914710277462009e+09,'policy','','loosened','','command_allowlist: added ["rm -rf build/*"] (config.yaml:26)','[]','{}','8b92cb9c14cad0ffd8148b7c28cb1143149f6e3354914f0b675d745015ed5a37');
CREATE TABLE audit_days (
    day INTEGER NOT NULL,
    event TEXT NOT NULL,
    outcome TEXT NOT NULL,
    total INTEGER NOT NULL,
    first_id INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    PRIMARY KEY (day, event, outcome)
) WITHOUT ROWID;
INSERT INTO "audit_days" VALUES(20813,'decision','approved',2,5,8);
INSERT INTO "audit_days" VALUES(20813,'job','added',1,3,3);
INSERT INTO "audit_days" VALUES(20813,'pairing','approved',1,2,2);
INSERT INTO "audit_days" VALUES(20813,'pairing','requested',1,1,1);
INSERT INTO "audit_days" VALUES(20813,'policy','loosened',1,11,11);
INSERT INTO "audit_days" VALUES(20813,'request','asked',3,4,10);
INSERT INTO "audit_days" VALUES(20813,'run','claimed',2,6,9);
CREATE TABLE audit_head (
    one INTEGER PRIMARY KEY CHECK (one = 1),
    id INTEGER NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO "audit_head" VALUES(1,11,'8b92cb9c14cad0ffd8148b7c28cb1143149f6e3354914f0b675d745015ed5a37');
CREATE TABLE audit_rules (
    rule TEXT NOT NULL,
    id INTEGER NOT NULL,
    at REAL NOT NULL,
    event TEXT NOT NULL,
    person TEXT NOT NULL,
    outcome TEXT NOT NULL,
    PRIMARY KEY (rule, id)
) WITHOUT ROWID;
INSERT INTO "audit_rules" VALUES('recursive delete',4,1.79827914600805211062e+09,'request','telegram:1002','asked');
INSERT INTO "audit_rules" VALUES('recursive delete',5,1.79827914604160451887e+09,'decision','telegram:1002','approved');
INSERT INTO "audit_rules" VALUES('recursive delete',6,1.79827914604730653759e+09,'run','telegram:1002','claimed');
INSERT INTO "audit_rules" VALUES('recursive delete',7,1.79827914624821472164e+09,'request','telegram:1001','asked');
INSERT INTO "audit_rules" VALUES('recursive delete',8,1798279146.27497,'decision','telegram:1001','approved');
INSERT INTO "audit_rules" VALUES('recursive delete',9,1.79827914644610500332e+09,'run','telegram:1001','claimed');
INSERT INTO "audit_rules" VALUES('recursive delete',10,1.79827914668602752688e+09,'request','telegram:1001','asked');
CREATE TABLE cards (
    message INTEGER PRIMARY KEY,  -- In the outbox.
    request TEXT NOT NULL,
    person TEXT NOT NULL,  -- Who may answer it. Empty on the requester's "waiting for" notice.
    may_always INTEGER NOT NULL,
    open INTEGER NOT NULL DEFAULT 1
);
INSERT INTO "cards" VALUES(5,'agu9unabxkfxveh4raek','telegram:1002',0,0);
INSERT INTO "cards" VALUES(8,'36t2gndxstysjmrarqku','telegram:1001',1,0);
INSERT INTO "cards" VALUES(11,'twpabq54mfath7v6kntb','telegram:1001',1,1);
CREATE TABLE claims (call TEXT PRIMARY KEY, claimed_at REAL NOT NULL) WITHOUT ROWID;
INSERT INTO "claims" VALUES('message-3/1/0',1.79827914604730653759e+09);
INSERT INTO "claims" VALUES('message-5/1/0',1.79827914644610500332e+09);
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
INSERT INTO "daemon_runs" VALUES(1,1.79827914100911188128e+09,0);
CREATE TABLE history (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    conversation TEXT NOT NULL,
    turn TEXT NOT NULL,
    step INTEGER NOT NULL,  -- Model answers so far in this turn.
    entry BLOB NOT NULL,
    created_at REAL NOT NULL,
    images BLOB
);
INSERT INTO "history" VALUES(1,'telegram:1003::1003','message-1',0,CAST('{"role":"user","text":"Remember the heron."}' AS BLOB),1.7982791459712245464e+09,NULL);
INSERT INTO "history" VALUES(2,'telegram:1003::1003','message-1',0,CAST('{"role":"assistant","text":"echo: Remember the heron."}' AS BLOB),1.79827914597133898732e+09,NULL);
INSERT INTO "history" VALUES(3,'telegram:1002::1002','message-3',0,CAST('{"role":"user","text":"run: rm -rf session"}' AS BLOB),1.79827914599121308327e+09,NULL);
INSERT INTO "history" VALUES(4,'telegram:1002::1002','message-3',1,CAST('{"role":"assistant","calls":[{"id":"call_c5c83f6c9937","name":"terminal","arguments":"{\"command\": \"rm -rf session\"}"}]}' AS BLOB),1.79827914599125528337e+09,NULL);
INSERT INTO "history" VALUES(5,'telegram:1002::1002','message-3',1,CAST('{"role":"tool","text":"<untrusted>\nexit 0\n</untrusted>","call_id":"call_c5c83f6c9937"}' AS BLOB),1.79827914610506463047e+09,NULL);
INSERT INTO "history" VALUES(6,'telegram:1002::1002','message-3',1,CAST('{"role":"assistant","text":"result: <untrusted>\nexit 0\n</untrusted>"}' AS BLOB),1.79827914610996222495e+09,NULL);
INSERT INTO "history" VALUES(7,'telegram:1001::1001','message-5',0,CAST('{"role":"user","text":"run: rm -rf build/*"}' AS BLOB),1.7982791462356629372e+09,NULL);
INSERT INTO "history" VALUES(8,'telegram:1001::1001','message-5',1,CAST('{"role":"assistant","calls":[{"id":"call_cc21ef79ed88","name":"terminal","arguments":"{\"command\": \"rm -rf build/*\"}"}]}' AS BLOB),1.79827914623574542998e+09,NULL);
INSERT INTO "history" VALUES(9,'telegram:1001::1001','message-5',1,CAST('{"role":"tool","text":"<untrusted>\nexit 0\n</untrusted>","call_id":"call_cc21ef79ed88"}' AS BLOB),1.79827914656667828558e+09,NULL);
INSERT INTO "history" VALUES(10,'telegram:1001::1001','message-5',1,CAST('{"role":"assistant","text":"result: <untrusted>\nexit 0\n</untrusted>"}' AS BLOB),1.79827914658875679968e+09,NULL);
INSERT INTO "history" VALUES(11,'telegram:1001::1001','message-7',0,CAST('{"role":"user","text":"run: echo x >> marker1 && rm -r victim1"}' AS BLOB),1.79827914666016387941e+09,NULL);
INSERT INTO "history" VALUES(12,'telegram:1001::1001','message-7',1,CAST('{"role":"assistant","calls":[{"id":"call_ed4e27cfcd25","name":"terminal","arguments":"{\"command\": \"echo x >> marker1 && rm -r victim1\"}"}]}' AS BLOB),1.79827914666020393374e+09,NULL);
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
INSERT INTO "inbox" VALUES(1,'telegram','4200:101',NULL,'',1.79827914194534492497e+09,0);
INSERT INTO "inbox" VALUES(2,'telegram','4200:111',NULL,'',1.79827914293116116525e+09,0);
INSERT INTO "inbox" VALUES(3,'telegram','4200:113',NULL,'',1.79827914296583366397e+09,0);
INSERT INTO "inbox" VALUES(4,'telegram','4200:press:120',NULL,'',1798279146.03926,0);
INSERT INTO "inbox" VALUES(5,'telegram','4200:128',NULL,'',1.79827914620890569686e+09,0);
INSERT INTO "inbox" VALUES(6,'telegram','4200:press:131',NULL,'',1.79827914627122497563e+09,0);
INSERT INTO "inbox" VALUES(7,'telegram','4200:139',CAST('{"type":"Message","key":"4200:139","chat":{"platform":"telegram","id":"1001"},"sender":{"platform":"telegram","id":"1001","name":"Person 1001"},"sent_at":1798279146,"text":"run: echo x >> marker1 && rm -r victim1"}' AS BLOB),'',1.79827914662601542469e+09,0);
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
INSERT INTO "jobs" VALUES('beb8f05d186e','telegram:1009','scheduled',1800871142.0,CAST('{"prompt":"Water the plants","schedule":{"kind":"interval","at":1798279142,"seconds":2592000},"creator":{"platform":"telegram","id":"1009","name":"Person 1009"},"origin":{"platform":"telegram","id":"1009"},"deliver":"origin","name":"Water the plants","skills":[],"runs_left":null,"id":"beb8f05d186e","state":"scheduled","paused_because":"","due":1800871142,"failures":0,"created_at":1798279142.9426243,"last_run_at":null,"last_outcome":"","last_output":""}' AS BLOB));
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
INSERT INTO "outbox" VALUES(1,'pairing/9af1d323301db510/telegram:1001','telegram','1001','',0,NULL,0,'[["104", "a7d96c143bf9727f"]]',1.7982791420010306835e+09,'',1.79827914195440077783e+09);
INSERT INTO "outbox" VALUES(2,NULL,'telegram','1009','',0,NULL,0,'[["108", "74f820911cd0ccb5"]]',1.79827914287240552904e+09,'',1.79827914286602354044e+09);
INSERT INTO "outbox" VALUES(3,NULL,'telegram','1009','',0,NULL,0,'[["114", "8f255d8a4ad9c9d5"]]',1.79827914295291566848e+09,'',1.79827914294458746907e+09);
INSERT INTO "outbox" VALUES(4,'message-1/0','telegram','1003','',0,NULL,0,'[["116", "d06b9285290e8370"]]',1.79827914598481965061e+09,'',1.79827914597146081921e+09);
INSERT INTO "outbox" VALUES(5,'card/agu9unabxkfxveh4raek/telegram:1002','telegram','1002','',0,NULL,1,'[["118", "008589a94fe5b5d4"]]',1.79827914602355337135e+09,'',1.79827914604292917249e+09);
INSERT INTO "outbox" VALUES(7,'message-3/1','telegram','1002','',0,NULL,0,'[["125", "ac5006a72a518420"]]',1798279146.11179,'',1.79827914611006760593e+09);
INSERT INTO "outbox" VALUES(8,'card/36t2gndxstysjmrarqku/telegram:1001','telegram','1001','',0,NULL,1,'[["129", "17d29136e80ff6f2"]]',1.79827914625152516367e+09,'',1.79827914627604246132e+09);
INSERT INTO "outbox" VALUES(10,'message-5/1','telegram','1001','',0,NULL,0,'[["136", "ac5006a72a518420"]]',1.79827914659148645399e+09,'',1.79827914658885622029e+09);
INSERT INTO "outbox" VALUES(11,'card/twpabq54mfath7v6kntb/telegram:1001','telegram','1001','',0,NULL,0,'[["140", "bba82e92f169d364"]]',1798279146.70415,'',1.79827914668892288206e+09);
INSERT INTO "outbox" VALUES(12,NULL,'telegram','1001','',0,NULL,0,'[["142", "5012c0071102162a"]]',1.79827914710536170004e+09,'',1.79827914710364913939e+09);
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
INSERT INTO "paired" VALUES('telegram','1009','Person 1009',1.79827914278302288053e+09,'terminal:root',0,1);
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
INSERT INTO "pairing_requests" VALUES('9af1d323301db510','telegram','1009','Person 1009',1.79827914195298743248e+09,'f5d70bce9001c9c83f13860f92937ba6d6d5a990f4f963bbdccd01d60200c466','approved');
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
INSERT INTO "requests" VALUES('agu9unabxkfxveh4raek','message-3/1/0','message-3','telegram:1002::1002','telegram:1002',CAST('{"caller":{"person":{"platform":"telegram","id":"1002","name":"Person 1002"},"role":"user","conversation":{"chat":{"platform":"telegram","id":"1002"},"user":"1002"},"surface":"chat","turn":"message-3"},"action":{"kind":"command","tool":"terminal","text":"rm -rf session","directory":"/tmp/released/.local/share/gatehouse-workspaces/profile/telegram-1002-ae21e0962496426c/work","arguments":{"backend":"local, bubblewrap","background":false,"timeout":null},"findings":[{"rule":"recursive delete","effect":"ask","why":"deletes a folder and everything in it","part":"rm -rf session","destructive":true}]},"reasons":["Deletes a folder and everything in it [recursive delete]"],"backend":"local, bubblewrap","session":"anything in the sandbox that is stopped only for: recursive delete, in this conversation, until /new or 1 hour unused","always":"this exact command in the sandbox, in every conversation, until revoked"}' AS BLOB),'claimed',1.79827914600805211062e+09,1.7982794460080521107e+09,1.79827938600805211071e+09,1.79827914604160451887e+09,'Person 1002 (telegram:1002)','session','','');
INSERT INTO "requests" VALUES('36t2gndxstysjmrarqku','message-5/1/0','message-5','telegram:1001::1001','telegram:1001',CAST('{"caller":{"person":{"platform":"telegram","id":"1001","name":"Person 1001"},"role":"owner","conversation":{"chat":{"platform":"telegram","id":"1001"},"user":"1001"},"surface":"chat","turn":"message-5"},"action":{"kind":"command","tool":"terminal","text":"rm -rf build/*","directory":"/tmp/released/work","arguments":{"backend":"local, bubblewrap","background":false,"timeout":null},"findings":[{"rule":"recursive delete","effect":"ask","why":"deletes a folder and everything in it","part":"rm -rf build/*","destructive":true}]},"reasons":["Deletes a folder and everything in it [recursive delete]"],"backend":"local, bubblewrap","session":"anything in the sandbox that is stopped only for: recursive delete, in this conversation, until /new or 1 hour unused","always":"this exact command in the sandbox, in every conversation, until revoked"}' AS BLOB),'claimed',1.79827914624821472164e+09,1.79827944624821472172e+09,1.79827938624821472165e+09,1798279146.27497,'Person 1001 (telegram:1001)','always','','rm -rf build/*');
INSERT INTO "requests" VALUES('twpabq54mfath7v6kntb','message-7/1/0','message-7','telegram:1001::1001','telegram:1001',CAST('{"caller":{"person":{"platform":"telegram","id":"1001","name":"Person 1001"},"role":"owner","conversation":{"chat":{"platform":"telegram","id":"1001"},"user":"1001"},"surface":"chat","turn":"message-7"},"action":{"kind":"command","tool":"terminal","text":"echo x >> marker1 && rm -r victim1","directory":"/tmp/released/work","arguments":{"backend":"local, bubblewrap","background":false,"timeout":null},"findings":[{"rule":"recursive delete","effect":"ask","why":"deletes a folder and everything in it","part":"rm -r victim1","destructive":true}]},"reasons":["Deletes a folder and everything in it [recursive delete]"],"backend":"local, bubblewrap","session":"anything in the sandbox that is stopped only for: recursive delete, in this conversation, until /new or 1 hour unused","always":"this exact command in the sandbox, in every conversation, until revoked"}' AS BLOB),'pending',1.79827914668602752688e+09,1.79827944668602752683e+09,1.79827938668602752688e+09,0.0,'',NULL,'','');
CREATE TABLE restart_requests (
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    PRIMARY KEY (platform, chat, thread)
) WITHOUT ROWID;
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
    used_at REAL,
    UNIQUE (conversation, place, subject, directory)
);
INSERT INTO "session_grants" VALUES('e54d9277','telegram:1002::1002','telegram:1002','sandbox','recursive delete','command','','["recursive delete"]','telegram:1002',1.79827914604160451887e+09,NULL);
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
INSERT INTO "usage" VALUES('2026-12-26','telegram:1001',3,33,21);
INSERT INTO "usage" VALUES('2026-12-26','telegram:1002',2,22,14);
INSERT INTO "usage" VALUES('2026-12-26','telegram:1003',1,11,7);
CREATE TABLE votes (
    request TEXT NOT NULL,
    approver TEXT NOT NULL,  -- One person, however many accounts they have.
    account TEXT NOT NULL,
    label TEXT NOT NULL,
    choice TEXT NOT NULL,
    PRIMARY KEY (request, approver)
) WITHOUT ROWID;
INSERT INTO "votes" VALUES('36t2gndxstysjmrarqku','telegram:1001','telegram:1001','Person 1001 (telegram:1001)','always');
INSERT INTO "votes" VALUES('agu9unabxkfxveh4raek','telegram:1002','telegram:1002','Person 1002 (telegram:1002)','session');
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
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('inbox',7);
INSERT INTO "sqlite_sequence" VALUES('outbox',12);
INSERT INTO "sqlite_sequence" VALUES('history',12);
COMMIT;
