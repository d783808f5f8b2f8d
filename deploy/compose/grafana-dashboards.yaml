apiVersion: 1
providers:
  - {name: stewardry, type: file, options: {path: /etc/grafana/dashboards}}
