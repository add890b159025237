//! Compares what two `REF`s name, for `diff` and for the viewer.

use std::collections::BTreeSet;

use mcp_trace_core::error::Result;
use mcp_trace_reconstruct::compare::Ignore;
use mcp_trace_reconstruct::session::{Interleaving, Selection};
use mcp_trace_reconstruct::sources::reference::Found;
use mcp_trace_reconstruct::{Diff, Session};

use super::explain_diff;
use super::store::{select, select_one};

/// A diff, and the sessions that it was made of.
pub(crate) struct Comparison {
    pub(crate) diff: Diff,
    pub(crate) a: Vec<Session>,
    pub(crate) b: Vec<Session>,
    /// What could not be read, and may have held a session of either side.
    pub(crate) unread: BTreeSet<String>,
}

impl Comparison {
    pub(crate) fn of(a: Found, b: Found, selection: &Selection, ignore: &Ignore) -> Result<Self> {
        let unread = a.unread.iter().chain(&b.unread).cloned().collect();
        if a.is_conversation || b.is_conversation {
            let a = select(a, selection.clone())?;
            let b = select(b, selection.clone())?;
            let diff =
                Diff::between_conversations(&Interleaving::new(&a), &Interleaving::new(&b), ignore)
                    .map_err(explain_diff)?;
            return Ok(Self { diff, a, b, unread });
        }

        let a = select_one(a, selection.clone())?;
        let b = select_one(b, selection.clone())?;
        Ok(Self {
            diff: Diff::between(&a, &b, ignore).map_err(explain_diff)?,
            a: vec![a],
            b: vec![b],
            unread,
        })
    }
}
