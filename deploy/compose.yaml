# Everything on one machine, reachable from that machine only. See docs/how-to/deploy.md.
name: stewardry

x-settings: &settings
  STEWARDRY_DATABASE_URL: postgresql://stewardry:${POSTGRES_PASSWORD:-stewardry}@postgres:5432/stewardry
  STEWARDRY_PUBLIC_URL: http://127.0.0.1:8700
  STEWARDRY_TEMPORAL_UI: http://127.0.0.1:8233
  STEWARDRY_PAYLOAD_KEYS:
  STEWARDRY_CREDENTIAL_KEYS:
  STEWARDRY_AUDIT_KEYS:
  TEMPORAL_ADDRESS: temporal:7233

x-stewardry: &stewardry
  image: stewardry
  pull_policy: never
  environment: *settings
  env_file: [{path: .env, required: false}]
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}
    temporal: {condition: service_healthy}

services:
  postgres:
    image: pgvector/pgvector:0.8.2-pg18
    environment:
      POSTGRES_USER: stewardry
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-stewardry}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP: while it first sets itself up, the server answers on its socket and then restarts.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=stewardry]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  # The development server, with its data in a file: one process, and no authentication.
  temporal:
    image: temporalio/temporal:1.7.3
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --db-filename=/home/temporal/temporal.db
      - --sqlite-pragma=journal_mode=WAL
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=10000
      - --dynamic-config-value=system.enableActivityEagerExecution=true
      - --dynamic-config-value=matching.enableFairness=true
    ports: ["127.0.0.1:7233:7233", "127.0.0.1:8233:8233"]
    volumes: ["temporal:/home/temporal"]
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace=default, --address=127.0.0.1:7233]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  migrate:
    <<: *stewardry
    build: {context: .., dockerfile: deploy/Dockerfile}
    pull_policy: build
    command: [migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  worker:
    <<: *stewardry
    image: ${WORKER_IMAGE:-stewardry}
    command: [worker, /agents, --no-migrate, --drain, "30"]
    stop_grace_period: 45s
    deploy: {replicas: 2}
    environment:
      <<: *settings
      STEWARDRY_METRICS_PORT: "9464"
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      SHOP_DB: /data/shop.db # The example's books, which the workers share.
    volumes:
      - {type: bind, source: "${AGENTS:-../examples/after-sales}", target: /agents, read_only: true}
      - data:/data
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 60s

  cockpit:
    <<: *stewardry
    command: [serve, --host, 0.0.0.0, --port, "8700", --no-migrate]
    stop_grace_period: 20s
    ports: ["127.0.0.1:8700:8700"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8700/healthz')"]
      interval: 10s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.13.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./chart/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.2.3
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Anyone on this machine may look, and nobody can sign in.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stewardry.json
    volumes:
      - ./compose/grafana-datasource.yaml:/etc/grafana/provisioning/datasources/stewardry.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/stewardry.yaml:ro
      - ./chart/files/dashboard.json:/etc/grafana/dashboards/stewardry.json:ro
    restart: unless-stopped

volumes:
  data:
  postgres:
  prometheus:
  temporal:
