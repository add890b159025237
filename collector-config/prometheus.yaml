# Keeps the Collector's metrics for Grafana's dashboard.
scrape_configs:
  - job_name: collector
    scrape_interval: 10s
    # `job` and `instance` are to name a server, and not the Collector.
    honor_labels: true
    static_configs:
      - targets: ["collector:8889"]
