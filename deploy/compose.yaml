# docker compose -f deploy/compose.yaml run --rm gatehouse setup
# docker compose -f deploy/compose.yaml up -d
name: gatehouse

services:
  gatehouse:
    build: ..
    image: gatehouse-gateway:local
    pull_policy: build
    container_name: gatehouse
    restart: unless-stopped
    stop_grace_period: 45s
    volumes:
      - data:/data
    read_only: true
    tmpfs:
      - /tmp:exec,size=512m
    security_opt:
      - no-new-privileges:true
    cap_drop: [ALL]
    # The gateway, as uid 10000, holds none of these. `docker exec -u root` needs them, though
    # Docker 20.10 withholds them from it under no-new-privileges.
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    mem_limit: 2g
    pids_limit: 1024
    ulimits:
      nofile: 65536

volumes:
  data:
