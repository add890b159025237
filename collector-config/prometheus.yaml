# Keeps the Collector's metrics for Grafana's dashboard.
scrape_configs:
  - job_name: collector
    scrape_interval: 10s
    static_configs:
      - targets: ["collector:8889"]
