apiVersion: 1
providers:
  - { name: banditstream, type: file, options: { path: /etc/grafana/dashboards } }
