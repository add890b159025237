//! `reconstruct`.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::document::{self, Detail};
use mcp_trace_reconstruct::sources::backend;
use mcp_trace_reconstruct::sources::reference::{self, Found};
use mcp_trace_reconstruct::text::Timeline;

use super::find;
use crate::Exit;
use crate::flags::{Format, Headers, Steps};
use crate::output::{self, Output};

#[derive(clap::Args)]
#[command(mut_arg("header", |header| header.requires("backend")))]
pub(crate) struct Reconstruct {
    #[arg(value_name = "REF", default_value = "last")]
    reference: String,
    /// Print whole payloads, and every log line
    #[arg(long)]
    full: bool,
    /// Only the steps that failed
    #[arg(long)]
    errors: bool,
    #[command(flatten)]
    steps: Steps,
    /// Fetch the session from Jaeger or Tempo at this address instead of the store
    #[arg(long, value_name = "URL")]
    backend: Option<String>,
    #[command(flatten)]
    headers: Headers,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Reconstruct {
    fn fetch(&self, url: &str) -> Result<Found> {
        let Some(trace) = reference::trace_id_of(&self.reference) else {
            bail!(
                "--backend needs a whole trace id, and {:?} is none",
                self.reference
            )
        };
        let sessions = backend::fetch(url, &self.headers.pairs()?, trace, &|spans| {
            output::progress(format_args!("fetched {spans} spans"))
        });
        output::progress("");
        Ok(Found {
            sessions: sessions?,
            trace: Some(trace),
            recording: None,
        })
    }

    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let found = self
            .backend
            .as_ref()
            .map_or_else(|| find(store, &self.reference), |url| self.fetch(url))?;
        let (trace, style) = (found.trace, self.output.style());
        self.steps
            .selection()
            .check_against(found.sessions.iter())?;
        let sessions = found.select(self.steps.selection())?;
        self.output.write(|out| match self.format {
            Format::Json => document::write_json(
                out,
                &sessions,
                if self.errors {
                    Detail::Failures
                } else {
                    Detail::Timeline
                },
            ),
            Format::Text => sessions.iter().enumerate().try_for_each(|(at, session)| {
                write!(
                    out,
                    "{}{}",
                    if at == 0 { "" } else { "\n" },
                    Timeline {
                        session,
                        style,
                        full: self.full,
                        errors_only: self.errors,
                        trace
                    }
                )
            }),
        })?;
        Ok(Exit::Success)
    }
}
