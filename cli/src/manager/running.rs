//! A server that is ready and registered, as its manager holds it.

use std::fs::File;

use super::managed::{ManagedServer, StopReason};
use super::registry::{ManagerAddress, Registration};

pub(super) struct RunningServer {
    pub(super) server: ManagedServer,
    pub(super) registration: Registration,
    pub(super) address: ManagerAddress,
    /// The name is taken for as long as this file is open.
    pub(super) _claim: File,
}

impl RunningServer {
    /// Stops the server, and leaves an exit report in place of the manager's address.
    pub(super) fn shut_down(&self, reason: StopReason) {
        mcp_trace::stop_recording();
        let ending = self.server.stop(reason);

        // After `server stop` this runs a second time, and the first report must stand.
        if self.registration.address().is_err() {
            return;
        }
        let mut report = match reason {
            StopReason::Requested => "it was stopped".to_owned(),
            StopReason::Failed => ending.for_file(),
        };
        if let Some(id) = self.server.session_id() {
            report += &format!("\nIts session is {id}.");
        }
        self.registration.write_exit_report(&report);
        let _ = self.registration.remove_address();
    }
}
