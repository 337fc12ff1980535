# The whole stack on the demo's loan book: docker compose up --build
# Status page 127.0.0.1:9731, Grafana :3000, Prometheus :9090, Alertmanager :9093, Kafka :9092.
services:
  kafka:
    image: apache/kafka:4.3.1
    # Setting any KAFKA_* variable drops the image's own config, so all of it is given.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: CONTROLLER://:29093,CONTAINERS://:19092,HOST://:9092
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,CONTAINERS:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12
    restart: unless-stopped

  producer:
    build: .
    entrypoint: [python, -m, streamdrift.demo.producer]
    command: ["kafka:19092", /data/baseline.json, "300"]  # five minutes for each act
    volumes: ["monitor:/data"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, test, -s, /data/baseline.json]
      interval: 5s
      retries: 24
    restart: unless-stopped

  monitor:
    build: .
    ports: ["127.0.0.1:9731:9731"]
    volumes:
      - ./config/compose.yaml:/etc/streamdrift/config.yaml:ro
      - monitor:/data
    depends_on:
      producer: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9731/healthz')"]
      interval: 10s
      start_period: 30s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.13.3
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./config/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./config/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 30s
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.34.0
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./config/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9093/-/ready"]
      interval: 10s
      start_period: 30s
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/overview.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s
    restart: unless-stopped

volumes:
  kafka:
  monitor:
  prometheus:
  alertmanager:
  grafana:
