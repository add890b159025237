//! `load`: what is kept, and at what cost, under heavy or lopsided traffic.

use crate::child::measure;
use crate::workload::{KIB, MIB, Transport, Variant, Workload};

/// The bare server only shows the memory that we do not add, so a short run is enough.
const BARE_SECONDS: u64 = 2;

pub fn run() {
    report("1 KiB at full speed for 60 s", Workload::seconds(60, KIB));
    report(
        "64 KiB at 100 MB/s for 60 s",
        Workload {
            max_bytes_per_second: Some(1e8),
            ..Workload::seconds(60, 64 * KIB)
        },
    );
    report("1 MiB at full speed for 30 s", Workload::seconds(30, MIB));
    for seconds in [1, 10] {
        report(
            &format!("64 KiB with no server for {seconds} s"),
            Workload {
                transport: Transport::None,
                ..Workload::seconds(seconds, 64 * KIB)
            },
        );
    }
    report(
        "20 results of 20 MB",
        Workload {
            extra_result_bytes: Some(20_000_000),
            ..Workload::calls(20, 200)
        },
    );
    report(
        "one call that logs 1,000,000 lines",
        Workload {
            log_lines_per_call: Some(1_000_000),
            ..Workload::calls(1, 200)
        },
    );
}

fn report(name: &str, workload: Workload) {
    let bare = measure(Workload {
        variant: Variant::Bare,
        transport: Transport::Stdio,
        max_seconds: Some(BARE_SECONDS),
        ..workload
    });
    let ours = measure(workload);

    println!(
        "{name}: {sent} sent, {kept} kept, {marked} marked as dropped; \
         median {median:.0} µs, p99 {p99:.0} µs; {memory:.0} MiB added; exit {exit:.0} ms",
        sent = ours["calls"],
        kept = ours["kept"],
        marked = ours["marked"],
        median = ours["median_us"],
        p99 = ours["p99_us"],
        memory = ours["peak_mib"] - bare["peak_mib"],
        exit = ours["exit_us"] / 1000.0,
    );
}
