//! A server and the command, on a file system that fails when it is told to: `faulty serve`, or
//! `faulty` with the command's own arguments.
//!
//! It defines the C library's file functions itself, so the code under test has no hooks, and no
//! operation can get past. That works on Linux with glibc.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `FAULT_LOG` | a file that gets a line for each operation in the store: `THREAD NUMBER NAME PATH` |
//! | `FAULT` | `THREAD NUMBER KIND`: which of them fails, and how |
//!
//! | Kind | Effect |
//! |---|---|
//! | `io` | this operation gets an I/O error |
//! | `space` | it finds no room, after half of its bytes if it is a write |
//! | `full` | so does each later one that needs room |
//! | `missing` | its file is removed just before |

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod c_library;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod plan;

use std::io::{BufRead, Write};
use std::process::ExitCode;

use serde_json::{Value, json};

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() != Some("serve") {
        return mcp_trace_cli::main();
    }
    serve();
    ExitCode::SUCCESS
}

/// Answers each request with its parameters. The tool `flush` stores rows while its own call is
/// open.
fn serve() {
    let recorder = mcp_trace::builder().build().unwrap();
    let (input, mut output) = recorder.tap((std::io::stdin().lock(), std::io::stdout()));
    for line in input.lines() {
        let request: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let params = &request["params"];
        if params["name"] == "flush" {
            recorder.flush();
        }
        let response = json!({"jsonrpc": "2.0", "id": request["id"], "result": params});
        writeln!(output, "{response}").unwrap();
    }
    drop(output);
    recorder.shutdown();
}
