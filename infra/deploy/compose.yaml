# A container for each role. It needs Compose 2.24 or later, and the files that docs/server.md describes.
#
# `provision` rewrites provisioned/ROLE.env, so a role's further secrets go in ROLE.env. Neither is required here,
# because this file must load before the first provisioning.
name: nightroost

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: { driver: local }

x-roost: &roost
  <<: *hardened
  image: nightroost
  # `provision` builds it. An image of that name in a registry would be a stranger's.
  pull_policy: never
  init: true
  tmpfs: [/tmp]
  # A role drains within 15 s.
  stop_grace_period: 20s
  environment: &settings
    ROOST_CONFIG: /etc/nightroost/roost.toml
    ROOST_LOG_FORMAT: json

x-worker: &worker
  <<: *roost
  environment: &worker-settings
    <<: *settings
    ROOST_PROBE: 127.0.0.1:7880
  healthcheck:
    test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:7880/readyz"]
    interval: 10s
    timeout: 5s
    start_period: 30s

x-config: &config
  type: bind
  source: ${NIGHTROOST_ETC:-/etc/nightroost}/roost.toml
  target: /etc/nightroost/roost.toml
  read_only: true
  bind: { create_host_path: false }

x-after-postgres: &after-postgres
  postgres: { condition: service_healthy }

x-after-both: &after-both
  <<: *after-postgres
  nats: { condition: service_healthy }

x-sandboxed: &sandboxed
  <<: *worker
  # bubblewrap needs no capability, but three of Docker's defaults stop it.
  security_opt:
    - no-new-privileges:true
    # The default filter refuses new user namespaces and pivot_root.
    - seccomp=unconfined
    # The default profile refuses every mount.
    - apparmor=unconfined
    # The kernel gives no fresh /proc while parts of the container's own are masked.
    - systempaths=unconfined
  environment:
    <<: *worker-settings
    ROOST_BROKER_URL: http://broker:7879
  # An overlay cannot write to the container's own overlay. Sharing one volume gives both one memory budget.
  volumes: [*config, "sandboxes:/var/lib/nightroost"]
  networks: [attempts, sandboxed-out]
  depends_on:
    nats: { condition: service_healthy }
    broker: { condition: service_healthy }

services:
  postgres:
    <<: *hardened
    image: postgres:17
    # Started as root, the image would need capabilities to become this user.
    user: "999:999"
    environment: { POSTGRES_USER: roost, POSTGRES_DB: roost }
    env_file: ["${NIGHTROOST_ETC:-/etc/nightroost}/postgres.env"]
    command: [postgres, -c, jit=off]
    volumes: ["postgres:/var/lib/postgresql/data"]
    tmpfs: [/tmp, "/var/run/postgresql:uid=999,gid=999"]
    shm_size: 256m
    stop_grace_period: 60s
    networks: [database]
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on the socket.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=roost]
      interval: 5s
      start_period: 60s

  nats:
    <<: *hardened
    image: nats:2.11-alpine
    # Only the user that wrote nats-users.conf can read it.
    user: "10001:10001"
    command: [nats-server, --config, /etc/nats/nats.conf, --addr, 0.0.0.0]
    volumes:
      - ./nats.conf:/etc/nats/nats.conf:ro
      - type: bind
        source: ${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/nats-users.conf
        target: /etc/nats/nats-users.conf
        read_only: true
        bind: { create_host_path: false }
    tmpfs: ["/var/lib/nats:uid=10001,gid=10001"]
    networks: [bus, attempts]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "4222"]
      interval: 5s

  provision:
    <<: *roost
    profiles: [provision]
    build: { context: ../.., dockerfile: infra/deploy/Dockerfile }
    pull_policy: build
    restart: "no"
    command: [provision, --out, /provisioned]
    environment:
      <<: *settings
      ROOST_NATS_URL: nats://nats:4222
    env_file: ["${NIGHTROOST_ETC:-/etc/nightroost}/keeper.env"]
    volumes:
      - *config
      - keeper:/var/lib/nightroost
      - blobs:/var/lib/nightroost/blobs
      - journal:/var/lib/nightroost/journal
      - type: bind
        source: ${NIGHTROOST_ETC:-/etc/nightroost}/provisioned
        target: /provisioned
        bind: { create_host_path: false }
    networks: [database]
    depends_on: *after-postgres

  keeper:
    <<: *roost
    command: [keeper]
    env_file: ["${NIGHTROOST_ETC:-/etc/nightroost}/keeper.env"]
    volumes:
      - *config
      - keeper:/var/lib/nightroost
      - blobs:/var/lib/nightroost/blobs
      - journal:/var/lib/nightroost/journal
    networks: [database]
    depends_on: *after-postgres

  web:
    <<: *worker
    command: [worker, web, --listen, "0.0.0.0:7878"]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/web.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/web.env", required: false }
    volumes: [*config, "blobs:/var/lib/nightroost/blobs"]
    # On loopback, for the proxy that ends TLS.
    ports: ["127.0.0.1:7878:7878"]
    networks: [database, front]
    depends_on: *after-postgres

  relay:
    <<: *worker
    command: [worker, relay]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/relay.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/relay.env", required: false }
    volumes: [*config, "blobs:/var/lib/nightroost/blobs"]
    networks: [database, bus]
    depends_on: *after-both

  broker:
    <<: *worker
    command: [worker, broker, --broker-listen, "0.0.0.0:7879"]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/broker.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/broker.env", required: false }
    volumes: [*config, "blobs:/var/lib/nightroost/blobs"]
    networks: [database, attempts]
    depends_on: *after-postgres

  fetch:
    <<: *worker
    command: [worker, fetch]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/fetch.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/fetch.env", required: false }
    volumes: [*config, "blobs:/var/lib/nightroost/blobs", "cache:/var/lib/nightroost/cache"]
    networks: [database, bus, trusted-out]
    depends_on: *after-both

  apply:
    <<: *worker
    command: [worker, apply]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/apply.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/apply.env", required: false }
    volumes:
      - *config
      - blobs:/var/lib/nightroost/blobs
      - cache:/var/lib/nightroost/cache
      # It notes each letter there before sending, so that a restore sends none twice.
      - journal:/var/lib/nightroost/journal
    networks: [database, bus, trusted-out]
    depends_on: *after-both

  agent:
    <<: *sandboxed
    command: [worker, agent]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/agent.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/agent.env", required: false }

  verify:
    <<: *sandboxed
    command: [worker, verify]
    env_file:
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/provisioned/verify.env", required: false }
      - { path: "${NIGHTROOST_ETC:-/etc/nightroost}/verify.env", required: false }

networks:
  database: { internal: true }
  bus: { internal: true }
  # All that agent and verify reach of the instance: NATS and the broker.
  attempts: { internal: true }
  # The published port, and web's calls to OpenID Connect and SNS.
  front: {}
  # The forge, Sentry, Slack and mail. With blobs in S3, add relay, broker and keeper to it.
  trusted-out: {}
  # Models, package registries and a canary's hosts.
  sandboxed-out: {}

volumes:
  postgres:
  keeper:
  blobs:
  journal:
  cache:
  sandboxes:
