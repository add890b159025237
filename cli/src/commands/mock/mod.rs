//! `mock`: answers as a recorded server did, on stdio or streamable HTTP.

mod http;
mod stdio;

use std::sync::Arc;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::mock::{self, Connection, End, Fault, Playback, Settings};
use mcp_trace_reconstruct::replay::Source;
use mcp_trace_reconstruct::session::{Interleaving, Selection};
use mcp_trace_reconstruct::sources::reference::{self, Found};

use crate::exit::Exit;
use crate::flags::store::select_one;
use crate::flags::{Lookup, Variations};
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Mock {
    /// A session, a conversation, or a routine file
    #[arg(value_name = "REF")]
    reference: String,
    #[command(flatten)]
    lookup: Lookup,
    /// Which server of a conversation or a routine to be
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Serve streamable HTTP on this port of loopback, or HOST:PORT, instead of stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    variations: Variations,
    /// Make a tool's nth call, or each, go wrong: fail, error, hang, drop or slow:TIME
    #[arg(long, value_name = "TOOL[:N]=KIND")]
    fault: Vec<Fault>,
    /// Take as long for each call as the server did
    #[arg(long)]
    timing: bool,
    /// Exit with 1 if a call was not in the recording
    #[arg(long)]
    strict: bool,
}

impl Mock {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let mock = Arc::new(self.load(store)?);
        output::warn(mock.warnings());
        let end = match &self.listen {
            Some(address) => http::serve(mock.clone(), address)?,
            None => stdio::serve(mock.clone())?,
        };

        match end {
            Some(End::Killed) => {
                output::tell("The mock ends here, since this call killed the recorded server.")
            }
            Some(End::Dropped) => output::tell("The mock drops the connection, as --fault asks."),
            None => {}
        }
        let summary = mock.summary();
        output::tell(summary.lines.join("\n"));
        let has_failed = end.is_some() || (self.strict && summary.missed > 0);
        Ok(if has_failed {
            Exit::Difference
        } else {
            Exit::Success
        })
    }

    fn load(&self, store: &StoreDir) -> Result<mock::Mock> {
        let settings = Settings {
            ignore: self.variations.ignore()?,
            replace: self.variations.replace.clone(),
            faults: self.fault.clone(),
            takes_recorded_time: self.timing,
        };
        if let Some(path) = reference::file_of(&self.reference)
            && let Some(routine) = Source::load_if_routine(path)?
        {
            if self.timing {
                bail!(
                    "a routine has no times for --timing; --fault TOOL=slow:TIME slows a tool down"
                );
            }
            return mock::Mock::of_routine(&routine, self.server.as_deref(), settings);
        }
        let found = self.lookup.find(store, &self.reference)?;
        mock::Mock::of_session(self.choose_session(found)?, settings)
    }

    fn choose_session(&self, mut found: Found) -> Result<Session> {
        if self.server.is_none() && (found.sessions.len() < 2 || !found.is_conversation) {
            return select_one(found, Selection::default());
        }
        let merged = Interleaving::new(&found.sessions);
        let mut servers = Vec::from_iter(merged.labels().into_iter().enumerate());
        servers.retain(|&(index, _)| merged.summary_of(index).requests > 0);

        let chosen = match (&self.server, servers.as_slice()) {
            (None, [only]) => Some(only),
            (wanted, _) => servers
                .iter()
                .find(|(_, label)| Some(label) == wanted.as_ref()),
        };
        let Some(&(index, _)) = chosen else {
            let labels: Vec<_> = servers.into_iter().map(|(_, label)| label).collect();
            bail!(
                "a mock is one server, so choose one with --server: {}",
                labels.join(", ")
            );
        };
        Ok(found.sessions.swap_remove(index))
    }
}

/// Warns before anything is sent, so that a client which then ends the mock has the warning.
fn receive(connection: &Arc<Connection>, message: &[u8]) -> Playback {
    let playback = connection.receive(message);
    output::warn(connection.take_guesses());
    playback
}
