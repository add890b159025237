"""The viewer in headless Chromium."""

import base64
import json
import os
import subprocess

from conftest import CLI, FIXTURE, GAME, QUEST


def viewer(sandbox, *reference, program=CLI):
    process = sandbox.start(program, "ui", *reference, "--no-open", "--port", "0", stdout=subprocess.PIPE, text=True)
    return process.stdout.readline().strip()


def record(sandbox, exchanges, program=CLI):
    """Records calls and their results through the proxy, from a server that answers with the next line of a file."""
    requests = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params} for n, (params, _) in enumerate(exchanges)
    ]
    replies = [{"jsonrpc": "2.0", "id": n, "result": {"content": content}} for n, (_, content) in enumerate(exchanges)]
    for name, messages in (("requests", requests), ("replies", replies)):
        (sandbox.dir / name).write_text("".join(json.dumps(message) + "\n" for message in messages))
    script = "import sys\nfor _, reply in zip(sys.stdin, open('replies')): print(reply, end='', flush=True)"
    sandbox.run("bash", "-c", f'{program} run -- python3 -c "{script}" <requests >/dev/null')


def test_from_a_pasted_trace_id_to_the_failure_and_through_every_view(sandbox):
    lab = sandbox.server(FIXTURE, "stdio", OTEL_SERVICE_NAME="lab")
    lab.call("step")
    lab.call("die", how="abort")
    lab.close()
    game = sandbox.server(GAME)
    game.call("start_session_recording", goal="Open the vault")
    game.request(
        "tools/call",
        {"name": "look", "_meta": {"mcp-trace/events": [{"kind": "user_message", "data": "Find the treasure."}]}},
    )
    for tool, arguments in [
        *QUEST[1:],
        ("take", {"item": "key"}),
        ("go", {"direction": "up"}),
        ("go", {"direction": "north"}),
        ("take", {"item": "treasure"}),
    ]:
        game.call(tool, **arguments)
    game.close()
    failure = next(entry for entry in sandbox.session()["timeline"] if entry["status"] == "error")
    sandbox.cli("replay", "last", "--yes", "--", FIXTURE, "game", codes=(1,), FIXTURE_ENERGY="2")
    sandbox.node("viewer.mjs", "tour", viewer(sandbox), failure["trace_id"])


def test_live_sessions_appear_and_grow_by_themselves(sandbox):
    call = f"""{CLI} server call game take '{{"item": "lamp"}}' || true"""
    try:
        sandbox.node("viewer.mjs", "live", viewer(sandbox), f"{CLI} server start game -- {GAME} && {call}")
    finally:
        sandbox.cli("server", "stop", "game")


def test_markup_stays_inert_in_the_viewer_and_in_an_exported_file(sandbox):
    markup = "<img src=x onerror=window.pwned=1></script><script>window.pwned=1</script><!--{{data}}{{script}}"
    svg = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="top.pwned=1"><script>alert(1)</script></svg>'
    image = {"type": "image", "mimeType": "image/svg+xml", "data": base64.b64encode(svg.encode()).decode()}
    params = {
        "name": markup,
        "arguments": {markup: markup},
        "_meta": {"mcp-trace/events": [{"kind": markup, "data": markup}]},
    }
    record(sandbox, [(params, [{"type": "text", "text": markup}, image])])
    export = json.loads(sandbox.cli("export"))
    event = next(entry for entry in export["sessions"][0]["timeline"] if entry["name"] == markup)
    event["row"]["name"], event["data"] = "recording.start", {"goal": markup}
    (sandbox.dir / "goal.json").write_text(json.dumps(export))
    for reference in ("last", "goal.json"):
        sandbox.node("viewer.mjs", "inert", viewer(sandbox, reference))
        sandbox.cli("export", reference, "-o", "session.html")
        sandbox.node("viewer.mjs", "inert", f"file://{sandbox.dir}/session.html")


def test_a_hundred_thousand_steps_and_a_large_payload(sandbox):
    """With VIEWER_COMMAND set to a release build, and `-s`, this prints the figures in docs/performance.md."""
    program = os.environ.get("VIEWER_COMMAND", CLI)
    text = [[{"type": "text", "text": "x" * size}] for size in (20_000_000, 100)]
    record(sandbox, [({"name": "read", "arguments": {"n": n}}, text[n > 0]) for n in range(50_000)], program)
    print(sandbox.node("viewer.mjs", "large", viewer(sandbox, "last", program=program)))
