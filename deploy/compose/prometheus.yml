global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files:
  - /exported/rules.yaml
scrape_configs:
  - job_name: weirgate
    static_configs:
      - targets: ["gate:9464"]
