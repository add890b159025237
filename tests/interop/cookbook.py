"""The queries of docs/sql.md, and traffic that gives each of them an answer."""

import re

from conftest import FIXTURE, GAME, QUEST, ROOT

BLOCKS = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL)
QUERIES = [block.strip().rstrip(";") for block in BLOCKS]


def record(sandbox):
    for quest in (QUEST, QUEST[:2]):
        game = sandbox.server(GAME)
        game.call("start_session_recording", goal="Find light")
        game.request(
            "tools/call", {"name": "look", "_meta": {"mcp-trace/events": [{"kind": "user_message", "data": "Go"}]}}
        )
        for tool, arguments in quest:
            game.call(tool, **arguments)
        game.close()
    lab = sandbox.server(FIXTURE, "stdio")
    lab.call("login", user="ada", locale="en")
    for tool in ("echo", "echo", "echo", "die"):
        lab.call(tool, password="secret")
    lab.close()
