# Only version, kafka.bootstrap_servers and each model's name, topic and baseline are required.
# Paths are relative to this file. docs/config.md describes every key.
version: 1

kafka:
  bootstrap_servers: 127.0.0.1:9092
  # security: {protocol: SASL_SSL, mechanism: SCRAM-SHA-512, username: monitor, password: "${KAFKA_PASSWORD}"}

listen: 127.0.0.1:9731
state: state.db  # or postgresql://USER:PASSWORD@HOST/DATABASE, which replicas can share
interval: 5s

models:
  - name: behaviour
    topic: loan.scores
    baseline: baseline.json
    windows: [1h, 1d, 7d]
    timezone: UTC
    max_silence: 1h
    # batch_gap: 10m  # if the book is scored in batches

# The default rules apply without this section. docs/alerting.md lists them.
# alerts:
#   rules:
#     - {metric: psi, features: [bureau_*], windows: [1d], warning: 0.05, critical: 0.15, for: 10m}
