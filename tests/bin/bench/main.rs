//! The benchmarks behind `docs/performance.md`. Run `tests/bench [overhead|load|life|proxy|diff|store CALLS]`.
//!
//! Each measurement runs in a child process, since a subscriber is global. Peak memory is read on Linux only.

mod load;
mod payloads;
mod scale;
mod server;

use std::process::Command;
use std::time::Duration;

/// This program again, with none of the caller's settings for recording.
fn myself(arguments: &[&str], store: &std::path::Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("MCP_TRACE") || name.starts_with("OTEL_"))
    {
        command.env_remove(name);
    }
    std::fs::create_dir_all(store.join("spans")).unwrap();
    command.args(arguments).env("MCP_TRACE_DIR", store);
    command
}

fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share) as usize]
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?
            .trim_end_matches("kB")
            .trim()
            .parse::<f64>()
            .ok()
    });
    kib.unwrap_or(0.0) / 1024.0
}

fn cpu_time() -> Duration {
    #[cfg(unix)]
    return rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)
        .try_into()
        .unwrap();
    #[cfg(not(unix))]
    Duration::ZERO
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // The `mcp-trace` command itself, which then tells its peak memory.
        ["--dir", ..] => {
            mcp_trace_cli::main();
            eprintln!("peak {}", peak_mib());
        }
        ["child", settings] => server::run(&serde_json::from_str(settings).unwrap()),
        ["echo"] => drop(
            std::io::stdin()
                .lines()
                .map(|line| {
                    println!(
                        "{}",
                        line.unwrap().replacen(
                            "\"method\":\"tools/call\",\"params\"",
                            "\"result\"",
                            1
                        )
                    )
                })
                .count(),
        ),
        ["overhead"] => load::overhead(),
        ["load"] => load::sustained(),
        ["life"] => load::life(),
        ["proxy"] => load::proxy(),
        ["diff"] => scale::diff(),
        ["store", calls] => scale::store(calls.parse().unwrap()),
        [] => [
            load::overhead,
            load::sustained,
            load::life,
            load::proxy,
            scale::diff,
            || scale::store(1_000_000),
        ]
        .iter()
        .for_each(|part| part()),
        _ => eprintln!("usage: bench [overhead|load|life|proxy|diff|store CALLS]"),
    }
}
