"""The official clients against a recorded server, and against a mock of it."""

import asyncio
import json
import subprocess

import pytest
from conftest import BUILT, CLI, FIXTURE, GAME, QUEST, free_port, listens, wait_until
from mcp import Client, StdioServerParameters


def play(sandbox, kind, target, calls=QUEST, **env):
    if kind == "typescript":
        wrapped = target if isinstance(target, str) else ["env", *(f"{k}={v}" for k, v in env.items()), *target]
        results = json.loads(
            sandbox.node("client.mjs", json.dumps(calls), *([wrapped] if isinstance(target, str) else wrapped))
        )
        return [entry["result"]["content"][0]["text"] for entry in results[1:]]

    async def session():
        server = (
            target
            if isinstance(target, str)
            else StdioServerParameters(command=target[0], args=target[1:], env=sandbox.env | env)
        )
        async with Client(server, mode=kind) as client:
            await client.list_tools()
            return [(await client.call_tool(tool, arguments)).content[0].text for tool, arguments in calls]

    return asyncio.run(session())


CLIENTS = pytest.mark.parametrize("kind", ["auto", "legacy", "typescript"])


@CLIENTS
def test_every_message_is_recorded_and_the_output_is_unchanged(sandbox, kind):
    play(sandbox, kind, sandbox.wire("with", FIXTURE, "game"))
    play(sandbox, kind, sandbox.wire("without", FIXTURE, "game"), FIXTURE_TAP="off", FIXTURE_SUBSCRIBER="none")
    sandbox.assert_recorded("with")
    assert (sandbox.dir / "with.out").read_bytes() == (sandbox.dir / "without.out").read_bytes()
    assert sandbox.session()["summary"]["protocol_version"] == ("2026-07-28" if kind == "auto" else "2025-11-25")
    assert "100% match" in sandbox.cli("replay", "last", "--", GAME)


@CLIENTS
def test_an_agent_drives_a_recording(sandbox, kind):
    start = [("start_session_recording", {"goal": "Find light"}), ("add_session_marker", {"label": "hall"})]
    *_, stopped, routine = play(
        sandbox, kind, [GAME], [*start, *QUEST, ("stop_session_recording", {}), ("session_to_routine", {})]
    )
    assert routine == sandbox.cli("export", json.loads(stopped)["ref"], "--format", "routine")
    (sandbox.dir / "routine.yaml").write_text(routine)
    assert "4 matched, 0 mismatched" in sandbox.cli("replay", "routine.yaml", "--from", "hall", "--", GAME)


@CLIENTS
@pytest.mark.parametrize("recorded_by", ["auto", "typescript"])
def test_a_client_completes_a_session_against_a_mock(sandbox, kind, recorded_by):
    expected, port = play(sandbox, recorded_by, [GAME]), free_port()
    assert play(sandbox, kind, [CLI, "mock", "last"]) == expected
    sandbox.start(CLI, "mock", "last", "--listen", str(port))
    wait_until("the mock listens", lambda: listens(port))
    assert play(sandbox, kind, f"http://127.0.0.1:{port}/mcp") == expected


@CLIENTS
def test_the_http_example_is_one_session_with_its_state(sandbox, kind):
    server = sandbox.start(str(BUILT / "examples/http_server"), "127.0.0.1:0", stdout=subprocess.PIPE, text=True)
    play(sandbox, kind, server.stdout.readline().strip())
    assert [session["calls"] for session in sandbox.json("list")["sessions"]] == [4]
    assert sandbox.session()["complete"] and sandbox.json("state")["world"]["room"] == "cellar"


def test_the_quickstart_prints_its_session_and_commands_that_work(sandbox):
    printed = sandbox.run(str(BUILT / "examples/quickstart"))
    assert "8 calls, 1 error" in printed and "world.gold: 0 → 100" in printed
    commands = [line.strip() for line in printed.splitlines() if line.startswith("  mcp-trace") and " ui " not in line]
    assert len(commands) == 3 and all(sandbox.run("bash", "-c", f"{BUILT}/{command}") for command in commands)
