//! `server stop`: ends a managed server, and prints its session's summary.

use std::time::{Duration, Instant};

use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system::waiting_for;
use mcp_trace_reconstruct::text;

use super::api_client;
use super::registry::Registration;
use crate::output::{self, Output};

/// How long a manager gets to exit, once its server has.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub(super) fn run(store: &StoreDir, name: &str) -> Result<()> {
    let registration = Registration::new(store, name)?;
    let session_id = api_client::stop(&registration)?;
    waiting_for(format_args!("the manager of {name} to end"), || {
        wait_for_exit(&registration);
    });

    if let Some(id) = session_id
        && let Ok(session) = crate::flags::store::find_one(store, &id)
    {
        return output::print(text::header(&session, Output::default().style()));
    }
    output::print(format_args!(
        "{name} is stopped. Its session is not in the store.\n"
    ))
}

/// The name is free, and the journal finished, only when the manager has gone.
fn wait_for_exit(registration: &Registration) {
    let deadline = Instant::now() + EXIT_TIMEOUT;
    while registration.is_claimed() && Instant::now() < deadline {
        std::thread::sleep(POLL_INTERVAL);
    }
}
