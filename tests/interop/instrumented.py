"""A client and its server that trace themselves, with no part of mcp-trace: instrumented.py (sdk | fastmcp) [serve]."""

import asyncio
import os
import sys

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

library, *role = sys.argv[1:]
provider = TracerProvider(resource=Resource.create({"service.name": "weather" if role else "agent"}))
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


def serve():
    if library == "sdk":
        from mcp.server import MCPServer as Server
    else:
        from fastmcp import FastMCP as Server
    server = Server("weather")

    @server.tool()
    def forecast(city: str) -> str:
        if city == "Atlantis":
            raise ValueError("no such city")
        return f"Rain in {city}"

    server.run("stdio")


def connect():
    parameters = {"command": sys.executable, "args": [__file__, library, "serve"], "env": dict(os.environ)}
    if library == "sdk":
        from mcp import Client, StdioServerParameters

        return Client(StdioServerParameters(**parameters))
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport

    return Client(StdioTransport(**parameters))


async def ask():
    """Prints the id of the one trace that all calls are in."""
    options = {"raise_on_error": False} if library == "fastmcp" else {}
    with trace.get_tracer("agent").start_as_current_span("plan a trip") as span:
        async with connect() as client:
            for city in ["Oslo", "Atlantis", "Bergen"]:
                await client.call_tool("forecast", {"city": city}, **options)
    print(trace.format_trace_id(span.get_span_context().trace_id))


if role:
    serve()
else:
    asyncio.run(ask())
