# A whole installation on one machine, with simulated traffic. See docs/deploy.md.
name: banditstream

x-settings: &settings
  BANDITSTREAM_KAFKA: kafka:19092
  BANDITSTREAM_LOG_FORMAT: json

x-engine: &engine
  build: { context: ., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: { condition: service_healthy }

x-worker: &worker
  <<: *engine
  command: [run]
  environment:
    <<: *settings
    BANDITSTREAM_METRICS_HOST: 0.0.0.0
    BANDITSTREAM_METRICS_PORT: "9464"

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  worker-1:
    <<: *worker
    volumes: ["worker-1:/data"]

  worker-2:
    <<: *worker
    volumes: ["worker-2:/data"]

  gateway:
    <<: *engine
    command: [serve]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *settings
      BANDITSTREAM_HOST: 0.0.0.0
      BANDITSTREAM_PORT: "8080"
      BANDITSTREAM_READ_TOKEN: &client-token ${CLIENT_TOKEN:?run deploy/make-tokens.sh first}
      BANDITSTREAM_WRITE_TOKEN: *client-token
      BANDITSTREAM_OPERATE_TOKEN: ${OPERATE_TOKEN:?run deploy/make-tokens.sh first}

  traffic:
    <<: *engine
    command: [demo]
    environment:
      <<: *settings
      BANDITSTREAM_GATEWAY: http://gateway:8080
      BANDITSTREAM_TOKEN: *client-token

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./deploy/grafana/provider.yml:/etc/grafana/provisioning/dashboards/banditstream.yml:ro
      - ./deploy/grafana/dashboard.json:/etc/grafana/dashboards/banditstream.json:ro
    environment:
      # Anyone on this machine may look, and there is no account to sign in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/banditstream.json

volumes:
  kafka:
  worker-1:
  worker-2:
  prometheus:
