//! `reproduce`: from a recorded failure to the shortest routine that shows it.

mod test_lines;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::files::{self, Durability};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::replay::Source;
use mcp_trace_reconstruct::replay::reproduce::{
    self, Aim, Budget, FailureKind, MARK, MIN_RUNS, Reproducer, Reproduction, Stop, Written,
};
use mcp_trace_reconstruct::text::{clean, count};

use crate::exit::{ERROR_STATUS, Exit};
use crate::flags::store::first_session;
use crate::flags::{self, LiveFlags, Lookup};
use crate::local;
use crate::output::{self, Progress};
use crate::render::report::explain;
use test_lines::TestLines;

#[derive(clap::Args)]
pub(crate) struct Reproduce {
    /// A session, a conversation, or the trace of one call
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    lookup: Lookup,
    /// The call that went wrong [default: the trace's, else the fatal one, else the last that failed]
    #[arg(long, value_name = "[SERVER:]STEP")]
    at: Option<String>,
    /// The routine to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The most runs to make
    #[arg(long, value_name = "N", default_value_t = 100)]
    runs: usize,
    /// Look for fewer calls for at most this long
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = flags::timeout)]
    budget: Duration,
    #[command(flatten)]
    live: LiveFlags,
}

impl Reproduce {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        self.check_flags()?;
        let found = self.lookup.find(store, &self.reference)?;
        let aim = Aim {
            at: self.at.clone(),
            trace: found.trace,
        };
        let source = match found.sessions.len() {
            0 | 1 => Source::Session(Box::new(first_session(found.sessions)?)),
            _ => Source::conversation(found.sessions),
        };
        for session in source.sessions() {
            output::warn(session.incomplete_reasons());
        }

        let options = self.live.options();
        let Some(target) = self.live.target(&source, &options)? else {
            bail!("say how to start the server: `-- COMMAND`, or --config FILE for several");
        };
        let reproducer = Reproducer::new(&source, &options, &target, &aim).map_err(explain)?;
        self.ask(&reproducer)?;

        match self.search(&reproducer)? {
            Reproduction::Written(written) => {
                files::replace(&self.output, written.text.as_bytes(), Durability::PowerCut)?;
                let test = TestLines::new(&self.live, &source, &options, &self.output)?;
                output::print(
                    self.describe(&written, reproducer.calls()) + &test.text(&self.name()),
                )?;
                Ok(Exit::Success)
            }
            Reproduction::NotAgain {
                times,
                first_difference,
            } => {
                let what = if times == 0 {
                    "did not happen again"
                } else {
                    "happened in only one of two runs"
                };
                output::print(format_args!(
                    "The failure {what}, so nothing was written.\nThe run first differed at {first_difference}{}",
                    advice_on(&source)
                ))?;
                Ok(Exit::Difference)
            }
        }
    }

    /// The runs have real effects, so whatever can be refused is refused before them.
    fn check_flags(&self) -> Result<()> {
        if self.runs < MIN_RUNS {
            bail!(
                "--runs must be at least {MIN_RUNS}: two to see the failure, and two to check the routine"
            );
        }
        if self.output.is_dir()
            || self
                .output
                .extension()
                .is_some_and(|ending| ending == "json" || ending == "jsonl")
        {
            bail!("-o names the routine to write, such as tests/bug.yaml");
        }
        let folder = self
            .output
            .parent()
            .filter(|folder| *folder != Path::new(""));
        let folder = folder.unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).cannot("create", folder)?;
        tempfile::tempfile_in(folder).cannot("write", &self.output)?;
        Ok(())
    }

    fn name(&self) -> String {
        self.output
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    fn ask(&self, reproducer: &Reproducer<'_>) -> Result<()> {
        output::tell(format_args!("Reproducing {}", reproducer.target()));
        output::warn(reproducer.calls_left_out());
        if self.live.yes {
            return Ok(());
        }
        output::tell(format_args!(
            "This makes up to {} runs of up to {} each, with their real effects:\n  {}",
            self.runs,
            count(reproducer.calls(), "call"),
            reproducer.names_called().join("\n  ")
        ));
        output::confirm("Make them?")
    }

    fn search(&self, reproducer: &Reproducer<'_>) -> Result<Reproduction> {
        let interruption = Arc::new(AtomicBool::new(false));
        let flag = interruption.clone();
        local::on_interrupt(move || {
            if flag.swap(true, Relaxed) {
                std::process::exit(ERROR_STATUS.into());
            }
            output::tell(
                "Stopping after this call, to write the best so far. Interrupt again to stop at once.",
            );
        })?;
        let budget = Budget {
            runs: self.runs,
            time: self.budget,
            interruption: &interruption,
        };

        let progress = Progress::new();
        let show = |now: reproduce::Progress| {
            progress.show_or_tell(format_args!(
                "Run {} of at most {}: {}; the fewest that fail so far are {}",
                now.run,
                self.runs,
                count(now.calls, "call"),
                now.fewest
            ));
        };
        reproducer
            .run(&self.name(), &budget, &show)
            .map_err(explain)
    }

    fn describe(&self, written: &Written, all_calls: usize) -> String {
        let mut lines = vec![format!(
            "Wrote {}: {} of {}, after {}.",
            self.output.display(),
            written.calls,
            count(all_calls, "call"),
            count(written.runs, "run")
        )];
        if written.kind == FailureKind::WrongValue {
            lines.push(format!("It holds what was seen, and so passes for now. Put right the line marked \"{MARK}\"."));
        } else {
            lines.push(format!(
                "It fails until its last call succeeds. Now: {}",
                written.summary
            ));
        }
        if written.may_lack_calls {
            lines.push(
                "No run has shown what its last call needs on a sound server. If that is a call which \
                 was left out, such as a login, put it back."
                    .to_owned(),
            );
        }
        if let Some(stop) = &written.stop {
            let reason = match stop {
                Stop::Runs => "it had made all its runs; --runs allows more".to_owned(),
                Stop::Time => "its time was up; --budget allows more".to_owned(),
                Stop::Interrupted => "it was interrupted".to_owned(),
                Stop::Failed(error) => format!("a run failed: {error}"),
            };
            lines.push(format!(
                "Fewer calls may do. The search ended because {reason}."
            ));
        }
        if let Some(doubt) = &written.doubt {
            lines.push(format!("Check the routine before you rely on it: {doubt}"));
        }

        let lines = lines.iter().flat_map(|line| line.lines());
        lines.map(|line| clean(line) + "\n").collect()
    }
}

fn advice_on(source: &Source) -> &'static str {
    match source.sessions() {
        [only] if !only.companions().is_empty() => {
            "Its client used other servers too. To replay them as well, add --conversation --config FILE.\n"
        }
        _ => "If it depends on files or other outside state, set that up with --reset COMMAND.\n",
    }
}
