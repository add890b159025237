//! The benchmarks behind `docs/performance.md`, which `tests/bench` runs.
//!
//! Each measurement runs in a child process, since a subscriber is global. Peak memory is read on
//! Linux only.

mod child;
mod driver;
mod fleet;
mod life;
mod load;
mod long;
mod masking;
mod meters;
mod overhead;
mod payloads;
mod pipes;
mod proxy;
mod receiver;
mod relay;
mod scale;
mod server;
mod state;
mod traffic;
mod workload;

const USAGE: &str = "usage: tests/bench [NAME], where NAME is one of
  quiet, pipes, overhead, parts, state, masking, corpus, load, life, proxy   a server
  diff, long, viewer, store CALLS, fleet CALLS                               the command";
const DEFAULT_STORE_CALLS: usize = 1_000_000;

fn run_all() {
    pipes::quiet();
    pipes::busy();
    overhead::run();
    overhead::parts();
    state::run();
    masking::run();
    load::run();
    life::run();
    proxy::run();
    scale::diff();
    long::run();
    scale::store(DEFAULT_STORE_CALLS);
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();

    match arguments[..] {
        [] => run_all(),
        ["quiet"] => pipes::quiet(),
        ["pipes"] => pipes::busy(),
        ["overhead"] => overhead::run(),
        ["parts"] => overhead::parts(),
        ["state"] => state::run(),
        ["masking"] => masking::run(),
        ["corpus", name, ref dirs @ ..] => masking::corpus(name, dirs),
        ["load"] => load::run(),
        ["life"] => life::run(),
        ["proxy"] => proxy::run(),
        ["diff"] => scale::diff(),
        ["long"] => long::run(),
        ["store", calls] => scale::store(calls.parse().unwrap()),
        ["fleet", calls] => fleet::run(calls.parse().unwrap()),

        // The roles in which the benchmarks start this program.
        ["child", workload] => server::run(&serde_json::from_str(workload).unwrap()),
        ["stdio", variant] => server::run_on_stdio(serde_json::from_str(variant).unwrap()),
        ["server", calls, pace] => {
            fleet::act_as_server(calls.parse().unwrap(), pace.parse().unwrap())
        }
        ["echo"] => proxy::echo(),
        ["--dir", ..] => scale::act_as_command(),

        _ => eprintln!("{USAGE}"),
    }
}
