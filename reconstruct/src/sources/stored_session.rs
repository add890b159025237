//! Reads one session from a store, with what the store knows to be lacking in it.

use std::collections::HashMap;

use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Text};
use mcp_trace_exporter::store::{Projection, Snapshot};

use crate::session::{RowCollector, Session};

const END_IS_LOST: &str = "its end is not in this store, and no journal here goes on with it: \
    that was removed, or the session was copied while it ran";
const END_IS_NOT_UP: &str = "its end is not in the bucket: it is still running, \
    or its server's last files have not gone up";

/// The session with this id, which has no rows if the store has none.
pub fn read_session(snapshot: &Snapshot, id: &str) -> Session {
    let mut rows = RowCollector::default();
    let met_damage = snapshot.visit_session(id, Projection::All, |row| rows.push(row));
    let mut session = Session::of_rows(rows.finish());

    // What could not be read may be a part of this session.
    if met_damage || session.may_lack_steps() {
        session.add_caveats(snapshot.problems());
    }

    let is_stranded = |writer: &Text| !snapshot.has_journal_of(writer);
    if session.caveats().is_empty() && writers_without_end(&session).iter().any(is_stranded) {
        let is_in_bucket = snapshot.store().is_in_bucket();
        let caveat = if is_in_bucket {
            END_IS_NOT_UP
        } else {
            END_IS_LOST
        };
        session.add_caveats([caveat.to_owned()]);
    }
    session
}

/// The processes that have begun their part of a session more often than they have ended it.
fn writers_without_end(session: &Session) -> Vec<Text> {
    let mut open_parts = HashMap::<Text, i64>::new();
    for row in session.rows().of_kind(Kind::Event) {
        let Some(writer) = row.writer_id.clone() else {
            continue;
        };
        if row.is_event(names::SESSION_START) {
            *open_parts.entry(writer).or_default() += 1;
        } else if row.is_event(names::SESSION_END) {
            *open_parts.entry(writer).or_default() -= 1;
        }
    }
    open_parts.retain(|_, open| *open > 0);
    open_parts.into_keys().collect()
}
