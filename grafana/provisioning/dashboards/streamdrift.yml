apiVersion: 1
providers:
  - name: streamdrift
    folder: streamdrift
    type: file
    options:
      path: /etc/grafana/dashboards
