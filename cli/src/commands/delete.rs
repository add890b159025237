//! `delete`: removes a session, a conversation or all of a user's sessions, for good.

use std::collections::BTreeSet;

use mcp_trace_core::error::Result;
use mcp_trace_core::names::MASK;
use mcp_trace_core::{bail, names};
use mcp_trace_exporter::pipeline;
use mcp_trace_exporter::store::{SessionStatus, Snapshot, StoreDir, Summary};
use mcp_trace_reconstruct::query::copies::Copies;
use mcp_trace_reconstruct::sources::reference;
use mcp_trace_reconstruct::text::count;
use serde_json::Value;

use super::prune::RemovalConfirmation;
use crate::exit::Exit;
use crate::flags::Widening;
use crate::flags::store::read;
use crate::output::{self, Output};
use crate::{manager, render};

#[derive(clap::Args)]
#[command(mut_arg("conversation", |flag| flag.conflicts_with("user")))]
pub(crate) struct Delete {
    /// A session, or a conversation
    #[arg(
        value_name = "REF",
        required_unless_present = "user",
        conflicts_with = "user"
    )]
    reference: Option<String>,
    #[command(flatten)]
    widening: Widening,
    /// Every session of this user, and the replays of those
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    #[command(flatten)]
    confirmation: RemovalConfirmation,
}

impl Delete {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        store.snapshot()?.check_all_keys()?;
        if !self.confirmation.is_dry_run() {
            store.finish_swaps_in_bucket()?;
        }
        let (mut sessions, copies) = read(store, |snapshot| {
            let sessions = self.find_sessions(snapshot)?;
            if sessions.is_empty() && !snapshot.problems().is_empty() {
                bail!("no session of that user was found, but what could not be read may hold one");
            }
            let copies = Copies::of(snapshot, &ids_of(&sessions));
            Ok((sessions, copies))
        })?;
        // A REF that names nothing is an error already.
        if sessions.is_empty() {
            let dir = store.name();
            output::print(format_args!("No session of that user in {dir}.\n"))?;
            return Ok(Exit::Success);
        }

        sessions.extend(copies.whole);
        output::warn(copies.partial.iter().map(|other| {
            format!(
                "session {} ({}) stays, and may hold copies: it has requests in the same traces",
                other.id, other.service
            )
        }));

        if store.is_in_bucket() {
            warn_of_active(&sessions);
        }

        let ids = ids_of(&sessions);
        pipeline::refuse_live(store, &ids)?;
        let table = render::sessions::table(&sessions, Output::default().style());
        if self.confirmation.allows(&table)? {
            delete_sessions(store, &ids)?;
        }
        Ok(Exit::Success)
    }

    fn find_sessions(&self, snapshot: &Snapshot) -> Result<Vec<Summary>> {
        match (&self.reference, &self.user) {
            (Some(name), _) => sessions_named(snapshot, name, self.widening),
            (None, Some(user)) => Ok(sessions_of_user(snapshot, user)),
            (None, None) => Ok(Vec::new()),
        }
    }
}

/// Nothing in a bucket tells whether a server still runs.
fn warn_of_active(sessions: &[Summary]) {
    for session in sessions {
        if session.status() == SessionStatus::Active {
            output::warn([format!(
                "session {} has no end here; if its server still runs, delete again once that has ended",
                session.id
            )]);
        }
    }
}

fn ids_of(sessions: &[Summary]) -> BTreeSet<String> {
    sessions.iter().map(|session| session.id.clone()).collect()
}

fn sessions_named(snapshot: &Snapshot, name: &str, widening: Widening) -> Result<Vec<Summary>> {
    if reference::file_of(name).is_some() {
        bail!("{name} is a file; give the id of a session in the store");
    }
    let found = widening.find_in(snapshot, name)?;
    let summaries = found.sessions.iter().map(|session| session.summary());
    Ok(summaries.cloned().collect())
}

fn sessions_of_user(snapshot: &Snapshot, user: &str) -> Vec<Summary> {
    let mut sessions = snapshot.summaries();
    let has_masked_user = |session: &&Summary| session.users().any(|user| user.contains(MASK));
    let masked = sessions.iter().filter(has_masked_user).count();
    if masked > 0 && !user.contains(MASK) {
        let sessions = count(masked, "session");
        output::warn([format!(
            "the user of {sessions} is masked, and may be this one; `mcp-trace list --all` shows which"
        )]);
    }
    if sessions.is_empty() {
        let store = snapshot.store().name();
        output::warn([format!("{store} has no sessions at all")]);
    }

    let mut found: Vec<Summary> = sessions
        .extract_if(.., |session| session.has_user(user))
        .collect();
    // A replay has the same arguments, and may have been replayed in its turn.
    loop {
        let ids = ids_of(&found);
        let replays: Vec<Summary> = sessions
            .extract_if(.., |session| replays_any(session, &ids))
            .collect();
        if replays.is_empty() {
            return found;
        }
        found.extend(replays);
    }
}

fn replays_any(session: &Summary, ids: &BTreeSet<String>) -> bool {
    let original = session
        .metadata
        .get(names::REPLAY_OF)
        .and_then(Value::as_str);
    original.is_some_and(|id| ids.contains(id))
}

fn delete_sessions(store: &StoreDir, ids: &BTreeSet<String>) -> Result<()> {
    let removal = pipeline::delete(store, ids)?;
    manager::remove_exit_reports(store, |report| ids.iter().any(|id| report.contains(id)))?;

    let has_failed_wholly = removal.files.is_empty() && !removal.problems.is_empty();
    if !has_failed_wholly {
        let sessions = count(ids.len(), "session");
        let files = count(removal.files.len(), "file");
        output::print(format_args!("Deleted {sessions} from {files}.\n"))?;
    }

    output::warn(&removal.problems);
    if !removal.problems.is_empty() {
        bail!("what was left alone may still hold a part of it; try again, or remove it by hand");
    }
    Ok(())
}
