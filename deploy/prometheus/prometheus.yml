# For docker-compose.yml. Scrape each worker by its own address: each reports only its own partitions.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: hedgerow
    authorization:
      credentials_file: /run/secrets/metrics-key
    static_configs:
      - targets: ["worker-1:8080", "worker-2:8080"]
