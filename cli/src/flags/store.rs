//! Reads the store that `--dir` names, and finds the sessions that a `REF` names.

use std::collections::BTreeSet;

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_exporter::pipeline;
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::session::Selection;
use mcp_trace_reconstruct::sources::reference::{self, Found, MIN_PREFIX_CHARS, ReferenceError};
use mcp_trace_reconstruct::text::count;

use super::explain_selection;
use crate::output;

/// What came of reading the store.
pub(crate) struct Reading<T> {
    pub(crate) result: Result<T>,
    /// Whatever could not be read, each named once.
    pub(crate) problems: Vec<String>,
}

impl<T> Reading<T> {
    fn warn(self) -> Result<T> {
        output::warn(self.problems);
        self.result
    }

    /// The result. An error also names the problems, since they may be its cause.
    pub(crate) fn explained(self) -> Result<T> {
        match self.result {
            Err(error) if !self.problems.is_empty() => {
                bail!("{error}\n{}", self.problems.join("\n"))
            }
            result => result,
        }
    }
}

/// Finishes dead processes' journals, reads the store, and then names whatever could not be read.
/// In a bucket the work is done again if files were replaced under it, so it must not print.
pub(crate) fn read<T>(store: &StoreDir, work: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
    read_quietly(store, work).warn()
}

/// Like [`read`], for a caller that names the problems itself.
pub(crate) fn read_quietly<T>(
    store: &StoreDir,
    mut work: impl FnMut(&Snapshot) -> Result<T>,
) -> Reading<T> {
    recover_and_read(store, |snapshot| {
        let result = work(snapshot);
        snapshot.check_some_readable()?;
        result
    })
}

/// Like [`read`], for a command that has its own words for a store of which nothing can be read.
pub(crate) fn inspect<T>(store: &StoreDir, work: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
    recover_and_read(store, work).warn()
}

fn recover_and_read<T>(
    store: &StoreDir,
    mut work: impl FnMut(&Snapshot) -> Result<T>,
) -> Reading<T> {
    // Recovering and reading may meet the same problem, which is then reported once.
    let mut problems = BTreeSet::new();
    for error in pipeline::recover(store) {
        problems.insert(error.to_string());
    }

    let mut unread = Vec::new();
    let result = store.read(|snapshot| {
        snapshot.check_some_key()?;
        let result = work(snapshot);
        unread = snapshot.problems();
        result
    });

    // An outage is both the error, and the problem of each file that it has hit.
    let error = result.as_ref().err().map(Error::to_string);
    problems.extend(unread);
    problems.retain(|problem| Some(problem) != error.as_ref());
    Reading {
        result,
        problems: problems.into_iter().collect(),
    }
}

/// Fails unless the store is a directory, for a command that has to do with servers or their journals.
pub(crate) fn on_disk(store: StoreDir) -> Result<StoreDir> {
    if store.is_in_bucket() {
        bail!(
            "this takes the directory of a server's store, and {} is a bucket; \
             MCP_TRACE_UPLOAD has a server's files go up to one",
            store.name()
        );
    }
    Ok(store)
}

/// Before a command that rewrites or removes files: fails if a key is missing, and says which files
/// it will pass over.
pub(crate) fn check_for_upkeep(store: &StoreDir) -> Result<()> {
    let snapshot = store.snapshot()?;
    snapshot.check_all_keys()?;

    let others = snapshot.files_of_other_machines();
    if others > 0 {
        let files = count(others, "file");
        output::warn([format!(
            "other machines' prefixes are only read, so this passes over {files}"
        )]);
    }
    Ok(())
}

/// The whole sessions that a reference names.
pub(crate) fn find(store: &StoreDir, reference: &str) -> Result<Found> {
    let find_in =
        |snapshot: &Snapshot| reference::find(snapshot, reference).map_err(explain_reference);
    read_for(store, reference, find_in)
}

/// Like [`read`], for work on what a reference names. A file needs no key of the store's.
pub(super) fn read_for<T>(
    store: &StoreDir,
    reference: &str,
    mut work: impl FnMut(&Snapshot) -> Result<T>,
) -> Result<T> {
    if reference::file_of(reference).is_some() {
        return work(&store.snapshot()?);
    }
    read(store, work)
}

/// The one session that a reference names, cut down to its recording if it names one.
pub(crate) fn find_one(store: &StoreDir, reference: &str) -> Result<Session> {
    select_one(find(store, reference)?, Selection::default())
}

/// The sessions that were found, cut down to a selection, and to the recording if one was named.
pub(crate) fn select(found: Found, selection: Selection) -> Result<Vec<Session>> {
    found.select(selection).map_err(explain_selection)
}

/// Like [`select`], but fails if several sessions were found.
pub(crate) fn select_one(found: Found, selection: Selection) -> Result<Session> {
    first_session(select(found.single()?, selection)?)
}

pub(crate) fn first_session(sessions: Vec<Session>) -> Result<Session> {
    let first = sessions.into_iter().next();
    first.ok_or_else(|| Error::new("that names no session"))
}

/// The error, followed by the flag or the command that would help.
pub(crate) fn explain_reference(error: ReferenceError) -> Error {
    let message = match error {
        ReferenceError::NoLastSession { .. } => {
            format!("{error}; --dir or MCP_TRACE_DIR chooses another store")
        }
        ReferenceError::LinkNotInStore { .. } => {
            format!("{error}; --backend URL fetches it from Jaeger or Tempo")
        }
        ReferenceError::NoMatch { .. } => format!(
            "{error}; `mcp-trace list` shows what is there, \
             and a prefix needs {MIN_PREFIX_CHARS} characters"
        ),
        ReferenceError::UnreadableFile(_)
        | ReferenceError::NoSuchFile { .. }
        | ReferenceError::Ambiguous { .. } => error.to_string(),
    };
    Error::new(message)
}
