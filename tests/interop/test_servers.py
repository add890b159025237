"""Servers that nobody here wrote, through the proxies and the manager."""

import json
import re
from pathlib import Path

import pytest
from conftest import CLI, MODULES, NODE, PEERS, free_port, listens, wait_until


def reference(name):
    return [NODE, str(MODULES / f"@modelcontextprotocol/server-{name}/dist/index.js")]


LONG = "trigger-long-running-operation"
ENTITY = {"entities": [{"name": "lamp", "entityType": "thing", "observations": ["bright"]}]}
WRITE_AND_READ = [
    ("write_file", {"path": "FILES/a.txt", "content": "é\n"}),
    ("read_text_file", {"path": "FILES/a.txt"}),
]
SERVERS = {
    "everything": (
        reference("everything"),
        [
            ("get-tiny-image", {}),
            ("trigger-sampling-request", {"prompt": "hi"}),
            (LONG, {"duration": 1, "steps": 4}),
            (LONG, {"duration": 1.5, "steps": 6}, "cancel"),
        ],
    ),
    "memory": (
        ["env", "MEMORY_FILE_PATH=FILES/memory.jsonl", *reference("memory")],
        [("create_entities", ENTITY), ("read_graph", {})],
    ),
    "filesystem": ([*reference("filesystem"), "FILES"], WRITE_AND_READ),
    "time": (
        [str(PEERS / "bin/mcp-server-time")],
        [("convert_time", {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"})],
    ),
    "rust-filesystem": ([str(PEERS / "bin/rust-mcp-filesystem"), "--allow-write", "FILES"], WRITE_AND_READ),
}


def afresh(sandbox, name):
    """The server's command and calls, with an empty directory for its files."""
    files = sandbox.dir / "files"
    files.mkdir(exist_ok=True)
    for file in files.iterdir():
        file.unlink()
    return json.loads(json.dumps(SERVERS[name]).replace("FILES", str(files)))


@pytest.mark.parametrize("name", SERVERS)
def test_the_proxy_changes_no_answer_and_records_every_message(sandbox, name):
    command, calls = afresh(sandbox, name)
    direct = json.loads(sandbox.node("client.mjs", json.dumps(calls), *command))
    afresh(sandbox, name)
    proxied = json.loads(
        sandbox.node("client.mjs", json.dumps(calls), *sandbox.wire("proxied", CLI, "run", "--", *command))
    )
    assert proxied == direct and '"isError": true' not in json.dumps(direct)
    wait_until("the proxy has ended", lambda: sandbox.session()["status"] == "ended")
    sandbox.assert_recorded("proxied")
    if name == "everything":
        assert "sampled" in json.dumps(proxied[2]) and proxied[3]["hadProgress"] and proxied[4]["result"] == "cancelled"
        assert any(entry["status"] == "cancelled" for entry in sandbox.session()["timeline"])
    afresh(sandbox, name)
    assert "100% match" in sandbox.cli("replay", "last", "--yes", "--", *command)


@pytest.mark.parametrize("name", SERVERS)
def test_a_managed_session_keeps_state_and_replays(sandbox, name):
    command, calls = afresh(sandbox, name)
    calls = [call for call in calls if not call[0].startswith("trigger")]
    started = sandbox.cli("server", "start", name, "--", *command)
    try:
        assert json.loads(sandbox.run("bash", "-c", started.splitlines()[-1]))["serverName"] == name
        results = [sandbox.cli("server", "call", name, tool, json.dumps(arguments)) for tool, arguments in calls]
    finally:
        stopped = sandbox.cli("server", "stop", name)
    assert {"memory": "bright", "time": "21:00", "everything": "image/png"}.get(name, "é") in results[-1]
    afresh(sandbox, name)
    assert "100% match" in sandbox.cli("replay", stopped.split()[1], "--yes", "--", *command)


def test_conformance_is_the_same_through_the_http_proxy(sandbox):
    upstream, proxy = free_port(), free_port()
    sandbox.start(
        NODE,
        "--import",
        str(Path(__file__).with_name("loopback.mjs")),
        reference("everything")[1],
        "streamableHttp",
        env={"PORT": str(upstream)},
    )
    sandbox.start(CLI, "run", "--url", f"http://127.0.0.1:{upstream}/mcp", "--listen", str(proxy))
    wait_until("both listen", lambda: listens(upstream) and listens(proxy))

    def results(port):
        report = sandbox.run(
            NODE, str(MODULES / ".bin/conformance"), "server", "--url", f"http://127.0.0.1:{port}/mcp", codes=(0, 1)
        )
        return re.findall(r"([\w-]+): (\d+) passed, (\d+) failed", report)

    direct = results(upstream)
    assert results(proxy) == direct and len(direct) > 20 and int(direct[-1][1]) > 10
    assert len(sandbox.json("list", "--all")["sessions"]) > 20
