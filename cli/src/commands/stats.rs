//! `mcp-trace stats`: figures for each tool, and what is unusual.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::query;

use super::calls::CallFlags;
use crate::exit::Exit;
use crate::flags::Format;
use crate::flags::store::read;
use crate::output::Output;
use crate::render;

#[derive(clap::Args)]
pub(crate) struct Stats {
    #[command(flatten)]
    flags: CallFlags,
    /// The most tools to show as text
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Stats {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let filter = self.flags.to_filter();
        let stats = read(store, |snapshot| {
            Ok(query::stats::Stats::gather(snapshot, &filter, None))
        })?;

        if self.format == Format::Json {
            self.output.print_json(&stats)?;
        } else if stats.tools.is_empty() {
            let dir = store.name();
            let why = self.flags.explain_nothing(store)?;
            self.output
                .print(format!("No call to count in {dir}.{why}\n"))?;
        } else {
            let report = render::stats::report(&stats, self.output.style(), self.limit);
            self.output.print(report)?;
        }
        Ok(Exit::Success)
    }
}
