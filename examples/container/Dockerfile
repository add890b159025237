# The HTTP example in a container that loses no call. NOT RUN: no image has been built from this file.
#
#   docker build --file examples/container/Dockerfile --tag game-server .

FROM rust:1.90-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package mcp-trace-cli
RUN cargo build --locked --release --package mcp-trace-examples --example http_server

FROM debian:bookworm-slim
# A bucket and a hosted back end are reached over TLS.
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 server && install --directory --owner server /var/lib/mcp-trace
COPY --from=build /source/target/release/mcp-trace /source/target/release/examples/http_server /usr/local/bin/
USER 10001
ENV MCP_TRACE_DIR=/var/lib/mcp-trace/store MCP_TRACE_RETENTION=1d,1GiB
EXPOSE 8000

# In this form there is no shell between the container's signals and the command.
ENTRYPOINT ["mcp-trace", "flush", "--timeout", "20s", "--"]
CMD ["http_server", "0.0.0.0:8000"]
