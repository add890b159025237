# Jaeger v2 with its traces in memory. It takes OTLP on 14317, which leaves the usual ports to the Collector.
extensions:
  jaeger_storage:
    backends:
      traces:
        memory:
          max_traces: 500000
  jaeger_query:
    storage:
      traces: traces
    http:
      endpoint: ${env:BIND_HOST:-127.0.0.1}:${env:QUERY_PORT:-16686}
    grpc:
      endpoint: ${env:BIND_HOST:-127.0.0.1}:${env:QUERY_GRPC_PORT:-16685}

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:BIND_HOST:-127.0.0.1}:${env:INGEST_PORT:-14317}

exporters:
  jaeger_storage_exporter:
    trace_storage: traces

service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry:
    metrics:
      level: none
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
