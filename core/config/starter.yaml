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

terminal:
  network: ask  # A card asks before a command reaches a new host. Or true, or false.
  # allowed_hosts: [example.com, '*.example.org', 'db.example.net:5432']
  # Each of these programs gets its own login, which the rest of a command never sees.
  # An owner's reads run unasked, and a card asks before anything else.
  relays: [gh, glab, git, kubectl, helm, docker, docker-compose, podman,
           systemctl, journalctl, crontab, timedatectl, hostnamectl,
           ps, pgrep, pidof, pstree, top, lsof, ss, netstat, aws, gcloud, az]
  # sandbox: required  # auto, required or off
