//! `stats`.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::query::stats;

use super::calls::Filter;
use super::read;
use crate::Exit;
use crate::flags::Format;
use crate::output::Output;

#[derive(clap::Args)]
pub(crate) struct Stats {
    #[command(flatten)]
    filter: Filter,
    /// The most tools to show as text
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Stats {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let filter = self.filter.build();
        let stats = read(store, |snapshot| {
            Ok(stats::Stats::gather(snapshot, &filter, None))
        })?;
        match self.format {
            Format::Json => self.output.print_json(&stats)?,
            Format::Text if stats.tools.is_empty() => self.output.print(format_args!(
                "No call to count in {}.\n",
                store.dir().display()
            ))?,
            Format::Text => self
                .output
                .print(stats.to_text(self.output.style(), self.limit))?,
        }
        Ok(Exit::Success)
    }
}
