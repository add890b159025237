//! `diff`.

use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::store::StoreDir;

use super::{find, only_session};
use crate::Exit;
use crate::flags::{Format, Tools};
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Diff {
    #[arg(value_name = "A")]
    a: String,
    #[arg(value_name = "B")]
    b: String,
    /// Leave out this key or path, such as created_at or result.items[*].id
    #[arg(long, value_name = "KEY|PATH", value_delimiter = ',')]
    ignore: Vec<String>,
    #[command(flatten)]
    tools: Tools,
    /// The most differing steps to show as text
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let (a, b, selection) = (
            find(store, &self.a)?,
            find(store, &self.b)?,
            self.tools.selection(),
        );
        selection.check_against(a.sessions.iter().chain(&b.sessions))?;
        let (a, b) = (
            only_session(a, selection.clone())?,
            only_session(b, selection)?,
        );
        let diff = mcp_trace_reconstruct::diff(
            &a,
            &b,
            &self.ignore.iter().map(String::as_str).collect::<Vec<_>>(),
        )?;
        let mut report = String::new();
        match self.format {
            Format::Json => report = diff.to_json() + "\n",
            Format::Text => diff
                .write(&mut report, self.output.style(), self.limit)
                .context("cannot write the report")?,
        }
        self.output.print(report).map(|()| {
            if diff.is_empty() {
                Exit::Success
            } else {
                Exit::Difference
            }
        })
    }
}
