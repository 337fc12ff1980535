# The host names are those of docker-compose.yml. Put your own in their place.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: streamdrift
    # Keep the monitor's labels, such as model and tier, if a target has labels of the same names.
    # The dashboards need this. The rules work either way.
    honor_labels: true
    static_configs:
      - targets: ["monitor:9731"]  # list every replica

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
