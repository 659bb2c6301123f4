# Gaojian on its real engines, for one machine. Ports are published on loopback only.
#   MYSQL_PASSWORD=letters-and-digits docker compose -f deploy/compose.yml up
#   MYSQL_PASSWORD=… docker compose -f deploy/compose.yml exec api gaojian token --role admin
name: gaojian

x-gaojian: &gaojian
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 30s
  environment:
    GAOJIAN_STORE: mysql://root:${MYSQL_PASSWORD:?choose a password}@mysql:3306/gaojian
    GAOJIAN_SEARCH: http://opensearch:9200
    GAOJIAN_BROKER: nats://nats:4222
    GAOJIAN_LOG_FORMAT: json
  depends_on:
    mysql: {condition: service_healthy}
    opensearch: {condition: service_started}
    nats: {condition: service_started}

services:
  api:
    <<: *gaojian
    command: [serve, --roles=api]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["api:/data"]
  worker:
    <<: *gaojian
    command: [serve, "--roles=projector,relay,scheduler"]
    volumes: ["worker:/data"]
  mysql:
    image: mysql:8.4
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_PASSWORD:?choose a password}
    command: [--max-connections=500]
    healthcheck:
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 2s
      retries: 60
    volumes: ["mysql:/var/lib/mysql"]
  opensearch:
    image: opensearchproject/opensearch:3
    environment:
      discovery.type: single-node
      DISABLE_SECURITY_PLUGIN: "true"
      DISABLE_INSTALL_DEMO_CONFIG: "true"
    volumes: ["opensearch:/usr/share/opensearch/data"]
  nats:
    image: nats:2
    command: [--config, /etc/gaojian-nats.conf]
    configs: [{source: nats, target: /etc/gaojian-nats.conf}]
    volumes: ["nats:/data"]
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: ["./prometheus.yml:/etc/prometheus/prometheus.yml:ro", "./alerts.yml:/etc/prometheus/alerts.yml:ro"]
    ports: ["127.0.0.1:9090:9090"]

configs:
  nats:
    content: |
      max_payload: 8MB
      jetstream { store_dir: /data }

volumes: {api: {}, worker: {}, mysql: {}, opensearch: {}, nats: {}}
