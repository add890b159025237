"""Jaeger and the Collector on free ports, with the shipped configuration."""

import json

from conftest import FIXTURE, PEERS, ROOT, free_port, listens, wait_until

CONFIG = ROOT / "collector-config"


class Stack:
    def __init__(self, sandbox):
        names = ["OTLP_GRPC_PORT", "OTLP_HTTP_PORT", "METRICS_PORT", "QUERY_PORT", "QUERY_GRPC_PORT", "INGEST_PORT"]
        self.sandbox, self.ports = sandbox, {name: free_port() for name in names}
        self.env = {name: str(port) for name, port in self.ports.items()} | {
            "BACKEND": f"127.0.0.1:{self.ports['INGEST_PORT']}"
        }
        self.backend = f"http://127.0.0.1:{self.ports['QUERY_PORT']}"
        self.start("jaeger", "jaeger.yaml", "QUERY_PORT")

    def start(self, program, config, port, *more):
        self.sandbox.start(str(PEERS / "bin" / program), "--config", str(CONFIG / config), *more, env=self.env)
        wait_until(f"{program} listens", lambda: listens(self.ports[port]))

    def start_collector(self, *more):
        self.start("otelcol", "collector.yaml", "OTLP_HTTP_PORT", *more)

    def settings(self, protocol, scheme="http"):
        port = self.ports["OTLP_GRPC_PORT" if protocol == "grpc" else "OTLP_HTTP_PORT"]
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": f"{scheme}://127.0.0.1:{port}", "OTEL_EXPORTER_OTLP_PROTOCOL": protocol}

    def fetch(self, local):
        """The session from Jaeger, once it has as many steps as the local one."""
        trace = local["timeline"][len(local["timeline"]) // 2]["trace_id"]

        def arrived():
            text = self.sandbox.cli("reconstruct", trace, "--backend", self.backend, "--format", "json", codes=(0, 2))
            session = text and json.loads(text)["sessions"][0]
            return session and len(session["timeline"]) == len(local["timeline"]) and session

        return wait_until("Jaeger has the session", arrived, 240)

    def deliver_backlog(self, settings):
        """What a server could not send before it ended goes with the next one."""
        heir = self.sandbox.server(FIXTURE, "stdio", **settings)
        wait_until(
            "no backlog is left",
            lambda: all(
                writer["live"] or not writer["backlog_spans"] for writer in self.sandbox.json("status")["writers"]
            ),
        )
        heir.close()
