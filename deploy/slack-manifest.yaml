# Paste this at https://api.slack.com/apps > Create New App > From a manifest. See docs/slack.md.
display_information:
  name: gatehouse
  description: An agent with a shell, and a gate in front of it.
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: gatehouse
    always_online: false
  slash_commands:
    # Slack reserves names such as /status, so one command carries them all.
    - command: /gatehouse
      description: Run a gatehouse command
      usage_hint: help | status | new | stop | approve | deny | approvals
      should_escape: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - im:write
      - users:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
      - app_uninstalled
      - message.channels
      - message.groups
      - message.im
      - tokens_revoked
  org_deploy_enabled: false
  token_rotation_enabled: false
