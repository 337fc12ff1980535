# The monitor's config in docker-compose.yml: the demo's book, on windows short enough to watch.
version: 1

kafka:
  bootstrap_servers: kafka:19092

listen: 0.0.0.0:9731  # inside its container; Compose publishes it on 127.0.0.1 alone
state: /data/state.db
interval: 2s

models:
  - name: behaviour
    topic: loan.scores
    baseline: /data/baseline.json
    windows: [30s, 2m]
