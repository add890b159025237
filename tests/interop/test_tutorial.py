"""Does what docs/tutorial.md says, block by block, and compares what is printed with the page."""

import json
import re
import shutil
import subprocess
import urllib.request

from conftest import BUILT, ROOT, wait_until
from stack import Stack

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
# The page has times, durations, ids and versions of its own. Counts and steps must be as it says.
VARYING = re.compile(r"\d{4}-\d\d-\d\d|\d\d:[\d:.]+|[\d.]+ m?s\b|\b[0-9a-f]{16,32}\b|\d+\.\d+\.\d+|(?<=sent )\d+")
# Where the page shows one of these, the command must fail, and nowhere else.
FAILURES = ("Error: ", "FAILED")


def plain(text):
    return " ".join(VARYING.sub("_", text).split())


def shows(output, shown):
    """Whether the output has the page's lines in their order. `…` stands for anything."""
    parts = [re.escape(part.strip()) for part in plain(shown).split("…")]
    return re.search(".*".join(parts), plain(output)) is not None


class Reader:
    def __init__(self, sandbox):
        self.sandbox, self.dir, self.stack = sandbox, sandbox.dir, None
        self.env = sandbox.env | {"PATH": f"{BUILT}:{sandbox.env['PATH']}", "CARGO_PROFILE_DEV_DEBUG": "false"}
        self.env.pop("CARGO_TARGET_DIR", None)

    def save(self, block):
        path = self.dir / block.splitlines()[0].removeprefix("// ")
        path.parent.mkdir(exist_ok=True)
        path.write_text(block)

    def edit(self, block):
        heading, hunks = block.split("\n", 1)
        path = self.dir / heading.removeprefix("--- ")
        text = path.read_text()
        for hunk in hunks.split("@@\n"):
            old = "".join(line[1:] + "\n" for line in hunk.splitlines() if not line.startswith("+"))
            new = "".join(line[1:] + "\n" for line in hunk.splitlines() if not line.startswith("-"))
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        path.write_text(text)

    def type(self, block):
        for exchange in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            command, shown = exchange.split("\n", 1)
            self.obey(self.on_this_machine(command), shown)

    def on_this_machine(self, command):
        command = command.replace("CHECKOUT", str(ROOT))
        if self.stack:
            command = command.replace("http://localhost:16686", self.stack.backend)
            command = command.replace("http://localhost:4318", f"http://127.0.0.1:{self.stack.ports['OTLP_HTTP_PORT']}")
        if "TRACE_ID" in command:
            command = command.replace("TRACE_ID", wait_until("Jaeger has the fatal call", self.trace_in_jaeger))
        return command

    def trace_in_jaeger(self):
        """Finds the trace as the page has its reader do."""
        with urllib.request.urlopen(f"{self.stack.backend}/api/traces?service=folders") as reply:
            traces = json.load(reply)["data"]
        for trace in traces:
            if not any(span["operationName"] == "session.end" for span in trace["spans"]):
                continue
            for span in trace["spans"]:
                tags = {tag["key"]: tag["value"] for tag in span["tags"]}
                if span["operationName"] == "tools/call path" and tags.get("error"):
                    assert json.loads(tags["gen_ai.tool.call.arguments"]) == {"folder": "invoices"}
                    return trace["traceID"]
        return None

    def obey(self, command, shown):
        match command.split():
            case ["cd", name]:
                self.enter_project(name)
            case ["export", assignment]:
                name, value = assignment.replace("$PWD", str(self.dir)).split("=")
                self.env[name] = value
            case ["unset", name]:
                del self.env[name]
            case ["docker", "compose", *_]:
                # The same two programs with the same configuration, less the containers.
                self.stack = Stack(self.sandbox)
                self.stack.start_collector()
            case _:
                self.run(command, shown)

    def enter_project(self, name):
        self.dir /= name
        # A second run need not build the dependencies again.
        target = BUILT.parent / "tutorial"
        target.mkdir(exist_ok=True)
        (self.dir / "target").symlink_to(target)

    def run(self, command, shown):
        ran = subprocess.run(
            ["bash", "-c", command],
            env=self.env,
            cwd=self.dir,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if command.startswith("cargo add"):
            # The versions that the other tests run against, so that someone else's release cannot fail this one.
            shutil.copy(ROOT / "Cargo.lock", self.dir)
        assert shows(ran.stdout, shown), f"{command}\n{ran.stdout}"
        assert (ran.returncode != 0) == any(failure in shown for failure in FAILURES), f"{command}\n{ran.stdout}"


def test_the_tutorial_goes_as_its_page_says(sandbox):
    reader = Reader(sandbox)
    actions = {"rust": reader.save, "diff": reader.edit, "console": reader.type}
    for kind, block in BLOCKS:
        actions[kind](block)
    assert "test result: ok" in BLOCKS[-1][1]


def test_other_output_than_the_pages_is_noticed():
    assert shows("a 12:00:01.5 took 3 ms\nb\nc 2", "a 09:15:00.1 took 0.5 ms\n…\nc 2")
    assert not shows("3 of 7 calls", "4 of 7 calls")
    assert not shows("c\na", "a\n…\nc")
