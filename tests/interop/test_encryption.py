"""Real DuckDB on an encrypted store."""

import json
import os

import duckdb
from conftest import FIXTURE

COUNT_CALLS = "SELECT count(*) AS calls FROM tool_calls WHERE arguments->>'note' = 'MARKER'"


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
    files = f"read_parquet('{sandbox.store}/spans/*/*.encrypted', encryption_config = {{footer_key: 'store'}})"
    notes = connection.sql(f"SELECT request->>'$.params.arguments.note' FROM {files} {where}")
    assert notes.fetchall() == [("MARKER",)]

    views = sandbox.cli("sql", MCP_TRACE_KEY=key)
    assert key not in views
    connection.execute(views.replace("-- First give the key: ", "").replace("'KEY'", f"'{key}'"))
    assert connection.sql(COUNT_CALLS).fetchall() == [(2,)]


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
    assert (sandbox.dir / "arguments").read_text() == "-batch -bail\n"
