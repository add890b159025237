apiVersion: 1
providers:
  - name: mcp-trace
    type: file
    options:
      path: /etc/grafana/dashboards
