global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yml]

# The alert rules and the Grafana dashboard rely on these two job names.
scrape_configs:
  - job_name: banditstream-worker
    static_configs:
      - targets: ["worker-1:9464", "worker-2:9464"]
  - job_name: banditstream-gateway
    static_configs:
      - targets: ["gateway:8080"]
