# Kafka, two workers, Prometheus and Grafana, for one machine. There are no default secrets, so make them first:
#
#   (umask 077; for name in HEDGEROW_ADMIN_KEY HEDGEROW_METRICS_KEY GRAFANA_PASSWORD; do
#     echo "$name=$(openssl rand -hex 24)"; done > .env)
#   docker compose up --build
name: hedgerow

x-worker: &worker
  build:
    context: .
    dockerfile: deploy/Dockerfile
  command: [serve, --broker, "kafka:19092", --config, /etc/hedgerow/settings.toml]
  environment:
    HEDGEROW_ADMIN_KEY: ${HEDGEROW_ADMIN_KEY:?see the top of docker-compose.yml}
    HEDGEROW_METRICS_KEY: ${HEDGEROW_METRICS_KEY:?see the top of docker-compose.yml}
  configs:
    - { source: settings, target: /etc/hedgerow/settings.toml }
  depends_on:
    kafka: { condition: service_healthy }
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.1
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false" # The workers create them, with the settings that they need.
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 20s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:8081:8080"]
    volumes: ["worker-2:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    secrets: [metrics-key]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?see the top of docker-compose.yml}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/hedgerow.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/hedgerow.yml:ro
      - ./deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/hedgerow.yml:ro
      - ./deploy/grafana/hedgerow.json:/etc/grafana/dashboards/hedgerow.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

configs:
  settings:
    file: deploy/settings.toml

secrets:
  metrics-key:
    environment: HEDGEROW_METRICS_KEY

volumes:
  kafka:
  worker-1:
  worker-2:
  prometheus:
  grafana:
