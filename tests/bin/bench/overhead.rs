//! `overhead`: what recording adds to a call, beside what the usual set-up adds. `parts`: what that
//! is made of.

use std::collections::HashMap;

use mcp_trace_core::units::size_text;
use tempfile::TempDir;

use crate::child::{Figures, RunningWorkload, count_calls, medians};
use crate::meters::median;
use crate::receiver;
use crate::workload::{KIB, MIB, Transport, Variant, Workload};

const RUNS: usize = 5;

struct Case {
    payload_bytes: usize,
    calls_per_turn: u64,
    rounds: u64,
}

const CASES: [Case; 4] = [
    Case {
        payload_bytes: 200,
        calls_per_turn: 400,
        rounds: 50,
    },
    Case {
        payload_bytes: KIB,
        calls_per_turn: 400,
        rounds: 50,
    },
    Case {
        payload_bytes: 64 * KIB,
        calls_per_turn: 40,
        rounds: 40,
    },
    Case {
        payload_bytes: MIB,
        calls_per_turn: 5,
        rounds: 12,
    },
];

/// What `parts` compares with the usual set-up.
const PARTS: [Variant; 5] = [
    Variant::Off,
    Variant::Unmasked,
    Variant::Ours,
    Variant::Encrypted,
    Variant::Unmapped,
];

/// The figures of each server. All but the bare one's are what it adds to those.
type SideBySide = HashMap<Variant, Figures>;

pub fn run() {
    run_cases(&CASES, Mix::SourceAndRecords);
}

/// The case that masking makes dearest: source code is full of names such as `key`.
pub fn run_on_source_code() {
    let of_64_kib = CASES
        .into_iter()
        .filter(|case| case.payload_bytes == 64 * KIB);
    run_cases(&of_64_kib.collect::<Vec<_>>(), Mix::Source);
}

/// Prints the median time that each variant adds, and its share of the usual set-up's.
pub fn parts() {
    let names = PARTS.map(Variant::name).join(" | ");
    println!("| Transport | Payload | the usual set-up | {names} |");
    println!("|{}", "---|".repeat(PARTS.len() + 3));

    let is_wanted = |case: &&Case| [KIB, 64 * KIB].contains(&case.payload_bytes);
    for transport in [Transport::Stdio, Transport::Http] {
        for case in CASES.iter().filter(is_wanted) {
            let figures = typical_run(transport, case, Mix::SourceAndRecords, &PARTS);
            let added = |variant| figures[&variant]["median_added"];
            let usual = added(Variant::Usual);
            let cells =
                PARTS.map(|part| format!("{:.1} ({:.2})", added(part), added(part) / usual));

            let size = size_text(case.payload_bytes as u64);
            let cells = cells.join(" | ");
            println!("| {} | {size} | {usual:.1} | {cells} |", transport.name());
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mix {
    SourceAndRecords,
    Source,
}

fn run_cases(cases: &[Case], mix: Mix) {
    println!(
        "| Transport | Payload | Bare call, µs | Median added, µs | p99 added, µs | CPU added, µs | Memory added, MiB | Calls kept |"
    );
    println!("|---|---|---|---|---|---|---|---|");

    for transport in [Transport::Stdio, Transport::Http] {
        for case in cases {
            let figures = typical_run(transport, case, mix, &[Variant::Ours]);
            print_row(transport, case, &figures);
        }
    }
}

/// Each figure's median over several runs of the bare server, the usual set-up and `ours`.
fn typical_run(transport: Transport, case: &Case, mix: Mix, ours: &[Variant]) -> SideBySide {
    let compared = [ours, &[Variant::Usual]].concat();
    let runs: Vec<SideBySide> = (0..RUNS)
        .map(|_| take_turns(transport, case, mix, &compared))
        .collect();

    let mut typical = SideBySide::new();
    for variant in runs[0].keys() {
        typical.insert(*variant, medians(runs.iter().map(|run| &run[variant])));
    }
    typical
}

/// A server that is compared with the bare one.
struct Contender {
    variant: Variant,
    store: TempDir,
    server: RunningWorkload,
    added_in_each_round: Vec<f64>,
}

/// Runs servers side by side. They take short turns, so that whatever else slows the machine slows
/// them all, and each turn is compared with the bare server's of the same round.
fn take_turns(transport: Transport, case: &Case, mix: Mix, compared: &[Variant]) -> SideBySide {
    let spans_before = receiver::spans_received();
    let workload = Workload {
        transport,
        is_all_source: mix == Mix::Source,
        calls_per_turn: Some(case.calls_per_turn),
        ..Workload::calls(case.calls_per_turn * case.rounds, case.payload_bytes)
    };
    let start = |variant| {
        let store = tempfile::tempdir().unwrap();
        Contender {
            variant,
            server: RunningWorkload::start(workload.with_variant(variant), store.path()),
            store,
            added_in_each_round: Vec::new(),
        }
    };
    let mut bare = start(Variant::Bare);
    let mut others: Vec<Contender> = compared.iter().copied().map(start).collect();

    for _ in 0..case.rounds {
        let bare_time = bare.server.take_turn();
        for other in &mut others {
            let time = other.server.take_turn();
            other.added_in_each_round.push(time - bare_time);
        }
    }

    let bare = bare.server.finish();
    let mut all = SideBySide::new();
    for mut other in others {
        let mut figures = added_to(&bare, other.server.finish(), &mut other.added_in_each_round);
        if other.variant == Variant::Ours {
            figures.extend(count_calls(other.store.path()));
        } else if other.variant == Variant::Usual {
            let spans = receiver::spans_received() - spans_before;
            figures.insert("kept".into(), spans as f64);
        }
        all.insert(other.variant, figures);
    }
    all.insert(Variant::Bare, bare);
    all
}

fn added_to(bare: &Figures, mut figures: Figures, added_in_each_round: &mut [f64]) -> Figures {
    figures.insert("median_added".into(), median(added_in_each_round));
    for name in ["p99_us", "cpu_us", "peak_mib"] {
        let added = figures[name] - bare[name];
        figures.insert(name.into(), added);
    }
    figures
}

fn print_row(transport: Transport, case: &Case, figures: &SideBySide) {
    let bare = &figures[&Variant::Bare];
    let ours = &figures[&Variant::Ours];
    let usual = &figures[&Variant::Usual];
    let both = |name: &str| format!("{:.1} / {:.1}", ours[name], usual[name]);
    let percent_kept = |figures: &Figures| 100.0 * figures["kept"] / figures["calls"];

    let cells = [
        transport.name().to_owned(),
        size_text(case.payload_bytes as u64),
        format!("{:.1}", bare["median_us"]),
        both("median_added"),
        both("p99_us"),
        both("cpu_us"),
        both("peak_mib"),
        format!("{:.0}% / {:.0}%", percent_kept(ours), percent_kept(usual)),
    ];
    println!("| {} |", cells.join(" | "));
}
