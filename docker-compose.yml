# Fisherline on one host. docs/deployment.md explains the .env file that this needs.
name: fisherline

x-service: &service
  restart: unless-stopped
  logging:
    driver: local

x-environment: &environment
  FISHERLINE_CONFIG: /etc/fisherline.toml
  FISHERLINE_DATABASE_URL: postgresql://fisherline:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/fisherline
  FISHERLINE_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-fisherline: &fisherline
  <<: *service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 2m
  environment: *environment
  volumes:
    - data:/var/lib/fisherline
    - ./deploy/fisherline.toml:/etc/fisherline.toml:ro
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  postgres:
    <<: *service
    image: postgres:17
    shm_size: 256mb
    environment:
      POSTGRES_USER: fisherline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fisherline]
      interval: 5s
      retries: 24

  redis:
    <<: *service
    image: redis:7
    # Nothing in it is worth keeping.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]

  ingest:
    <<: *fisherline
    command: [ingest]
    environment:
      <<: *environment
      FISHERLINE_INGEST__HOST: 0.0.0.0
    ports:
      - ${LISTEN_ADDRESS:-127.0.0.1}:8041:8041
      - ${LISTEN_ADDRESS:-127.0.0.1}:11112:11112
      - ${LISTEN_ADDRESS:-127.0.0.1}:2575:2575

  worker:
    <<: *fisherline
    command: [worker]

  results:
    <<: *fisherline
    command: [results]
    environment:
      <<: *environment
      FISHERLINE_RESULTS__HOST: 0.0.0.0
    ports:
      - ${LISTEN_ADDRESS:-127.0.0.1}:8040:8040

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics:/prometheus
    ports:
      - 127.0.0.1:9090:9090  # it asks for no password

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports:
      - ${LISTEN_ADDRESS:-127.0.0.1}:3000:3000

volumes:
  data:
  grafana:
  ledger:
  metrics:
