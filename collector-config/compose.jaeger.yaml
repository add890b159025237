# docker compose -f collector-config/compose.jaeger.yaml up, then open http://localhost:16686
name: mcp-trace-jaeger
services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    command: [--config, /etc/collector.yaml]
    # A new volume belongs to root, and the image's own user could not write its queue there.
    user: "0"
    environment:
      BIND_HOST: 0.0.0.0
      BACKEND: jaeger:14317
      QUEUE_DIR: /var/lib/otelcol
    volumes:
      - ./collector.yaml:/etc/collector.yaml:ro
      - queue:/var/lib/otelcol
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
      - 127.0.0.1:8889:8889
  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: [--config, /etc/jaeger.yaml]
    environment:
      BIND_HOST: 0.0.0.0
    volumes:
      - ./jaeger.yaml:/etc/jaeger.yaml:ro
    ports:
      - 127.0.0.1:16686:16686
volumes:
  queue:
