# Three nodes, with the user admin. Write the two secrets to .env once, then start:
#
#   (umask 077; printf 'ADMIN_PASSWORD=%s\nCLUSTER_SECRET=%s\n' $(openssl rand -hex 16) $(openssl rand -hex 32) > .env)
#   docker compose up --build --wait
name: siltmq

x-node: &node
  build: .
  # Docker doubles its wait before each restart of a node that keeps failing.
  restart: unless-stopped
  stop_grace_period: 1m
  secrets: [cluster]
  environment:
    SILTMQ_CLUSTER_PEERS: n1=n1:25672,n2=n2:25672,n3=n3:25672
    SILTMQ_FALLBACK_CLUSTER_LISTEN: "25672"
    SILTMQ_CLUSTER_SECRET_FILE: /run/secrets/cluster
    SILTMQ_DEFAULT_USER: admin
    SILTMQ_DEFAULT_PASS: ${ADMIN_PASSWORD:?write .env as the top of compose.yaml says}

services:
  n1:
    <<: *node
    command: [serve, --node-name, n1]
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["n1:/var/lib/siltmq"]
  n2:
    <<: *node
    command: [serve, --node-name, n2]
    ports: ["127.0.0.1:5673:5672", "127.0.0.1:15673:15672"]
    volumes: ["n2:/var/lib/siltmq"]
  n3:
    <<: *node
    command: [serve, --node-name, n3]
    ports: ["127.0.0.1:5674:5672", "127.0.0.1:15674:15672"]
    volumes: ["n3:/var/lib/siltmq"]

secrets:
  cluster:
    environment: CLUSTER_SECRET

volumes:
  n1:
  n2:
  n3:
