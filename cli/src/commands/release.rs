//! `release`: lets a backlog be sent with other credentials than those that it was recorded with.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::pipeline;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::{clean, count};

use crate::exit::Exit;
use crate::flags::store::read;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Release {
    /// A writer's id from `status`, or a service for all of its writers
    #[arg(value_name = "WRITER|SERVICE")]
    name: String,
}

impl Release {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        for backlog in read(store, |_| pipeline::release(store, &self.name))? {
            output::print(format_args!(
                "Released {}: the next {} that sends to {} takes them, whatever its credentials.\n",
                count(backlog.spans, "span"),
                clean(&backlog.service),
                clean(&backlog.endpoint),
            ))?;
        }
        Ok(Exit::Success)
    }
}
