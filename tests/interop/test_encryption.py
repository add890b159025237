"""Real DuckDB on an encrypted store."""

import json
import os
import re

import cookbook
import duckdb
from conftest import FIXTURE, ROOT

COUNT_CALLS = "SELECT count(*) AS calls FROM tool_calls WHERE arguments->>'note' = 'MARKER'"

CORRELATED_QUERY = (
    "SELECT count(*) AS n FROM spans a WHERE EXISTS (FROM spans b WHERE b.trace_id = a.trace_id AND b.status = 'error')"
)

# DuckDB moves a condition into its scan, and makes conditions of its own for joins and for the first rows of an order.
PUSHED_QUERIES = [
    "SELECT count(*) AS n FROM spans WHERE tool = 'fail'",
    "SELECT seq AS n FROM spans WHERE seq > 2990 AND seq < 3000 ORDER BY n",
    "SELECT seq AS n FROM spans ORDER BY seq DESC NULLS LAST LIMIT 3",
    "SELECT length(request) AS n FROM spans ORDER BY request_bytes DESC NULLS LAST LIMIT 1",
    "SELECT count(*) AS n FROM spans JOIN (VALUES (5), (9)) AS wanted(seq) USING (seq)",
    "SELECT count(*) AS n FROM spans WHERE trace_id IN (SELECT trace_id FROM tool_calls WHERE tool = 'die')",
    "SELECT count(*) AS n FROM spans WHERE flags = ['request.masked', 'response.masked']",
    "SELECT sum(length(response))::BIGINT AS n FROM spans WHERE date >= current_date - 1",
    CORRELATED_QUERY,
]


def connect_with_views(sandbox, key):
    views = sandbox.cli("sql", MCP_TRACE_KEY=key)
    assert key not in views
    connection = duckdb.connect()
    connection.execute(views.replace("-- First give the key: ", "").replace("'KEY'", f"'{key}'"))
    return connection


def call_once(sandbox, **env):
    server = sandbox.server(FIXTURE, "stdio", **env)
    server.call("echo", note="MARKER")
    return server


def test_duckdb_reads_the_files_with_the_key_and_a_plain_query_does_not_meet_them(sandbox):
    key = sandbox.cli("key", "new").strip()
    call_once(sandbox).close()
    call_once(sandbox, MCP_TRACE_KEY=key).close()
    where = "WHERE tool = 'echo'"
    assert duckdb.sql(f"SELECT count(*) FROM '{sandbox.store}/spans/*/*.parquet' {where}").fetchall() == [(1,)]

    connection = duckdb.connect()
    connection.sql(f"PRAGMA add_parquet_key('store', '{key}')")
    statement = re.search(r"SELECT[^;`]*encryption_config[^;]*", (ROOT / "docs/sql.md").read_text()).group()
    assert connection.sql(statement.replace("STORE", str(sandbox.store))).fetchall() == [("echo", 1)]

    assert connect_with_views(sandbox, key).sql(COUNT_CALLS).fetchall() == [(2,)]


def test_queries_on_a_large_encrypted_store_have_the_answers_of_a_table(sandbox):
    key = sandbox.cli("key", "new").strip()
    sandbox.env["MCP_TRACE_KEY"] = key
    cookbook.record(sandbox)
    server = sandbox.server(FIXTURE, "stdio")
    for _ in range(1500):
        server.call("step")
    # In a plain file these take several pages of a column.
    for number in range(600):
        server.call("fail", text=f"{number} " * 2000)
    server.close()

    for command in ("list", "compact"):
        sandbox.cli(command)
        files = connect_with_views(sandbox, key)
        table = connect_with_views(sandbox, key)
        table.execute("CREATE TABLE copied AS FROM spans; CREATE OR REPLACE VIEW spans AS FROM copied")
        assert table.sql(PUSHED_QUERIES[0]).fetchall() == [(600,)]
        assert table.sql("SELECT DISTINCT flags FROM spans WHERE tool IN ('echo', 'fail') ORDER BY 1").fetchall() == [
            ([],),
            (["request.masked", "response.masked"],),
        ]

        # What keeps conditions out of the scan must not make DuckDB compare each row with every other.
        ((_, plan),) = files.sql(f"EXPLAIN {CORRELATED_QUERY}").fetchall()
        assert "join" in plan.lower() and "cross" not in plan.lower()

        for query in PUSHED_QUERIES + [f"SELECT count(*) AS n FROM ({query})" for query in cookbook.QUERIES]:
            expected = table.sql(query).fetchall()
            assert files.sql(query).fetchall() == expected, query
            assert [(row["n"],) for row in sandbox.json("sql", query)] == expected, query


def test_sql_reads_every_key_and_the_journals_and_puts_no_key_in_an_argument_list(sandbox):
    old, new = (sandbox.cli("key", "new").strip() for _ in range(2))
    call_once(sandbox, MCP_TRACE_KEY=old).close()
    call_once(sandbox, MCP_TRACE_KEY=new)

    spy = sandbox.dir / "spy/duckdb"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\necho "$@" > arguments\nPATH="{sandbox.env["PATH"]}" exec duckdb "$@"\n')
    spy.chmod(0o755)
    path = f"{spy.parent}{os.pathsep}{sandbox.env['PATH']}"
    result = sandbox.cli("sql", COUNT_CALLS, "--format", "json", MCP_TRACE_KEY=f"{new},{old}", PATH=path)

    assert json.loads(result) == [{"calls": 2}]
    *flags, settings = (sandbox.dir / "arguments").read_text().split()
    assert flags == ["-batch", "-bail", "-init"] and settings.endswith("empty.sql")
