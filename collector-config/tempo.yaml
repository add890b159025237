# Tempo on one machine, with the limits that would cut payloads lifted.
server:
  http_listen_port: 3200
  grpc_server_max_recv_msg_size: 67108864
  grpc_server_max_send_msg_size: 67108864

distributor:
  # The default cuts each attribute at 2,048 bytes, and tells the sender nothing.
  max_attribute_bytes: 0
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:14317

storage:
  trace:
    backend: local
    wal:
      path: /var/tempo/wal
    local:
      path: /var/tempo/blocks

overrides:
  defaults:
    global:
      max_bytes_per_trace: 50000000
    ingestion:
      max_traces_per_user: 0
