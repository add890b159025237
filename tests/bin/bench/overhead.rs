//! `overhead`: what recording adds to a call, beside what the usual set-up adds.

use mcp_trace_core::units::size_text;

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

/// The figures of the three servers. Those of `ours` and `usual` are what they add to `bare`.
struct SideBySide {
    bare: Figures,
    ours: Figures,
    usual: Figures,
}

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
            let runs: Vec<SideBySide> = (0..RUNS)
                .map(|_| take_turns(transport, case, mix))
                .collect();
            let typical = SideBySide {
                bare: medians(runs.iter().map(|run| &run.bare)),
                ours: medians(runs.iter().map(|run| &run.ours)),
                usual: medians(runs.iter().map(|run| &run.usual)),
            };
            print_row(transport, case, &typical);
        }
    }
}

/// Runs the bare server, ours and the usual set-up side by side. They take short turns, so that
/// whatever else slows the machine slows all three, and each turn is compared with the bare
/// server's of the same round.
fn take_turns(transport: Transport, case: &Case, mix: Mix) -> SideBySide {
    let store = tempfile::tempdir().unwrap();
    let spans_before = receiver::spans_received();
    let workload = Workload {
        transport,
        is_all_source: mix == Mix::Source,
        calls_per_turn: Some(case.calls_per_turn),
        ..Workload::calls(case.calls_per_turn * case.rounds, case.payload_bytes)
    };
    let start = |variant| RunningWorkload::start(workload.with_variant(variant), store.path());
    let mut bare = start(Variant::Bare);
    let mut ours = start(Variant::Ours);
    let mut usual = start(Variant::Usual);

    let mut added_by_ours = Vec::new();
    let mut added_by_usual = Vec::new();
    for _ in 0..case.rounds {
        let bare_time = bare.take_turn();
        added_by_ours.push(ours.take_turn() - bare_time);
        added_by_usual.push(usual.take_turn() - bare_time);
    }

    let bare = bare.finish();
    let mut ours = added_to(&bare, ours.finish(), &mut added_by_ours);
    let mut usual = added_to(&bare, usual.finish(), &mut added_by_usual);

    ours.extend(count_calls(store.path()));
    let spans = receiver::spans_received() - spans_before;
    usual.insert("kept".into(), spans as f64);
    SideBySide { bare, ours, usual }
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
    let SideBySide { bare, ours, usual } = figures;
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
