"""Real DuckDB on the store, its views and the cookbook."""

import json
import threading

import cookbook
import duckdb
from conftest import FIXTURE, wait_until


def test_the_files_are_readable_while_twenty_servers_write_and_after_kills(sandbox):
    query = f"SELECT count(request->>'$.params.name') FROM '{sandbox.store}/spans/*/*.parquet'"
    odd = [
        b'\xef\xbb\xbf{"id":0,"method":"a"}',
        b"",
        b"{oops",
        b'{"method":"a","params":"\\ud83d \xff"}',
        b'{"method":"a","params":' + b"[" * 10_000 + b"]" * 10_000 + b"}",
    ]
    sandbox.server(FIXTURE, "stdio").close()

    def work(number):
        server = sandbox.server(FIXTURE, "stdio")
        for line in odd:
            server.write(line)
        for _ in range(20 * (number + 1)):
            server.call("step")
        if number % 2:
            server.process.kill()
        server.close()

    threads = [threading.Thread(target=work, args=(number,)) for number in range(20)]
    for thread in threads:
        thread.start()
    counts = []
    while any(thread.is_alive() for thread in threads):
        counts.append(duckdb.sql(query).fetchall()[0][0])
    sandbox.cli("list")
    assert counts == sorted(counts) and len(set(counts)) > 1
    assert duckdb.sql(query).fetchall()[0][0] == 20 * 210


def test_a_session_across_midnight_is_in_two_days_and_one_piece(sandbox):
    server = sandbox.server(FIXTURE, "stdio")
    server.call("step")
    server.call("step")
    server.close()
    export = json.loads(sandbox.cli("export", "--format", "otlp"))
    spans = [span for group in export["resourceSpans"] for scoped in group["scopeSpans"] for span in scoped["spans"]]
    shift = 1_767_225_600 * 10**9 - int(
        [span for span in spans if span["name"] == "tools/call step"][1]["startTimeUnixNano"]
    )
    for span in spans:
        span.update({key: str(int(span[key]) + shift) for key in ("startTimeUnixNano", "endTimeUnixNano")})
    (sandbox.dir / "shifted.json").write_text(json.dumps(export))
    sandbox.cli("import", "shifted.json", "--dir", "other")
    days = duckdb.sql(
        f"SELECT date::VARCHAR, request->>'$.params.name' FROM '{sandbox.dir}/other/spans/*/*.parquet' WHERE tool = 'step' ORDER BY 1"
    )
    assert days.fetchall() == [("2025-12-31", "step"), ("2026-01-01", "step")]
    assert sandbox.json("reconstruct", "--dir", "other")["sessions"][0]["complete"]


def test_the_views_agree_with_the_command_and_each_cookbook_query_has_an_answer(sandbox):
    cookbook.record(sandbox)

    keys = ["status", "calls", "errors", "bytes", "metadata", "error_summary"]
    listed = {session["id"]: [session[key] for key in keys] for session in sandbox.json("list")["sessions"]}
    assert {row["session_id"]: [row[key] for key in keys] for row in sandbox.json("sql", "FROM sessions")} == listed
    messages = [entry for session in listed for entry in sandbox.session(session)["timeline"] if "direction" in entry]
    assert sandbox.json("sql", "SELECT count(*) AS n FROM interactions") == [{"n": len(messages)}]

    database = duckdb.connect()
    database.execute(sandbox.cli("sql"))
    assert len(cookbook.QUERIES) >= 10
    for query in cookbook.QUERIES:
        assert sandbox.json("sql", query), query
        assert database.execute(f"SELECT count(*) FROM ({query})").fetchall()[0][0] > 0, query

    sandbox.server(FIXTURE, "stdio").call("echo", live=True)
    assert sandbox.json("sql", "SELECT status FROM tool_calls WHERE (arguments->>'live') = 'true'") == [
        {"status": "ok"}
    ]


def test_a_full_disk_costs_one_line_and_a_gap_and_leaves_every_file_readable(sandbox):
    sandbox.store.mkdir()
    # A small file system in a namespace of the server's own, which we reach through /proc.
    mount = f'mount -t tmpfs -o size=4m none "$MCP_TRACE_DIR" && mkdir "$MCP_TRACE_DIR/spans" && exec {FIXTURE} stdio 2>stderr'
    server = sandbox.server("unshare", "--map-root-user", "--mount", "sh", "-c", mount)
    store = f"/proc/{server.process.pid}/root{sandbox.store}"
    server.call("step")
    sandbox.run("sh", "-c", f"cat /dev/zero >{store}/ballast", codes=(1,))
    assert all(server.call("step", padding="x" * 5000)["result"] for _ in range(100))
    sandbox.run("rm", f"{store}/ballast")
    server.call("step", last=True)

    session = sandbox.json("reconstruct", "--dir", store)["sessions"][0]
    assert not session["complete"] and any(entry["name"] == "gap" for entry in session["timeline"])
    assert sandbox.json("state", "--dir", store)["counter"] == {"count": 102, "arguments": {"last": True}}
    notice, trouble = (sandbox.dir / "stderr").read_text().splitlines()
    assert "recording MCP traffic" in notice and "No space left" in trouble
    wait_until("a file is written", lambda: sandbox.json("status", "--dir", store)["files"])
    sandbox.run("cp", "-r", f"{store}/spans", "copy")
    assert duckdb.sql(f"SELECT count(request->>'$.method') FROM '{sandbox.dir}/copy/*/*.parquet'").fetchall()[0][0] > 2


def test_sql_prints_every_row_whatever_the_users_settings_and_folders_are(sandbox):
    sandbox.env |= {"MCP_TRACE_DIR": str(sandbox.dir / "tool=other/status=ok/store"), "HOME": str(sandbox.dir)}
    (sandbox.dir / ".duckdbrc").write_text(".headers off\n.maxrows 5\nSELECT 'from the settings';\n")
    server = sandbox.server(FIXTURE, "game")
    offered = server.request("tools/list", {})["result"]["tools"]
    for n in range(100):
        server.call("take", item=f"item-{n}")
    server.close()

    table = sandbox.cli("sql", "SELECT tool, status, arguments->>'item' AS item FROM tool_calls")
    assert all(f" item-{n} " in table for n in range(100))
    assert "from the settings" not in table and "other" not in table and table.count("error") == 100

    tools = sandbox.json("sql", "SELECT tool, input_schema FROM tools")
    assert {row["tool"]: row["input_schema"] for row in tools} == {
        tool["name"]: tool["inputSchema"] for tool in offered
    }
    [session] = sandbox.json("sql", "SELECT client_name, client_version, server_version FROM sessions")
    assert (session["client_name"], session["client_version"]) == ("tester", "1") and session["server_version"]
