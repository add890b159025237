"""A fleet whose store is a bucket of SeaweedFS, read by the command and by DuckDB."""

import json
import os
import shutil
import signal
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import CLI, FIXTURE, PEERS, ROOT, free_port, listens, wait_until

URL = "s3://traces/prod"
KEY, SECRET = "tester", "only-on-loopback"


class Bucket:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.ports = [free_port() for _ in range(8)]
        self.address = f"127.0.0.1:{self.ports[0]}"
        sandbox.env |= {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://{self.address}",
        }
        self.start()

    def start(self):
        script = ROOT / "tests/interop/seaweedfs"
        peers = {"MCP_TRACE_PEERS": str(PEERS)}
        self.process = self.sandbox.start(script, "seaweed", *map(str, self.ports), env=peers)
        wait_until("SeaweedFS listens", lambda: listens(self.ports[0]))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def container(self, disk, **env):
        """A server as its container would run it, on a disk of its own."""
        env |= {"MCP_TRACE_DIR": str(self.sandbox.dir / disk), "MCP_TRACE_UPLOAD": URL}
        return self.sandbox.server(CLI, "flush", "--timeout", "120s", "--", FIXTURE, "stdio", **env)

    def json(self, *arguments):
        return self.sandbox.json(*arguments, "--dir", URL)

    def duckdb(self, query):
        """DuckDB's own answer, over the views that the command prints."""
        script = f"""
            LOAD httpfs;
            CREATE SECRET (TYPE s3, KEY_ID '{KEY}', SECRET '{SECRET}', REGION 'us-east-1',
                           ENDPOINT '{self.address}', URL_STYLE 'path', USE_SSL false);
            {self.sandbox.cli("sql", "--dir", URL)}
            COPY ({query}) TO 'answer.json' (ARRAY true);
        """
        # Only DuckDB's makers can sign an extension, and this one is conda-forge's build.
        self.sandbox.run(PEERS / "httpfs/bin/duckdb", "-unsigned", "-c", script, HOME=str(self.sandbox.dir))
        return json.loads((self.sandbox.dir / "answer.json").read_text())


@pytest.fixture
def bucket(sandbox):
    return Bucket(sandbox)


def child_of(process):
    return int(subprocess.check_output(["pgrep", "-P", str(process.pid)]))


def die(sandbox, server, disk, ending, tag):
    """Ends the server in the middle of a call."""
    how = "abort" if ending == signal.SIGABRT else "hang"
    server.send({"id": 0, "method": "tools/call", "params": {"name": "die", "arguments": {"how": how, "tag": tag}}})
    if ending == signal.SIGABRT:
        return
    wait_until("the last call has begun", lambda: tag in sandbox.cli("calls", "--dir", disk, "--format", "json"))
    if ending == signal.SIGTERM:
        server.process.terminate()
    else:
        # As the kernel does to a container that is out of memory.
        os.kill(child_of(server.process), ending)


def test_twenty_containers_lose_no_call_to_signals_or_to_an_outage(sandbox, bucket):
    endings = [signal.SIGTERM, signal.SIGKILL, signal.SIGABRT]
    answered, fatal = [], []

    def live_and_die(number):
        disk = f"disk-{number}"
        server = bucket.container(disk)
        for _ in range(5):
            answered.append(str(uuid.uuid4()))
            assert server.call("echo", tag=answered[-1])["result"]
        fatal.append(str(uuid.uuid4()))
        die(sandbox, server, disk, endings[number % 3], fatal[-1])
        return server

    def remove(number, server):
        assert server.process.wait() == -endings[number % 3]
        shutil.rmtree(sandbox.dir / f"disk-{number}")

    for number in range(7):
        remove(number, live_and_die(number))

    bucket.stop()
    stranded = {number: live_and_die(number) for number in range(7, 14)}
    for number, server in stranded.items():
        wait_until("its file waits", lambda disk=f"disk-{number}": sandbox.json("status", "--dir", disk)["uploads"])
        assert server.process.poll() is None
    bucket.start()
    for number, server in stranded.items():
        remove(number, server)

    for number in range(14, 20):
        remove(number, live_and_die(number))

    expected = sorted([(tag, "ok") for tag in answered] + [(tag, "unfinished") for tag in fatal])
    assert len(expected) == 120

    def assert_each_call_is_there_once():
        ours = bucket.json("calls", "--limit", "1000")["calls"]
        assert sorted((call["arguments"]["tag"], call["status"]) for call in ours) == expected
        # The files themselves are asked, since the views would hide a double.
        theirs = bucket.duckdb(f"""
            SELECT request->>'$.params.arguments.tag' AS tag, status
            FROM '{URL}/spans/*/*.parquet' WHERE method = 'tools/call'""")
        assert sorted((row["tag"], row["status"]) for row in theirs) == expected
        assert bucket.duckdb("SELECT count(*) AS n FROM sessions WHERE status = 'killed'") == [{"n": 20}]

    assert_each_call_is_there_once()
    sandbox.cli("compact", "--dir", URL)
    assert bucket.json("status")["files"] <= 2
    assert_each_call_is_there_once()


def test_a_user_is_deleted_beside_uploads_and_compactions(sandbox, bucket):
    def visit(number):
        user = "ada" if number < 4 and number % 2 else "bob"
        server = bucket.container(f"disk-{number}")
        server.call("login", user=user)
        server.call("echo", note=f"{user} was here", number=number)
        server.close()

    for number in range(4):
        visit(number)
    with ThreadPoolExecutor(5) as pool:
        work = [pool.submit(lambda: [visit(number) for number in range(4, 10)])]
        work += [pool.submit(sandbox.cli, "delete", "--user", "ada", "--yes", "--dir", URL)]
        work += [pool.submit(sandbox.cli, "compact", "--dir", URL) for _ in range(3)]
    for future in work:
        future.result()

    rows = bucket.duckdb(f"SELECT spans::VARCHAR AS text FROM '{URL}/spans/*/*.parquet' AS spans")
    assert not any("ada was here" in row["text"] for row in rows)
    assert sum("bob was here" in row["text"] for row in rows) == 8
    users = bucket.duckdb(f"SELECT DISTINCT user_id FROM '{URL}/spans/*/*.parquet' WHERE user_id IS NOT NULL")
    assert users == [{"user_id": "bob"}]
    others = bucket.duckdb(f"SELECT file FROM glob('{URL}/**') WHERE file NOT LIKE '%.parquet'")
    assert others and all(row["file"].endswith(".json") for row in others)


def test_wrong_credentials_lose_nothing(sandbox, bucket):
    # SeaweedFS makes the bucket for the first file.
    bucket.container("first").close()
    server = bucket.container("disk", AWS_SECRET_ACCESS_KEY="wrong")
    server.call("echo")
    server.close()
    assert sandbox.json("status", "--dir", "disk")["uploads"][0]["waiting_files"] == 1

    sandbox.cli("flush", "--dir", "disk", MCP_TRACE_UPLOAD=URL)
    assert len(bucket.json("calls")["calls"]) == 1
    assert sandbox.cli("list", "--dir", URL, codes=(2,), AWS_SECRET_ACCESS_KEY="wrong") == ""


def test_as_the_first_process_it_flushes_a_server_behind_a_script_and_tells_of_the_signal(sandbox):
    namespace = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]
    script = f"{FIXTURE} stdio; echo 'a shell passes no signal on'"
    server = sandbox.server(*namespace, CLI, "flush", "--", "sh", "-c", script)
    server.call("step")
    os.kill(child_of(server.process), signal.SIGTERM)

    assert server.process.wait() == 128 + signal.SIGTERM
    assert list(sandbox.store.glob("spans/*/*.parquet")) and not list(sandbox.store.glob("journal/*"))
