//! `delete`.

use std::collections::BTreeSet;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::query::listing;
use mcp_trace_reconstruct::sources::reference;
use mcp_trace_reconstruct::text::count;

use super::prune::Care;
use super::read;
use crate::Exit;
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct Delete {
    #[arg(
        value_name = "REF",
        required_unless_present = "user",
        conflicts_with = "user"
    )]
    reference: Option<String>,
    /// Every session of this user
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    #[command(flatten)]
    care: Care,
}

impl Delete {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let sessions = read(store, |snapshot| match (&self.reference, &self.user) {
            (Some(file), _) if reference::file_of(file).is_some() => {
                bail!("{file} is a file; give the id of a session in the store")
            }
            (Some(name), _) => Ok(reference::resolve(snapshot, name)?
                .sessions
                .iter()
                .map(|session| session.summary().clone())
                .collect()),
            (None, user) => Ok(Vec::from_iter(snapshot.summaries().into_iter().filter(
                |session| user.as_ref().is_some_and(|user| session.has_user(user)),
            ))),
        })?;
        if sessions.is_empty() {
            return output::print(format_args!(
                "No session of that user in {}.\n",
                store.dir().display()
            ))
            .map(|()| Exit::Success);
        }
        let ids: BTreeSet<_> = sessions.iter().map(|session| session.id.clone()).collect();
        store.refuse_live(&ids)?;
        if !self.care.agrees(&listing::session_table(
            &sessions,
            Output::default().style(),
        ))? {
            return Ok(Exit::Success);
        }
        let removal = store.delete(&ids)?;
        crate::manager::remove_exit_reports(store, &ids)?;
        output::print(format_args!(
            "Deleted {} from {}.\n",
            count(ids.len(), "session"),
            count(removal.files.len(), "file")
        ))?;
        output::warn(&removal.problems);
        if !removal.problems.is_empty() {
            bail!("what could not be read may still hold a part of it; remove those files by hand");
        }
        Ok(Exit::Success)
    }
}
