"""The viewer in headless Chromium. The scenarios are in `viewer/`."""

import base64
import json
import os
import subprocess
import time
import urllib.request

from conftest import BUILT, CLI, FIXTURE, GAME, QUEST

SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="top.pwned=1"><script>alert(1)</script></svg>'
IMAGE = {"type": "image", "mimeType": "image/svg+xml", "data": base64.b64encode(SVG.encode()).decode()}
# A server that answers each request with the next line of a file.
SCRIPTED_SERVER = """
import json, sys
results = open('results')
for request in map(json.loads, sys.stdin):
    if 'id' in request:
        print('{"jsonrpc":"2.0","id":%d,"result":%s}' % (request['id'], next(results).strip()), flush=True)
"""


def viewer(sandbox, *reference, program=CLI):
    process = sandbox.start(program, "ui", *reference, "--no-open", "--port", "0", stdout=subprocess.PIPE, text=True)
    return process.stdout.readline().strip()


def exported(sandbox, *arguments):
    sandbox.cli("export", *arguments, "-o", "session.html")
    return f"file://{sandbox.dir}/session.html"


def browse(sandbox, scenario, link, *arguments):
    return sandbox.node("viewer/run.mjs", scenario, link, *arguments)


def browse_both(sandbox, scenario, *arguments, reference="last"):
    """The served page and the exported file must do the same."""
    for link in (viewer(sandbox, reference), exported(sandbox, reference)):
        browse(sandbox, scenario, link, *arguments)


def text(content, is_error=False):
    if not isinstance(content, str):
        content = json.dumps(content)
    return {"content": [{"type": "text", "text": content}], "isError": is_error}


def record(sandbox, calls, program=CLI, service="shop", meta=None, **env):
    """Records calls through the proxy, each given as its tool, its arguments and its result. Returns the session's id."""
    greeting = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": service, "version": "1"}}
    results = [greeting, *(result for _, _, result in calls)]
    (sandbox.dir / "results").write_text("".join(json.dumps(result) + "\n" for result in results))
    server = sandbox.server(program, "run", "--", "python3", "-c", SCRIPTED_SERVER, OTEL_SERVICE_NAME=service, **env)
    for tool, arguments, _ in calls:
        server.request("tools/call", {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {}))
    server.close()
    return json.loads(sandbox.run(program, "list", "--format", "json"))["sessions"][0]["id"]


def play(sandbox, **env):
    game = sandbox.server(GAME, **env)
    game.call("start_session_recording", goal="Open the vault")
    said = {"mcp-trace/events": [{"kind": "user_message", "data": "Find the treasure."}]}
    game.request("tools/call", {"name": "look", "_meta": said})
    ending = [
        ("take", {"item": "key"}),
        ("go", {"direction": "up"}),
        ("go", {"direction": "north"}),
        ("take", {"item": "treasure"}),
    ]
    for tool, arguments in [*QUEST[1:], *ending]:
        game.call(tool, **arguments)
    game.close()
    return sandbox.session()


def die(sandbox):
    lab = sandbox.server(FIXTURE, "stdio", OTEL_SERVICE_NAME="lab")
    lab.call("step")
    lab.call("die", how="abort")
    lab.close()


def test_from_a_pasted_trace_id_to_the_failure_and_on_to_its_replay(sandbox):
    die(sandbox)
    session = play(sandbox)
    failure = next(entry for entry in session["timeline"] if entry["status"] == "error")
    browse(sandbox, "pastedTrace", viewer(sandbox), failure["trace_id"])
    browse(sandbox, "picture", viewer(sandbox, "last"))
    sandbox.cli("replay", "last", "--yes", "--", FIXTURE, "game", codes=(1,), FIXTURE_ENERGY="2")
    browse(sandbox, "replayThatDied", viewer(sandbox))


def test_a_search_marks_its_hits_and_filters_are_in_the_address(sandbox):
    calls = []
    for number in range(300):
        path = f"/home/ada/projects/shop/src/orders/file_{number}.py"
        calls.append(("write_file", {"content": "import os\n" * 50, "path": path}, text(f"Wrote {number} lines")))
    calls[20] = ("weather", {"city": "Oslo"}, text("timed out", is_error=True))
    calls[40] = ("weather", {}, text({"city": "Zürich"}))
    calls[100] = ("grep", {"for": {"deep": {"down": {"in": {"here": {"a": "Needle"}}}}}}, text("nothing"))
    calls[150] = ("weather", {"city": "Bergen"}, text("timed out", is_error=True))
    calls[200] = ("read_file", {"path": "hay.txt"}, text("hay\n" * 200_000 + "a needle\n" + "hay\n" * 5000))
    calls[280] = ("charge", {"amount": 5}, text("card declined", is_error=True))
    for position in (10, 11, 12):
        calls[position] = ("log", {"level": "error"}, text("noted"))
    record(sandbox, calls)
    browse_both(sandbox, "searchAndFilter")


def test_a_slow_call_overlaps_others_and_is_not_credited_with_their_changes(sandbox):
    lab = sandbox.server(FIXTURE, "stdio")
    lab.call("step")
    lab.send({"id": "slow", "method": "tools/call", "params": {"name": "wait"}})
    lab.call("step")
    lab.call("step")
    lab.send({"method": "notifications/cancelled", "params": {"requestId": "slow"}})
    lab.call("flood", lines=600)
    lab.close()
    browse_both(sandbox, "overlapping")
    browse(sandbox, "allLogLines", viewer(sandbox, "last"))


def record_document(sandbox):
    body = "".join(f"Line {number} of the notes.\n" for number in range(40)) + "The door is red today.\nThe end."
    document = {
        "body": body,
        "id": 1234567890123456789,
        "tags": ["draft"],
        "a/b~c": {"__proto__": 1},
        "deep": {"down": {"deeper": {"still": "treasure"}}},
        "cells": {f"c{number}": 0 for number in range(30)},
        "filler": "x" * 3000,
    }
    changes = [
        {},
        {"body": body.replace("red", "blue")},
        {"cells": {f"c{number}": 1 for number in range(30)}},
        {"tags": ["new", "draft"], "a/b~c": {"__proto__": 2, "more": [1.0]}},
        {"body": body.replace("red", "blue") + " ", "tags": ["draft"]},
    ]
    calls = []
    for change in changes:
        document = document | change
        calls.append(("read_doc", {}, {"content": [], "structuredContent": document}))
    record(sandbox, calls, MCP_TRACE_WATCH="read_doc")


def test_a_pinned_value_leads_to_its_changes(sandbox):
    record_document(sandbox)
    browse_both(sandbox, "pinning")


def test_an_exported_file_rebuilds_each_state_as_the_server_does_and_says_if_it_is_a_part(sandbox):
    record_document(sandbox)
    paths = ["read_doc.tags[0]", 'read_doc["a/b~c"]', "read_doc.body", "read_doc.none"]
    browse(sandbox, "sameAsExported", viewer(sandbox, "last"), exported(sandbox, "last"), *paths)
    browse(sandbox, "part", exported(sandbox, "last", "--from", "11", "--to", "16"))

    play(sandbox)
    browse(sandbox, "sameAsExported", viewer(sandbox, "last"), exported(sandbox, "last"), "world.inventory", "world")


def test_it_does_so_for_replicas_and_after_a_lost_change(sandbox):
    env = {"FIXTURE_HTTP": "stateless", "MCP_TRACE_SESSION_KEY": "shared by the replicas"}
    replicas = [sandbox.start(FIXTURE, "http", env=env, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    urls = [replica.stdout.readline().strip() for replica in replicas]
    headers = {"content-type": "application/json", "accept": "application/json, text/event-stream"}
    headers["authorization"] = "Bearer of-one-caller"
    for number, (replica, tool) in enumerate([(0, "step"), (0, "step"), (1, "step"), (0, "echo"), (1, "step")]):
        call = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": {"name": tool}}
        urllib.request.urlopen(urllib.request.Request(urls[replica], json.dumps(call).encode(), headers)).read()
    for replica in replicas:
        replica.terminate()
        replica.wait()
    assert len({step.get("writer") for step in sandbox.session()["timeline"]}) == 2
    browse(sandbox, "sameAsExported", viewer(sandbox, "last"), exported(sandbox, "last"), "counter.count")

    play(sandbox)
    export = json.loads(sandbox.cli("export"))
    timeline = export["sessions"][0]["timeline"]
    timeline.remove([step for step in timeline if step["name"] == "state world"][2])
    (sandbox.dir / "lossy.json").write_text(json.dumps(export))
    sandbox.cli("delete", "last", "--yes")
    sandbox.cli("import", "lossy.json")
    assert "not known" in sandbox.cli("state", "--history", "world.room")
    browse(sandbox, "sameAsExported", viewer(sandbox, "last"), exported(sandbox, "last"), "world.room")


def test_every_kind_of_content_is_shown_as_it_is_read_and_all_of_it_can_be_reached(sandbox):
    arguments = {"id": 1234567890123456789, "huge": 123456789012345678901234567890, "ratio": 1.0}
    arguments["code"] = "def f():\n\treturn 1\n"
    content = [
        {"type": "text", "text": json.dumps({"order": 9007199254740993, "lines": [{"sku": "A-1"}]})},
        {"type": "text", "text": "gnp.\u202eexe"},
        IMAGE,
        {"type": "audio", "mimeType": "audio/wav", "data": "UklGRiQAAABXQVZF"},
        {"type": "resource_link", "uri": "https://example.invalid/report", "name": "The report"},
        {"type": "resource", "resource": {"uri": "file:///notes/today.md", "text": "# Today\nBuy milk."}},
        {"type": "resource", "resource": {"uri": "file:///a.pdf", "mimeType": "application/pdf", "blob": "JVBERg=="}},
    ]
    calls = [
        ("gallery", arguments, {"content": content, "structuredContent": {"temperature": 21.5}}),
        ("many", {}, {"content": [{"type": "text", "text": f"item {number}"} for number in range(60)]}),
        ("huge", {}, text("a line\n" * 100_000 + "THE END")),
    ]
    record(sandbox, calls)
    browse_both(sandbox, "everyKindOfContent")
    browse(sandbox, "panesAndKeys", viewer(sandbox, "last"))


def test_a_live_session_grows_without_moving_what_is_being_read(sandbox):
    try:
        browse(sandbox, "live", viewer(sandbox), f"{CLI} server start game -- {GAME}", f"{CLI} server call game take")
    finally:
        for name in ("game", "other"):
            sandbox.cli("server", "stop", name, codes=(0, 2))


def test_a_trace_through_an_agent_and_its_server_opens_in_lanes(sandbox):
    sandbox.run(str(BUILT / "examples/agent"))
    failure = sandbox.json("calls", "--status", "error")["calls"][0]
    browse(sandbox, "traceOfAgent", viewer(sandbox), failure["trace_id"])


def test_sessions_are_filtered_as_the_command_does(sandbox):
    sandbox.server(FIXTURE, "stdio").close()
    play(sandbox)
    for user, locale in (("ada", "en"), ("adam", "nb")):
        lab = sandbox.server(FIXTURE, "stdio")
        lab.call("login", user=user, locale=locale)
        lab.close()
    die(sandbox)
    browse(sandbox, "sessions", viewer(sandbox))


def test_each_figure_and_warning_of_a_tool_leads_to_its_calls(sandbox):
    calls = [(f"tool_{number}", {}, text("ok")) for number in range(102)]
    calls += [("export", {}, text("row\n" * 50_000)), ("refund", {}, text("no", is_error=True))]
    for number in range(130):
        result = text(f"declined {number}", is_error=True) if number >= 118 else text("paid")
        calls.append(("pay", {"order": number}, result))
    for job in range(6):
        calls += [("poll", {"job": job}, text("working"))] * 5
    record(sandbox, calls)
    browse(sandbox, "tools", viewer(sandbox))


def test_a_comparison_ignores_with_a_click_and_gives_its_command(sandbox):
    def run(second, ending, number, result):
        calls = [
            ("look", {}, text("a shop")),
            ("create", {"item": "lamp"}, text({"item": "lamp", "created_at": f"2026-01-31T10:00:0{second}Z"})),
            ("render", {}, text(f"Dear Ada,{ending}\nyour lamp is here.")),
            ("count", {}, text({f"shelf_{shelf}": number for shelf in range(70)})),
            ("order", {"item": "lamp"}, result),
        ]
        return record(sandbox, calls)

    a = run(1, "", 1234567890123456789, text("ordered"))
    b = run(2, " \r", 1234567890123456790, text("out of stock", is_error=True))
    browse(sandbox, "ignoring", viewer(sandbox), a, b, CLI)


def test_sessions_without_content_are_not_called_the_same(sandbox):
    a, b = (record(sandbox, [("look", {}, text(seen))], MCP_TRACE_CAPTURE="metadata") for seen in ("a cat", "a dog"))
    browse(sandbox, "withoutContent", viewer(sandbox), a, b)


def test_a_damaged_file_is_named_above_every_figure(sandbox):
    play(sandbox)
    [file] = sandbox.store.glob("spans/*/*.parquet")
    die(sandbox)
    file.write_bytes(file.read_bytes()[:1000])
    browse(sandbox, "damagedStore", viewer(sandbox))


def test_an_old_link_a_deleted_session_and_a_stopped_viewer_each_say_so(sandbox):
    session = play(sandbox)["id"]
    link = viewer(sandbox)
    browse(sandbox, "deadLinks", link, f"{CLI} delete {session} --yes", f"kill {sandbox.processes[-1].pid}")


def test_markup_stays_text_in_every_view_and_in_an_exported_file(sandbox):
    markup = "<img src=x onerror=window.pwned=1></script><script>window.pwned=1</script><!--{{data}}{{script}}"

    def run(word):
        content = [
            {"type": "text", "text": f"{markup} {word}"},
            {"type": "text", "text": json.dumps({markup: f"{markup}\n{word}"})},
            IMAGE,
            {"type": "resource_link", "uri": f"javascript:{markup}", "name": markup, "mimeType": markup},
            {"type": "resource", "resource": {"uri": markup, "mimeType": markup, "blob": markup}},
            {"type": markup, "role": markup, "content": markup},
        ]
        calls = [(markup, {markup: markup}, {"content": content, "isError": True})] * 5
        for version in (1, 2):
            calls.append(("read_doc", {}, {"content": [], "structuredContent": {markup: f"{markup} {word} {version}"}}))
        meta = {"mcp-trace/events": [{"kind": markup, "data": markup}]}
        return record(sandbox, calls, service=markup, meta=meta, MCP_TRACE_WATCH="read_doc", MCP_TRACE_USER=markup)

    browse(sandbox, "inertStore", viewer(sandbox), run("one"), run("two"))
    export = json.loads(sandbox.cli("export"))
    event = next(entry for entry in export["sessions"][0]["timeline"] if entry["name"] == markup)
    event["row"]["name"], event["data"] = "recording.start", {"goal": markup}
    (sandbox.dir / "goal.json").write_text(json.dumps(export))
    browse_both(sandbox, "inertTimeline", markup, reference="goal.json")


# `tests/bench viewer` runs the tests "at scale" with a release build, for the figures in docs/performance.md.
MEASURED = os.environ.get("VIEWER_COMMAND", CLI)


def test_at_scale_a_hundred_thousand_steps_and_a_large_payload(sandbox):
    calls = [("read", {"path": "dump.txt"}, text("x" * 20_000_000))]
    for number in range(1, 50_000):
        order = {"id": f"order-{number}", "status": "shipped", "items": [{"sku": f"A-{number % 97}", "count": 2}]}
        calls.append(("get_order", {"id": f"order-{number}"}, text(order)))
    session = record(sandbox, calls, MEASURED)
    print(browse(sandbox, "large", viewer(sandbox, program=MEASURED), session))


def test_at_scale_an_exported_page_grows_as_its_recording_does(sandbox):
    def page_bytes(length):
        shelves = {f"shelf {number}": {"lamps": 0, "id": "x" * 8} for number in range(1000)}
        calls = []
        for number in range(length):
            shelves = shelves | {f"shelf {number % 1000}": {"lamps": number + 1, "id": "x" * 8}}
            calls.append(("read_stock", {}, {"content": [], "structuredContent": shelves}))
        record(sandbox, calls, MEASURED, MCP_TRACE_WATCH="read_stock")

        began = time.monotonic()
        sandbox.run(MEASURED, "export", "-o", "session.html")
        size = (sandbox.dir / "session.html").stat().st_size
        print(f"{length} calls with 45 KB of state: exported in {time.monotonic() - began:.2f} s, {size / 1e6:.0f} MB")
        return size

    assert page_bytes(300) < 2.1 * page_bytes(150)
