# The monitor's config in docker-compose.yml: the demo's book, whose calendar runs fast.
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
    windows: [7d, 30d]
    labels:
      topic: loan.outcomes
      time: defaulted_on
      horizon: 30d
      grace: 5d
      if_absent: good
      complete_from: "2000-01-01"
