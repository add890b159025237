"""Jaeger as the only source of a session, and Prometheus behind the dashboard."""

import json
import shutil
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml
from conftest import CLI, FIXTURE, PEERS, QUEST, ROOT, free_port, listens, wait_until
from stack import CONFIG, Stack


def download(stack, trace):
    """What the button "Trace JSON" of Jaeger's page saves."""
    path = stack.sandbox.dir / "download.json"
    path.write_bytes(urllib.request.urlopen(f"{stack.backend}/api/traces/{trace}").read())
    return path


def test_a_session_that_only_jaeger_holds_becomes_a_routine_that_passes(sandbox):
    stack = Stack(sandbox)
    stack.start_collector()
    server = sandbox.server(CLI, "flush", "--", FIXTURE, "game", **stack.settings("http/protobuf"))
    for tool, arguments in QUEST:
        server.call(tool, **arguments)
    server.close()
    local, state = sandbox.session(), sandbox.json("state")
    stack.fetch(local)
    shutil.rmtree(sandbox.store)

    call = next(entry for entry in local["timeline"] if entry.get("tool") == "take")
    in_jaeger = [call["trace_id"], "--backend", stack.backend]
    sandbox.cli("export", *in_jaeger, "--format", "routine", "-o", "quest.yaml")
    sandbox.cli("replay", "quest.yaml", "--", FIXTURE, "game")
    sandbox.cli("replay", "quest.yaml", "--yes", "--", FIXTURE, "stdio", codes=(1,))
    for page in ["", "/search?service=game", f"/trace/{call['trace_id']}"]:
        assert sandbox.json("state", call["trace_id"], "--backend", stack.backend + page) == state

    sandbox.cli("import", download(stack, call["trace_id"]), "--dir", "imported")
    imported = sandbox.json("reconstruct", "--dir", "imported")["sessions"][0]["timeline"]
    assert next(entry for entry in imported if entry.get("tool")) == call


@pytest.mark.parametrize("library", ["sdk", "fastmcp"])
def test_the_spans_of_other_sdks_are_read_as_calls(sandbox, library):
    stack = Stack(sandbox)
    stack.start_collector()
    agent = [PEERS / "fastmcp/bin/python", ROOT / "tests/interop/instrumented.py", library]
    # FastMCP would ask its makers for the latest version.
    quiet = {"FASTMCP_CHECK_FOR_UPDATES": "off", "HOME": str(sandbox.dir)}
    trace = sandbox.run(*agent, **quiet, **stack.settings("http/protobuf")).strip()

    def calls(*source):
        text = sandbox.cli("reconstruct", trace, *source, "--format", "json", codes=(0, 2))
        sessions = json.loads(text)["sessions"] if text else []
        steps = [entry for session in sessions for entry in session["timeline"]]
        return [
            (entry["tool"], entry["status"]) for entry in steps if entry.get("type") == "request" and entry.get("tool")
        ]

    expected = [("forecast", "ok"), ("forecast", "error"), ("forecast", "ok")]
    wait_until("Jaeger has the calls", lambda: calls("--backend", stack.backend) == expected, 30)
    sandbox.cli("import", download(stack, trace))
    assert calls() == expected
    assert [tool["calls"] for tool in sandbox.json("stats")["tools"]] == [3]


def test_prometheus_answers_each_query_of_the_dashboard(sandbox):
    stack = Stack(sandbox)
    stack.start_collector()
    config = yaml.safe_load((CONFIG / "prometheus.yaml").read_text())
    collector = f"127.0.0.1:{stack.ports['METRICS_PORT']}"
    config["scrape_configs"][0] |= {"scrape_interval": "1s", "static_configs": [{"targets": [collector]}]}
    (sandbox.dir / "prometheus.yml").write_text(yaml.dump(config))
    port = free_port()
    sandbox.start(
        PEERS / "bin/prometheus",
        "--config.file=prometheus.yml",
        f"--web.listen-address=127.0.0.1:{port}",
        "--storage.tsdb.path=series",
    )
    wait_until("Prometheus listens", lambda: listens(port))

    def ask(expression):
        query = urllib.parse.urlencode({"query": expression.replace("$__rate_interval", "1m")})
        try:
            return json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/api/v1/query?{query}"))["data"]["result"]
        except urllib.error.HTTPError as error:
            assert error.code == 503, "it is only still starting"
            return []

    visitor = sandbox.server(FIXTURE, "stdio")
    visitor.call("echo")
    visitor.close()
    sandbox.cli("export", "--format", "jsonl", "-o", "visit.jsonl")

    metrics = {"OTEL_METRICS_EXPORTER": "otlp", "OTEL_METRIC_EXPORT_INTERVAL": "500"}
    server = sandbox.server(FIXTURE, "stdio", OTEL_SERVICE_NAME="lab", **metrics, **stack.settings("grpc"))
    web = sandbox.start(
        FIXTURE,
        "http",
        env={"OTEL_SERVICE_NAME": "lab"} | metrics | stack.settings("http/protobuf"),
        stdout=subprocess.PIPE,
    )
    url = web.stdout.readline().decode().strip()
    for n in range(300):
        server.call(f"made-up-{n}")

    def has_answer(expression):
        server.call("echo")
        server.call("fail")
        sandbox.cli("replay", "visit.jsonl", "--url", url, "--yes", codes=(0, 1))
        return any(float(series["value"][1]) > 0 for series in ask(expression))

    panels = json.loads((CONFIG / "grafana/dashboard.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"] if "expr" in target]
    assert len(expressions) == 5
    for expression in expressions:
        wait_until(f"Prometheus answers {expression}", lambda expression=expression: has_answer(expression))

    by_tool = ask(
        'sum by (gen_ai_tool_name) (mcp_server_operation_duration_seconds_count{mcp_method_name="tools/call"})'
    )
    tools = {series["metric"]["gen_ai_tool_name"] for series in by_tool}
    assert {"echo", "_OTHER"} <= tools and len(tools) < 25
