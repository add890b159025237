# Takes OTLP from servers, keeps it on disk until the back end has it, and derives metrics for each tool.
# Prometheus gets those, and the ones that servers send themselves.
# On its own it listens on loopback. The compose files set these variables for a container.
extensions:
  file_storage:
    directory: ${env:QUEUE_DIR:-./otelcol-queue}
    create_directory: true

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:BIND_HOST:-127.0.0.1}:${env:OTLP_GRPC_PORT:-4317}
      http:
        endpoint: ${env:BIND_HOST:-127.0.0.1}:${env:OTLP_HTTP_PORT:-4318}

# There is no batch processor: mcp-trace sizes its batches in bytes, and merging them would pass the back end's limit.
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

connectors:
  span_metrics:
    namespace: mcp
    metrics_flush_interval: 5s
    # A client chooses the names of methods and tools.
    aggregation_cardinality_limit: 2000
    histogram:
      unit: s
      explicit:
        buckets: [10ms, 20ms, 50ms, 100ms, 200ms, 500ms, 1s, 2s, 5s, 10s, 30s, 60s, 120s, 300s]
    dimensions:
      - name: mcp.method.name
      - name: gen_ai.tool.name
      - name: error.type

exporters:
  otlp_grpc:
    endpoint: ${env:BACKEND:-127.0.0.1:14317}
    tls:
      insecure: true
    sending_queue:
      storage: file_storage
      queue_size: 10000
    retry_on_failure:
      max_elapsed_time: 0s
  prometheus:
    endpoint: ${env:BIND_HOST:-127.0.0.1}:${env:METRICS_PORT:-8889}

service:
  extensions: [file_storage]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc, span_metrics]
    metrics:
      receivers: [span_metrics, otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
