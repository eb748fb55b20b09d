# gatehouse settings. Tokens and keys go in .env, beside this file.
# `gatehouse config show --all` lists every key; `gatehouse config check` checks an edit.
# Policy and allowlists apply as soon as you save.

# model:
#   default: llama3.1
#   base_url: http://127.0.0.1:11434/v1

# gateway:
#   owners: ['telegram:123456789']

# approvals:
#   mode: manual  # manual, smart or off
#   deny:
#     - 'git push --force*'

# terminal:
#   sandbox: required  # auto, required or off
