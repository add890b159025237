//! `reconstruct`: prints the timeline of a session, a trace or a conversation.

use std::io::{self, Write};

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::TraceId;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::document::{self, Detail};
use mcp_trace_reconstruct::text::{Subject, Timeline};

use crate::exit::Exit;
use crate::flags::store::select;
use crate::flags::{Format, Lookup, Part};
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Reconstruct {
    /// A session, a trace, a conversation, or a file
    #[arg(value_name = "REF", default_value = "last")]
    reference: String,
    #[command(flatten)]
    lookup: Lookup,
    /// Print whole payloads, and every log line
    #[arg(long)]
    full: bool,
    /// Only the steps that failed
    #[arg(long)]
    errors: bool,
    #[command(flatten)]
    part: Part,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Reconstruct {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let found = self.lookup.find(store, &self.reference)?;
        let trace = found.trace;
        let subject = found.subject();
        self.part.check(&found)?;
        let sessions = select(found, self.part.selection())?;

        self.output.write(|out| match self.format {
            Format::Text => self.write_text(out, &sessions, subject, trace),
            Format::Json => self.write_json(out, &sessions, subject),
        })?;
        Ok(Exit::Success)
    }

    fn write_text(
        &self,
        out: &mut dyn Write,
        sessions: &[Session],
        subject: Option<Subject>,
        trace: Option<TraceId>,
    ) -> io::Result<()> {
        // Sessions that have nothing to do with each other get a timeline each.
        let sessions_per_timeline = if subject.is_some() { usize::MAX } else { 1 };
        for (position, sessions) in sessions.chunks(sessions_per_timeline).enumerate() {
            if position > 0 {
                writeln!(out)?;
            }
            let timeline = Timeline {
                merged: &self.part.merge(sessions),
                subject,
                style: self.output.style(),
                full: self.full,
                errors_only: self.errors,
                lacks_calls: self.part.skips_calls(),
                trace,
            };
            write!(out, "{timeline}")?;
        }
        Ok(())
    }

    fn write_json(
        &self,
        out: &mut dyn Write,
        sessions: &[Session],
        subject: Option<Subject>,
    ) -> io::Result<()> {
        let detail = if self.errors {
            Detail::Failures
        } else {
            Detail::Timeline
        };
        match subject {
            Some(_) => document::write_merged_json(out, &self.part.merge(sessions), detail),
            None => document::write_json(out, sessions, detail),
        }
    }
}
