# The host names are those of docker-compose.yml. Put your own in their place.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: streamdrift
    static_configs:
      - targets: ["monitor:9731"]  # list every replica

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
