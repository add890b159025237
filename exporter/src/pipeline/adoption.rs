//! Who may send the backlog of a process that has ended.
//!
//! A payload goes only where the process that recorded it was told to send it. One address serves
//! many accounts, so the service and the credentials must be the same too.

use std::hash::Hasher;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use siphasher::sip::SipHasher13;

use super::backlog;
use crate::journal::{JournalDir, JournalHeader};
use crate::otlp::Remote;
use crate::store::StoreDir;

/// Whether a process may send a dead writer's backlog.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Adoption {
    Allowed,
    /// It is another service's, or for another receiver.
    NotOurs,
    /// It is this service's, but perhaps another account's.
    NeedsRelease,
}

/// What a journal keeps in order to know credentials again. The writer's id is the salt.
pub(super) fn account_of(writer_id: &str, credentials: &[u8]) -> String {
    let mut hasher = SipHasher13::new();
    hasher.write(writer_id.as_bytes());
    hasher.write(credentials);
    format!("{:016x}", hasher.finish())
}

/// For a server, whose own journal has the header `own`.
pub(super) fn decide(journal: &JournalDir, own: &JournalHeader, remote: &Remote) -> Adoption {
    if !is_same_service(&journal.header, own) {
        return Adoption::NotOurs;
    }
    decide_for_any_service(journal, remote)
}

/// For `mcp-trace flush`, which is no service, and sends each span under its own.
pub(super) fn decide_for_any_service(journal: &JournalDir, remote: &Remote) -> Adoption {
    let is_for_receiver = backlog::route_of(journal)
        .is_some_and(|route| route.destination == remote.route.destination);
    if !is_for_receiver {
        Adoption::NotOurs
    } else if is_same_account(&journal.header, &remote.credentials) || journal.is_released() {
        Adoption::Allowed
    } else {
        Adoption::NeedsRelease
    }
}

/// Two names that were both guessed must have been guessed from the same.
fn is_same_service(a: &JournalHeader, b: &JournalHeader) -> bool {
    let is_either_named = a.service_source.is_none() || b.service_source.is_none();
    a.service_name == b.service_name && (is_either_named || a.service_source == b.service_source)
}

fn is_same_account(header: &JournalHeader, credentials: &[u8]) -> bool {
    match header
        .otlp
        .as_ref()
        .and_then(|route| route.account.as_ref())
    {
        Some(account) => *account == account_of(&header.writer_id, credentials),
        // Its credentials are not known. What is sent without any reaches nobody's account.
        None => credentials.is_empty(),
    }
}

/// A backlog that the next server of its service may send.
pub struct ReleasedBacklog {
    /// The service that recorded it.
    pub service: String,
    /// Where it is to go.
    pub endpoint: String,
    /// How many spans it has.
    pub spans: u64,
}

/// Lets the same service send backlogs to the same receiver with other credentials. `name` is the
/// id of one writer, or a service for all of its writers that have ended.
pub fn release(store: &StoreDir, name: &str) -> Result<Vec<ReleasedBacklog>> {
    let mut released = Vec::new();
    for journal in store.journals()?.found {
        let header = &journal.header;
        let is_named = header.writer_id == name || header.service_name == name;
        if !is_named || journal.writer_lives() {
            continue;
        }
        if let Some(endpoint) = backlog::endpoint(&journal) {
            journal.release()?;
            released.push(ReleasedBacklog {
                service: header.service_name.clone(),
                endpoint,
                spans: backlog::count(&journal)?,
            });
        }
    }

    if released.is_empty() {
        bail!(
            "no writer or service called {name:?} has left a backlog in {}; `mcp-trace status` shows \
             those that have",
            store.dir().display()
        );
    }
    Ok(released)
}
