//! Reads two columns of a store as Arrow record batches, and adds up the time that each tool took.
//!
//! ```sh
//! cargo run --example tool_times --features arrow [DIR]
//! ```
//!
//! In your own program, turn on the `arrow` feature of `mcp-trace-reconstruct`.

use std::collections::BTreeMap;

use mcp_trace_reconstruct::arrow_array::RecordBatch;
use mcp_trace_reconstruct::arrow_array::cast::AsArray;
use mcp_trace_reconstruct::arrow_array::types::Float64Type;
use mcp_trace_reconstruct::{Error, Store};

#[derive(Default)]
struct Total {
    calls: u64,
    milliseconds: f64,
}

fn main() -> Result<(), Error> {
    let store = match std::env::args_os().nth(1) {
        Some(dir) => Store::open(dir),
        None => Store::from_env()?,
    };

    let mut totals = BTreeMap::new();
    for batch in store.record_batches_with_columns(&["tool", "duration_ms"])? {
        match batch {
            Ok(batch) => add_calls(&batch, &mut totals),
            // One file cannot be read. The others still come.
            Err(problem) => eprintln!("{problem}"),
        }
    }

    println!("{:<20} {:>6} {:>10}", "TOOL", "CALLS", "TOTAL MS");
    for (tool, total) in totals {
        // A client chose this name, so control characters in it must not reach the terminal.
        let tool = tool.escape_debug().to_string();
        println!("{tool:<20} {:>6} {:>10.2}", total.calls, total.milliseconds);
    }
    Ok(())
}

fn add_calls(batch: &RecordBatch, totals: &mut BTreeMap<String, Total>) {
    let tools = batch["tool"].as_string_view();
    let durations = batch["duration_ms"].as_primitive::<Float64Type>();
    for (tool, duration) in tools.iter().zip(durations) {
        // Only a tool call has a tool, and only one that has ended has a duration.
        if let Some(tool) = tool
            && let Some(duration) = duration
        {
            let total = totals.entry(tool.to_owned()).or_default();
            total.calls += 1;
            total.milliseconds += duration;
        }
    }
}
