# docker compose -f collector-config/compose.tempo.yaml up, then open http://localhost:3000
name: mcp-trace-tempo
services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/collector.yaml]
    # A new volume belongs to root, and the image's own user could not write its queue there.
    user: "0"
    environment:
      BIND_HOST: 0.0.0.0
      BACKEND: tempo:14317
      QUEUE_DIR: /var/lib/otelcol
    volumes:
      - ./collector.yaml:/etc/collector.yaml:ro
      - queue:/var/lib/otelcol
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
      - 127.0.0.1:8889:8889
  tempo:
    image: grafana/tempo:2.9.0
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
      - traces:/var/tempo
    ports:
      - 127.0.0.1:3200:3200
  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/mcp-trace.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/mcp-trace.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/mcp-trace.json:ro
    ports:
      - 127.0.0.1:3000:3000
volumes:
  queue:
  traces:
