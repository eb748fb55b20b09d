approvals:
  mode: manual
gateway:
  drain_seconds: 0
  http_port: 0
  owners:
  - telegram:1001
model:
  api_key: stand-in-model-key
  base_url: MODEL_URL
  default: stand-in
  provider: custom
platforms:
  telegram:
    allow_from:
    - '1001'
    - '1002'
    - '1003'
    base_url: TELEGRAM_URL/bot
    token: 4200:AAstandin-0123456789abcdefghijklmnopq
    unauthorized_dm_behavior: pair
security:
  tirith_enabled: false
terminal:
  cwd: /tmp/released/work
command_allowlist:
- 'rm -rf build/*'
