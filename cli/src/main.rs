//! The `mcp-trace` command.

fn main() -> std::process::ExitCode {
    mcp_trace_cli::main()
}
