"""One task across published servers, from a wrapped configuration."""

import json
import sys
import urllib.request
from pathlib import Path

from conftest import BUILT, FIXTURE, NODE, PEERS, wait_until
from test_otlp import Stack
from test_servers import reference
from test_viewer import browse, viewer

TASK = ["memory create_entities", "time get_current_time", "filesystem write_file", "memory read_graph"]


def start_agent(sandbox, name, **env):
    files = sandbox.dir / name
    files.mkdir()
    servers = {
        "memory": {
            "command": NODE,
            "args": reference("memory")[1:],
            "env": env | {"MEMORY_FILE_PATH": f"{files}/memory.jsonl"},
        },
        "filesystem": {
            "command": "npx",
            "args": ["--offline", "--prefix", str(PEERS / "node"), "mcp-server-filesystem", str(files)],
            "env": env,
        },
        "time": {"command": str(PEERS / "bin/mcp-server-time"), "env": env},
    }
    (sandbox.dir / f"{name}.json").write_text(json.dumps({"mcpServers": servers}, indent=2))
    sandbox.cli("wrap", f"{name}.json", "--yes")
    agent = Path(__file__).with_name("agent.py")
    return sandbox.start(sys.executable, str(agent), f"{name}.json", str(files), env={"HOME": str(sandbox.dir)})


def calls_in_order(document):
    steps = {
        (session["id"], step["step"]): (session["service"], step)
        for session in document["sessions"]
        for step in session["timeline"]
    }
    merged = [steps[place["session"], place["step"]] for place in document["timeline"]]
    return [f"{service} {step['tool']}" for service, step in merged if step["type"] == "request" and "tool" in step]


def test_the_write_is_above_the_failure_that_it_caused_and_two_agents_stay_apart(sandbox):
    for agent in [start_agent(sandbox, "ada"), start_agent(sandbox, "bob")]:
        assert agent.wait() == 0

    conversations = sandbox.json("list", "--conversations")["conversations"]
    assert [sorted(one["services"]) for one in conversations] == [["filesystem", "memory", "time"]] * 2
    for conversation in conversations:
        assert calls_in_order(sandbox.json("reconstruct", conversation["id"])) == TASK

    text = sandbox.cli("reconstruct", "last", "--conversation", "--full")
    assert text.index("filesystem  write_file") < text.index("memory      read_graph → error")
    assert ("/ada" in text) != ("/bob" in text)

    first, second = (one["id"] for one in conversations)
    assert "filesystem, A step" in sandbox.cli("diff", first, second, codes=(1,))

    sandbox.cli("export", "last", "--conversation", "-o", "task.html")
    for link in (viewer(sandbox, "last", "--conversation"), f"file://{sandbox.dir}/task.html"):
        browse(sandbox, "conversation", link)


def test_with_grouping_jaeger_has_the_task_as_one_trace_and_gives_it_back(sandbox):
    stack = Stack(sandbox)
    stack.start_collector()
    settings = stack.settings("http/protobuf")
    assert start_agent(sandbox, "ada", MCP_TRACE_GROUP_TRACES="on", **settings).wait() == 0
    local = sandbox.json("reconstruct", "last", "--conversation")
    stack.deliver_backlog(settings)

    (trace,) = {step["trace_id"] for session in local["sessions"] for step in session["timeline"]}
    wait_until("Jaeger has the task", lambda: fetch(sandbox, stack, trace) == local)

    reply = json.load(urllib.request.urlopen(f"{stack.backend}/api/v3/traces/{trace}"))
    groups = reply["result"]["resourceSpans"]
    spans = [span for group in groups for scoped in group["scopeSpans"] for span in scoped["spans"]]
    assert [span["name"] for span in spans if not span.get("parentSpanId")] == ["conversation"]
    assert sum(span["name"].startswith("tools/call") for span in spans) == len(TASK)


def test_without_grouping_a_conversation_is_found_in_jaeger_from_any_of_its_traces(sandbox):
    stack = Stack(sandbox)
    stack.start_collector()
    settings = stack.settings("http/protobuf")
    for agent in [start_agent(sandbox, name, **settings) for name in ("ada", "bob")]:
        assert agent.wait() == 0
    local = sandbox.json("reconstruct", "last", "--conversation")
    stack.deliver_backlog(settings)

    trace = local["sessions"][1]["timeline"][3]["trace_id"]
    wait_until("Jaeger has the task", lambda: fetch(sandbox, stack, trace, "--conversation") == local)


def fetch(sandbox, stack, trace, *flags):
    text = sandbox.cli("reconstruct", trace, "--backend", stack.backend, *flags, "--format", "json", codes=(0, 2))
    return text and json.loads(text)


def test_the_views_agree_with_the_command_on_conversations_and_count_a_call_once(sandbox):
    sandbox.run(str(BUILT / "examples/agent"))
    sandbox.run(FIXTURE, "agent", FIXTURE_CLIENT="alone", MCP_TRACE_CONVERSATION="alone")
    gateway = sandbox.server(FIXTURE, "gateway", MCP_TRACE_GROUP_TRACES="on")
    gateway.call("fail")
    gateway.close()
    server = sandbox.server(FIXTURE, "stdio")
    for chat, trace in [("a", 1), ("b", 2), ("c", 1), ("c", 2), ("d", 3)]:
        meta = {"baggage": f"session.id={chat}", "traceparent": f"00-{trace:032}-{trace:016}-01"}
        server.request("tools/call", {"name": "echo", "_meta": meta})
    server.close()
    sandbox.cli("import", str(Path(__file__).parents[1] / "fixtures/format-1/killed.json"))

    keys = ["name", "rule", "status", "calls", "errors"]
    listed = sandbox.json("list", "--conversations", "--all")["conversations"]
    in_sql = sandbox.json("sql", "FROM conversations")
    assert len(listed) == 6 and {
        row["conversation_id"]: [row["session_ids"], *map(row.get, keys)] for row in in_sql
    } == {one["id"]: [one["sessions"], *map(one.get, keys)] for one in listed}

    keys = ["status", "requests", "calls", "errors", "bytes", "error_summary"]
    assert {row["session_id"]: [*map(row.get, keys)] for row in sandbox.json("sql", "FROM sessions")} == {
        one["id"]: [*map(one.get, keys)] for one in sandbox.json("list", "--all")["sessions"]
    }
    assert sandbox.json("sql", "SELECT count(*) AS n FROM tool_calls") == [{"n": sandbox.json("stats")["calls"]}]
