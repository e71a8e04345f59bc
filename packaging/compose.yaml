# Three nodes on one host, without authentication. In this directory: docker compose up --wait
# Clients connect to 127.0.0.1:9092 from the host, and to node1:19092 from other services.

name: spliceway

x-node: &node
  build:
    context: ..
    dockerfile: packaging/Dockerfile
  security_opt:
    - seccomp=./seccomp.json
    - no-new-privileges:true
  cap_drop: [ALL]
  read_only: true
  ulimits:
    memlock: -1
    nofile: 524288
  # A stop hands over leadership and syncs every log.
  stop_grace_period: 1m
  restart: unless-stopped
  healthcheck:
    test: [CMD, spliceway, cluster, status, --bootstrap-server, "127.0.0.1:19092"]
    interval: 5s

x-settings: &settings
  SPLICEWAY_VOTERS: 1@node1:9093,2@node2:9093,3@node3:9093
  SPLICEWAY_LISTENERS: HOST://0.0.0.0:9092,SERVICES://0.0.0.0:19092
  SPLICEWAY_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT
  SPLICEWAY_DEFAULT_REPLICATION_FACTOR: 3

services:
  node1:
    <<: *node
    environment:
      <<: *settings
      SPLICEWAY_NODE_ID: 1
      SPLICEWAY_CLUSTER_LISTEN: node1:9093
      SPLICEWAY_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://node1:19092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9404:9404"]
    volumes: ["node1:/var/lib/spliceway"]

  node2:
    <<: *node
    environment:
      <<: *settings
      SPLICEWAY_NODE_ID: 2
      SPLICEWAY_CLUSTER_LISTEN: node2:9093
      SPLICEWAY_ADVERTISED_LISTENERS: HOST://127.0.0.1:9094,SERVICES://node2:19092
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9405:9404"]
    volumes: ["node2:/var/lib/spliceway"]

  node3:
    <<: *node
    environment:
      <<: *settings
      SPLICEWAY_NODE_ID: 3
      SPLICEWAY_CLUSTER_LISTEN: node3:9093
      SPLICEWAY_ADVERTISED_LISTENERS: HOST://127.0.0.1:9096,SERVICES://node3:19092
    ports: ["127.0.0.1:9096:9092", "127.0.0.1:9406:9404"]
    volumes: ["node3:/var/lib/spliceway"]

volumes:
  node1:
  node2:
  node3:
