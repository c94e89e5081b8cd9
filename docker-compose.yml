# Runs Tidelog on this machine, against the cluster in a kubeconfig. docs/start/compose.md has the variables.
#
#   TIDELOG_KUBECONFIG=~/.kube/config TIDELOG_USER=$(id -u) docker compose up --scale reconcilers=4
name: tidelog

x-environment: &environment
  KUBECONFIG: /etc/tidelog/kubeconfig
  NATS_URL: nats://127.0.0.1:${TIDELOG_NATS_PORT:-4222}
  POD_NAMESPACE: ${POD_NAMESPACE:-gatekeeper-system}
  TIDELOG_CONTEXT: ${TIDELOG_CONTEXT:-}
  TIDELOG_LOG_LEVEL: ${TIDELOG_LOG_LEVEL:-}
  # Without it the API server is not told where the webhooks are.
  TIDELOG_WEBHOOK_URL: ${TIDELOG_WEBHOOK_URL:-}

x-tidelog: &tidelog
  image: ${TIDELOG_IMAGE:-tidelog:compose}
  # Local clusters listen on 127.0.0.1 alone. On the host's network a kubeconfig works here as it does for kubectl.
  network_mode: host
  # A kubeconfig is private to its owner.
  user: ${TIDELOG_USER:-1000}
  read_only: true
  # For the modules and the socket of opa.
  tmpfs: ['/tmp:size=64m,mode=1777']
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  environment: *environment
  volumes:
    - type: bind
      # Not KUBECONFIG: a shell that points at production must not send this there.
      source: ${TIDELOG_KUBECONFIG:?give the path of the kubeconfig of the cluster to work on}
      target: /etc/tidelog/kubeconfig
      read_only: true
      bind: { create_host_path: false }

x-service: &service
  <<: *tidelog
  # On the host's network every container has the host's name, so each takes one of its own.
  entrypoint: [sh, -c, 'POD_NAME=$$1-$$(head -c 8 /proc/sys/kernel/random/uuid) exec tidelog "$$@"', sh]
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    nats: { condition: service_started }
    setup: { condition: service_completed_successfully }

services:
  nats:
    image: ${NATS_IMAGE:-docker.io/library/nats:2.15.1-alpine}
    command: [--config, /etc/tidelog-nats.conf]
    configs: [{ source: nats, target: /etc/tidelog-nats.conf }]
    volumes: ['log:/data']
    # It asks for no password, so it stays off the network.
    ports: ['127.0.0.1:${TIDELOG_NATS_PORT:-4222}:4222']
    cap_drop: [ALL]
    security_opt: ['no-new-privileges:true']
    restart: unless-stopped

  setup:
    <<: *tidelog
    build:
      context: .
      args: [NODE_IMAGE, OPA_IMAGE, NATS_IMAGE]
    command: [setup, --crds]

  watcher:
    <<: *service
    command: [watcher]
    environment:
      <<: *environment
      TIDELOG_RECORD: ${TIDELOG_RECORD:-}

  reconcilers:
    <<: *service
    command: [reconcilers]
    deploy: { replicas: 2 }

  status-aggregator:
    <<: *service
    command: [status-aggregator]

  admission:
    <<: *service
    command: [admission]
    environment:
      <<: *environment
      TIDELOG_FEATURES: ${TIDELOG_FEATURES:-}
      TIDELOG_LISTEN: ${TIDELOG_LISTEN:-127.0.0.1:8443}

  audit:
    <<: *service
    command: [audit]
    # For opa's socket and modules.
    tmpfs: [/tmp]

configs:
  nats:
    content: |
      max_payload: 8MB
      jetstream { store_dir: /data }

volumes:
  log:
