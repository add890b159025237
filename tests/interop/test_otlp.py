"""The Collector and Jaeger, with the shipped configuration."""

import json
import re
import subprocess
import time
import urllib.request

import pytest
import yaml
from conftest import BUILT, CLI, FIXTURE, PEERS, wait_until
from stack import CONFIG, Stack

PROTOCOLS = pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])


@pytest.fixture
def stack(sandbox):
    return Stack(sandbox)


@PROTOCOLS
def test_a_session_from_jaeger_equals_the_one_from_parquet(sandbox, stack, protocol):
    stack.start_collector()
    settings = stack.settings(protocol) | {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    bystander, server = (sandbox.server(FIXTURE, "stdio", **settings) for _ in range(2))
    for n in range(2000):
        server.call(["step", "fail", "refuse", "echo"][min(n % 100, 3)], n=n, text='é "quoted"\n')
        if n % 500 == 0:
            bystander.call("echo")
    server.write(b"not json \xff")
    server.close()
    local = sandbox.session()
    stack.deliver_backlog(settings)
    assert local["summary"]["calls"] == 2000 and stack.fetch(local) == local

    def metrics():
        return urllib.request.urlopen(f"http://127.0.0.1:{stack.ports['METRICS_PORT']}/metrics").read().decode()

    wait_until(
        "errors are counted by tool",
        lambda: re.search(r'mcp_calls_total\{.*gen_ai_tool_name="fail".*STATUS_CODE_ERROR.*\} 20\b', metrics()),
    )


@PROTOCOLS
def test_large_calls_all_arrive_at_default_limits(sandbox, stack, protocol):
    stack.start_collector()
    server = sandbox.server(FIXTURE, "stdio", **stack.settings(protocol))
    for n in range(2001):
        server.call("big", bytes=5_000_000 if n == 1000 else 65536)
    server.close()
    local = sandbox.session()
    stack.deliver_backlog(stack.settings(protocol))
    remote = stack.fetch(local)
    differing = [entry for entry, own in zip(remote["timeline"], local["timeline"], strict=True) if entry != own]
    assert [entry["flags"] for entry in differing] == [["response.cut"]]


def test_calls_during_an_outage_and_of_a_killed_server_all_arrive(sandbox, stack):
    settings, outage_ends = stack.settings("http/protobuf"), time.monotonic() + 15
    killed, server = (sandbox.server(FIXTURE, "stdio", **settings) for _ in range(2))
    killed.call("step")
    killed.call("die")
    killed.close()
    dead = sandbox.session()
    for n in range(10_000):
        server.call("echo", n=n)
    wait_until("the outage has lasted 15 s", lambda: time.monotonic() > outage_ends)
    stack.start_collector()
    wait_until(
        "all is sent",
        lambda: not any(writer["backlog_spans"] for writer in sandbox.json("status")["writers"] if not writer["live"]),
    )
    server.close()
    local = sandbox.session()
    assert stack.fetch(local) == local and local["summary"]["calls"] == 10_000
    assert stack.fetch(dead) == dead and dead["status"] == "killed"


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_export_over_mutual_tls(sandbox, stack, protocol):
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    sandbox.run(
        *request.split(), "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"
    )
    tls = {"tls": {"cert_file": "cert.pem", "key_file": "key.pem", "client_ca_file": "cert.pem"}}
    (sandbox.dir / "tls.yaml").write_text(yaml.dump({"receivers": {"otlp": {"protocols": {"grpc": tls, "http": tls}}}}))
    stack.start_collector("--config", "tls.yaml")
    server = sandbox.server(FIXTURE, "stdio")
    server.call("step")
    server.close()
    export = [
        "export",
        "last",
        "--otlp",
        stack.settings(protocol, "https")["OTEL_EXPORTER_OTLP_ENDPOINT"],
        "--protocol",
        protocol,
    ]
    sandbox.cli(*export, codes=(2,))
    files = {"CERTIFICATE": "cert.pem", "CLIENT_CERTIFICATE": "cert.pem", "CLIENT_KEY": "key.pem"}
    sandbox.cli(*export, **{f"OTEL_EXPORTER_OTLP_{name}": file for name, file in files.items()})
    local = sandbox.session()
    assert stack.fetch(local) == local


@PROTOCOLS
def test_a_flush_sends_the_fatal_call_with_zstd(sandbox, stack, protocol):
    stack.start_collector()
    settings = stack.settings(protocol) | {"OTEL_EXPORTER_OTLP_COMPRESSION": "zstd"}
    server = sandbox.server(CLI, "flush", "--", FIXTURE, "stdio", **settings)
    server.call("step")
    server.call("die")
    server.close()
    local = sandbox.session()
    assert local["status"] == "killed" and stack.fetch(local) == local


def test_the_http_example_delivers_all_at_sigterm(sandbox, stack):
    stack.start_collector()
    game = sandbox.server(FIXTURE, "game")
    game.call("look")
    game.close()
    sandbox.cli("export", "-o", "visit.yaml")

    settings = stack.settings("http/protobuf") | {"MCP_TRACE_DIR": "disk"}
    server = sandbox.start(str(BUILT / "examples/http_server"), "127.0.0.1:0", env=settings, stdout=subprocess.PIPE)
    url = server.stdout.readline().decode().strip()
    sandbox.cli("replay", "visit.yaml", "--yes", "--ignore", "state.world", "--url", url)
    server.terminate()
    assert server.wait() == 0
    [local] = sandbox.json("reconstruct", "--dir", "disk")["sessions"]
    assert local["summary"]["calls"] == 1 and stack.fetch(local) == local


def test_the_opentelemetry_example_makes_one_trace(sandbox, stack):
    stack.start_collector()
    server = sandbox.server(str(BUILT / "examples/with_opentelemetry"), **stack.settings("http/protobuf"))
    server.call("look")
    server.close()
    trace = next(entry["trace_id"] for entry in sandbox.session()["timeline"] if entry.get("tool"))
    stack.fetch(sandbox.session())

    def names():
        groups = json.load(urllib.request.urlopen(f"{stack.backend}/api/v3/traces/{trace}"))["result"]["resourceSpans"]
        return sorted(span["name"] for group in groups for scoped in group["scopeSpans"] for span in scoped["spans"])

    wait_until("both pipelines have sent", lambda: names() == ["describe", "handler", "state world", "tools/call look"])


@pytest.mark.parametrize("file", ["compose.jaeger.yaml", "compose.tempo.yaml"])
def test_a_compose_file_is_valid_pinned_and_on_loopback(file):
    config = subprocess.check_output([PEERS / "bin/docker-compose", "-f", CONFIG / file, "config", "--format", "json"])
    for service in json.loads(config)["services"].values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        for mount in (volume for volume in service["volumes"] if volume["type"] == "bind"):
            with open(mount["source"]) as mounted:
                assert yaml.safe_load(mounted)
