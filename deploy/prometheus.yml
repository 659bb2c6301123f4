global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: gaojian
    static_configs:
      - targets: ["api:8080", "worker:8080"]
