//! The commands that work on a store. Each parses, calls the libraries and prints.

pub(crate) mod calls;
pub(crate) mod compact;
pub(crate) mod delete;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod import;
pub(crate) mod list;
pub(crate) mod mock;
pub(crate) mod prune;
pub(crate) mod reconstruct;
pub(crate) mod replay;
pub(crate) mod sql;
pub(crate) mod state;
pub(crate) mod stats;
pub(crate) mod status;

use std::ffi::OsString;

use mcp_trace_core::error::Result;
use mcp_trace_exporter::files::Contention;
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_reconstruct::session::trim::Selection;
use mcp_trace_reconstruct::sources::reference::{self, Found};
use mcp_trace_reconstruct::{Error, Session};

use crate::output;

/// Finishes dead processes' journals, reads the store, and then names whatever could not be read.
pub(crate) fn read<T>(store: &StoreDir, work: impl FnOnce(&Snapshot) -> Result<T>) -> Result<T> {
    let mut problems: std::collections::BTreeSet<_> = store
        .recover(Contention::Wait)
        .iter()
        .map(Error::to_string)
        .collect();
    let snapshot = store.snapshot()?;
    let result = work(&snapshot);
    problems.extend(snapshot.problems());
    output::warn(problems);
    result
}

pub(crate) fn find(store: &StoreDir, reference: &str) -> Result<Found> {
    read(store, |snapshot| reference::resolve(snapshot, reference))
}

/// The one session that a reference names, cut down to its recording if it names one.
pub(crate) fn find_one(store: &StoreDir, reference: &str) -> Result<Session> {
    only_session(find(store, reference)?, Selection::default())
}

fn only_session(found: Found, selection: Selection) -> Result<Session> {
    found
        .single()?
        .select(selection)?
        .pop()
        .ok_or_else(|| Error::new("that names no session"))
}

/// A program with its arguments. On Windows `npx` is `npx.cmd`, which only a search of the PATH finds.
pub(crate) fn program(words: &[OsString]) -> std::process::Command {
    let name = words.first().cloned().unwrap_or_default();
    let mut command = std::process::Command::new(
        which::which(&name)
            .ok()
            .filter(|_| cfg!(windows))
            .map_or(name, OsString::from),
    );
    command.args(words.iter().skip(1));
    command
}
