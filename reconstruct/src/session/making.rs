//! Makes a session from rows, and one session from another.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use mcp_trace_core::record::{Change, Kind, Part, Record};
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::store::Summary;

use super::state::{self, States};
use super::{Layout, NumberedRow, Row, RowCollector, Rows, Session, nesting, numbering, replicas};
use crate::replacement::{Replacement, replace_in_row};

impl Session {
    /// The session of these rows. They may come in any order, and twice, since OTLP delivers at
    /// least once.
    #[doc(hidden)]
    pub fn new(rows: Vec<Record>) -> Self {
        Self::of_rows(rows.into_iter().collect())
    }

    pub(crate) fn of_rows(rows: Rows) -> Self {
        let mut summary = Summary::default();
        for row in rows.iter() {
            summary.add(&row);
        }

        let parents = nesting::find_parents(rows.iter());
        Self::of_layout(Arc::new(Layout {
            summary,
            numbering: numbering::number_steps(&rows),
            children: nesting::Children::find(&parents),
            parents,
            replicas: replicas::find(&rows),
            rows,
        }))
    }

    fn of_layout(layout: Arc<Layout>) -> Self {
        Self {
            summary: layout.summary.clone(),
            missing_steps: layout.numbering.missing_steps,
            caveats: Vec::new(),
            companions: Vec::new(),
            suspects: OnceLock::new(),
            layout,
        }
    }

    /// The session as its rows alone show it, without what their source knew.
    pub(crate) fn by_rows_alone(&self) -> Self {
        Self::of_layout(self.layout.clone())
    }

    /// Sorts rows into their sessions, the earliest first.
    #[doc(hidden)]
    pub fn group(rows: Vec<Record>) -> Vec<Self> {
        let mut rows_by_id = BTreeMap::<_, Vec<Record>>::new();
        for row in rows {
            let id = row.session_id.clone();
            rows_by_id.entry(id).or_default().push(row);
        }

        let mut sessions: Vec<Self> = rows_by_id.into_values().map(Self::new).collect();
        sessions.sort_by_key(|session| session.summary.first);
        sessions
    }

    /// The session of the changed rows.
    fn map_rows(self, change: impl Fn(&mut Record)) -> Self {
        let changed = |row: &Record| {
            let mut copy = row.clone();
            change(&mut copy);
            (copy != *row).then(|| Arc::new(copy))
        };
        let Some(first_change) = self.rows().iter().position(|row| changed(&row).is_some()) else {
            return self;
        };

        let mut rows = RowCollector::default();
        for row in self.rows().iter().take(first_change) {
            rows.push(row);
        }
        for index in first_change..self.rows().len() {
            let row = self.row(index);
            rows.push(changed(&row).unwrap_or(row));
        }
        self.with_rows(rows)
    }

    /// The session with `new` for `old` in the strings of its messages and states. Two sessions that
    /// ran in different directories can then be compared.
    ///
    /// ```
    /// # fn check(anns: mcp_trace_reconstruct::Session, mine: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// let anns = anns.replace("/home/ann/notes", "/srv/notes");
    /// let diff = mcp_trace_reconstruct::diff(&anns, &mine, &[])?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn replace(self, old: &str, new: &str) -> Self {
        let replacements = [Replacement {
            old: old.into(),
            new: new.into(),
        }];
        // A patch has its keys in a path of its own, where they would not be found.
        self.with_whole_states()
            .map_rows(|row| replace_in_row(row, &replacements))
    }

    /// The session of other rows, with all that the source knew of this one.
    fn with_rows(mut self, rows: RowCollector) -> Self {
        let caveats = self.caveats();
        let companions = std::mem::take(&mut self.companions);
        let conversation = self.summary.conversation.take();
        // Two large sessions need not be in memory at once.
        drop(self);

        let mut other = Self::of_rows(rows.finish());
        other.caveats = caveats;
        other.companions = companions;
        other.summary.conversation = conversation;
        other
    }

    /// The same session with a whole value in place of each patch. A patch whose base is lost is
    /// left out.
    fn with_whole_states(self) -> Self {
        if !self.rows().has_kind(Kind::State) {
            return self;
        }
        let mut rows = RowCollector::default();
        for span in self.rows().of_kind(Kind::Span) {
            rows.push(span);
        }

        let mut states = States::default();
        for NumberedRow { mut record, .. } in self.numbered_rows() {
            states.apply(&record);
            if record.kind == Kind::State {
                let row = Arc::make_mut(&mut record);
                row.data = states.whole_value_data(state::state_name(row));
                if row.data.is_none() {
                    row.flags.set(Part::Data, Change::Omitted);
                }
            }
            rows.push(record);
        }
        self.with_rows(rows)
    }

    /// The session with every row masked.
    #[doc(hidden)]
    pub fn masked(self, redactor: &Redactor) -> Self {
        // A patch may change the value of a pair whose name shows only in the whole state.
        let is_secret_state = |row: Row| !redactor.mask_row(&mut Record::clone(&row)).is_empty();
        let needs_whole_states =
            redactor.needs_structure() || self.rows().of_kind(Kind::State).any(is_secret_state);
        let session = if needs_whole_states {
            self.with_whole_states()
        } else {
            self
        };
        session.map_rows(|row| {
            redactor.mask_row(row);
        })
    }

    /// The part of this session that has only these rows. What was left out on purpose is no loss,
    /// so the part reports the losses of the whole.
    pub(super) fn into_part(self, rows: RowCollector) -> Self {
        let missing_steps = self.missing_steps;
        let unanswered = self.summary.unanswered;
        // The row that made the claim may be left out.
        let claim = self.summary.claim.clone();

        let mut part = self.with_rows(rows);
        part.missing_steps = missing_steps;
        // Leaving the fatal call out does not change how the session ended.
        part.summary.unanswered = unanswered;
        part.summary.claim = claim;
        part
    }

    /// Notes its conversation, and the service of each other session in that.
    pub(crate) fn set_conversation(&mut self, id: &str, companions: Vec<String>) {
        self.summary.conversation = Some(id.into());
        self.companions = companions;
    }

    /// Notes what the source of the rows could not deliver. Every reader will say so.
    pub(crate) fn add_caveats(&mut self, caveats: impl IntoIterator<Item = String>) {
        self.caveats.extend(caveats);
    }
}
