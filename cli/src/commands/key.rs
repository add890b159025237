//! `key new`: makes a key for an encrypted store.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::encryption::StoreKey;

use crate::exit::Exit;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub(crate) enum Key {
    /// Print a new key for MCP_TRACE_KEY or MCP_TRACE_KEY_FILE
    New,
}

impl Key {
    pub(crate) fn run(self) -> Result<Exit> {
        match self {
            Self::New => Output::default().print(StoreKey::generate()? + "\n")?,
        }
        Ok(Exit::Success)
    }
}
