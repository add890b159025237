# Tempo on one machine, with the limits that would cut payloads lifted.
server:
  http_listen_port: 3200
  grpc_server_max_recv_msg_size: 67108864
  grpc_server_max_send_msg_size: 67108864

distributor:
  # The default cuts each attribute at 2,048 bytes, and tells the sender nothing.
  max_attribute_bytes: 0
  # Without this, the rate limit gives no time to come back, and the Collector drops the spans.
  retry_after_on_resource_exhausted: 5s
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:14317

querier:
  frontend_worker:
    grpc_client_config:
      # The default of 16 MiB fails a large trace, whatever max_bytes_per_trace allows.
      max_send_msg_size: 67108864

storage:
  trace:
    backend: local
    wal:
      path: /var/tempo/wal
      # A search around its own time misses a span that arrives later than this. A backlog waits up to 7 days.
      ingestion_time_range_slack: 168h
    local:
      path: /var/tempo/blocks

overrides:
  defaults:
    global:
      max_bytes_per_trace: 50000000
    ingestion:
      max_traces_per_user: 0
