"""A temporary store, and the processes that a test starts."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(os.environ["MCP_TRACE_PEERS"])
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
CLI, FIXTURE, GAME = (str(BUILT / name) for name in ("mcp-trace", "fixture", "game-server"))
NODE = str(PEERS / "bin/node")
MODULES = PEERS / "node/node_modules"
# Variables with these beginnings would let the developer's shell change a test.
HIDDEN_VARIABLES = ("OTEL_", "MCP_TRACE_", "RUST_", "TRACEPARENT", "AWS_", "HTTPS_PROXY")
# The system gives ports from 32768 on to any connection, also while a peer that was to have one is starting.
# So each worker counts through a lower range of its own.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
PORTS = iter(range(12_000 + 1000 * WORKER, 13_000 + 1000 * WORKER))
QUEST = [("look", {}), ("take", {"item": "lamp"}), ("go", {"direction": "north"}), ("go", {"direction": "down"})]


def wait_until(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return result


def free_port():
    for port in PORTS:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        return port
    raise RuntimeError("this worker has used all its ports")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A stdio server that has shaken hands, driven line by line."""

    def __init__(self, process):
        self.process, self.next_id = process, 0
        client = {"name": "tester", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client})
        self.send({"method": "notifications/initialized"})

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def request(self, method, params):
        self.next_id += 1
        self.send({"id": self.next_id, "method": method, "params": params})
        replies = map(json.loads, self.process.stdout)
        return next((reply for reply in replies if reply.get("id") == self.next_id), None)

    def call(self, tool, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def close(self):
        self.process.stdin.close()
        self.process.wait()


class Sandbox:
    def __init__(self, directory):
        self.dir, self.store, self.processes = directory, directory / "store", []
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(HIDDEN_VARIABLES)}
        self.env = inherited | {
            "MCP_TRACE_DIR": str(self.store),
            "PATH": f"{PEERS}/bin:{os.environ['PATH']}",
            "XDG_CACHE_HOME": str(directory / "cache"),
        }

    def start(self, *command, env=None, **streams):
        process = subprocess.Popen(command, env=self.env | (env or {}), cwd=self.dir, **streams)
        self.processes.append(process)
        return process

    def server(self, *command, **env):
        return Server(self.start(*command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE))

    def run(self, *command, codes=(0,), **env):
        ran = subprocess.run(command, env=self.env | env, cwd=self.dir, capture_output=True, text=True, timeout=300)
        assert ran.returncode in codes, ran.stdout + ran.stderr
        return ran.stdout

    def cli(self, *arguments, **options):
        return self.run(CLI, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--format", "json", **options))

    def session(self, reference="last"):
        return self.json("reconstruct", reference)["sessions"][0]

    def node(self, script, *arguments):
        """Runs one of our scripts where it finds the installed modules."""
        if not (self.dir / "node_modules").exists():
            (self.dir / "node_modules").symlink_to(MODULES)
        source = Path(__file__).parent / script
        if source.parent.name == "interop":
            shutil.copy(source, self.dir)
        else:
            shutil.copytree(source.parent, (self.dir / script).parent, dirs_exist_ok=True)
        return self.run(NODE, script, *arguments)

    def wire(self, name, *command):
        """A command wrapped so that the bytes both ways are copied to files."""
        return ["bash", "-c", f'tee {self.dir}/{name}.in | "$@" | tee {self.dir}/{name}.out', "wire", *command]

    def assert_recorded(self, name):
        """The last session has every line that passed, in order, byte for byte."""
        entries = self.cli("export", "last", "--format", "jsonl").splitlines()[1:]
        for direction, ending in (("inbound", "in"), ("outbound", "out")):
            lines = (self.dir / f"{name}.{ending}").read_text().splitlines()
            recorded = [entry for entry in entries if json.loads(entry).get("direction") == direction]
            assert len(recorded) == len(lines) > 2
            assert all(
                f'"message":{line},' in entry or f'"message":{line}}}' in entry
                for line, entry in zip(lines, recorded, strict=True)
            )

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def sandbox(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()
