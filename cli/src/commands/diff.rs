//! `diff`: compares two sessions, or two conversations, call by call.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::compare::{self, DiffReport, Replacement};
use mcp_trace_reconstruct::sources::reference::Found;

use crate::exit::Exit;
use crate::flags::{Comparison, Format, Lookup, Tools, Variations};
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Diff {
    /// A REF: the session to compare with, such as a good run
    #[arg(value_name = "A")]
    a: String,
    /// A REF: the other session
    #[arg(value_name = "B")]
    b: String,
    #[command(flatten)]
    lookup: Lookup,
    #[command(flatten)]
    variations: Variations,
    #[command(flatten)]
    tools: Tools,
    /// The most differing steps to show as text
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let found_a = self.lookup.find_anywhere(store, &self.a)?;
        let found_b = self.lookup.find_anywhere(store, &self.b)?;
        // A tool that only one side has is a difference, and no misspelling.
        let all_sessions = found_a.sessions.iter().chain(&found_b.sessions);
        self.tools.check(all_sessions)?;
        let diff = self.compare(found_a, found_b)?;

        match self.format {
            Format::Json => self.output.print(diff.to_json() + "\n")?,
            Format::Text => self.output.print(DiffReport {
                diff: &diff,
                style: self.output.style(),
                max_steps: self.limit,
            })?,
        }

        if diff.is_empty() {
            Ok(Exit::Success)
        } else {
            Ok(Exit::Difference)
        }
    }

    fn compare(&self, mut a: Found, mut b: Found) -> Result<compare::Diff> {
        let ignore = self.variations.ignore()?;
        for replacement in &self.variations.replace {
            replace_in(&mut a, replacement);
            // It need not matter which side has the old text, unless the new one has it too.
            if !replacement.new.contains(&replacement.old) {
                replace_in(&mut b, replacement);
            }
        }

        Ok(Comparison::of(a, b, &self.tools.selection(), &ignore)?.diff)
    }
}

fn replace_in(found: &mut Found, Replacement { old, new }: &Replacement) {
    let sessions = std::mem::take(&mut found.sessions).into_iter();
    found.sessions = sessions.map(|session| session.replace(old, new)).collect();
}
