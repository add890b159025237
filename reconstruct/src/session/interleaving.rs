//! The rows of one or more sessions as one tree, in which a cause stands above its effect.
//!
//! A row goes beneath its parent, in whichever session that is. Where a client's tap and a server
//! have both recorded a request, the server's row takes the place of the client's, its *double*.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::units::Micros;
use mcp_trace_exporter::store::{ConversationSummary, Summary};

use super::turn::is_client_request;
use super::{Row, RowFacts, Session, Step, nesting};

/// A row among those of several sessions.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct RowId {
    /// The index of its session.
    pub session: usize,
    /// Its index in that session.
    pub row: usize,
}

/// A step among those of several sessions.
#[derive(Clone, Copy)]
pub struct MergedStep {
    /// The index of its session.
    pub session: usize,
    /// The step in that session.
    pub step: Step,
}

/// Sessions in one order. Inside, a row is known by its *place* in `ids`.
pub struct Interleaving<'a> {
    sessions: &'a [Session],
    /// Every row, one session after the other.
    ids: Vec<RowId>,
    /// For each session, the place of its first row.
    first_places: Vec<usize>,
    parents: Vec<Option<usize>>,
    children: nesting::Children,
    /// The rows that say nothing which another does not.
    repeated: HashSet<usize>,
    times: RangeInclusive<Micros>,
}

impl<'a> Interleaving<'a> {
    /// All of these sessions.
    pub fn new(sessions: &'a [Session]) -> Self {
        let mut this = Self {
            sessions,
            ids: Vec::new(),
            first_places: Vec::new(),
            parents: Vec::new(),
            children: nesting::Children::default(),
            repeated: HashSet::new(),
            times: Micros::MIN..=Micros::MAX,
        };
        for (index, session) in sessions.iter().enumerate() {
            let first_place = this.ids.len();
            this.first_places.push(first_place);
            for row in 0..session.rows().len() {
                this.ids.push(RowId {
                    session: index,
                    row,
                });
                this.parents
                    .push(session.parent_of(row).map(|parent| first_place + parent));
            }
        }

        if sessions.len() > 1 {
            this.link_sessions();
            this.replace_doubles();
            nesting::limit_depth(&mut this.parents);
        }
        this.children = nesting::Children::find(&this.parents);
        this
    }

    /// Only what began within these times, with all that happened inside it.
    #[must_use]
    pub fn within(mut self, times: RangeInclusive<Micros>) -> Self {
        self.times = times;
        self
    }

    /// Finds the parents that are in other sessions.
    fn link_sessions(&mut self) {
        let mut place_by_key = HashMap::new();
        for place in 0..self.ids.len() {
            if !self.facts_of(self.ids[place]).is_plumbing {
                place_by_key.insert(self.at(place).key, place);
            }
        }
        for place in 0..self.ids.len() {
            let row = self.at(place);
            if self.parents[place].is_none()
                && let Some(span) = row.parent_span_id
            {
                let trace = row.key.trace;
                self.parents[place] = place_by_key.get(&Key { trace, span }).copied();
            }
        }
    }

    fn replace_doubles(&mut self) {
        let mut doubled_sessions = HashSet::new();
        for place in 0..self.ids.len() {
            let row = self.at(place);
            if let Some(parent) = self.parents[place]
                && is_client_request(&row)
                && !row.is_from_client_tap()
                && self.at(parent).is_from_client_tap()
            {
                self.parents[place] = self.parents[parent];
                self.repeated.insert(parent);
                doubled_sessions.insert(self.ids[parent].session);
            }
        }

        // The server has the other messages of such a session too, though no id says which is which.
        for place in 0..self.ids.len() {
            let row = self.at(place);
            let is_news = is_client_request(&row) || row.is_event(names::GAP);
            if doubled_sessions.contains(&self.ids[place].session) && !is_news {
                self.repeated.insert(place);
            }
        }
    }

    fn at(&self, place: usize) -> Row {
        self.row(self.ids[place])
    }

    fn place_of(&self, id: RowId) -> usize {
        self.first_places[id.session] + id.row
    }

    fn is_shown(&self, place: usize) -> bool {
        !self.repeated.contains(&place) && !self.facts_of(self.ids[place]).is_plumbing
    }
}

// Finding one's way.
impl<'a> Interleaving<'a> {
    /// The sessions, as they were given.
    pub fn sessions(&self) -> &'a [Session] {
        self.sessions
    }

    /// The session that has a row.
    pub fn session_of(&self, id: RowId) -> &'a Session {
        &self.sessions[id.session]
    }

    /// The row itself.
    pub fn row(&self, id: RowId) -> Row {
        self.session_of(id).row(id.row)
    }

    /// What is known of it without reading it.
    pub fn facts_of(&self, id: RowId) -> RowFacts {
        self.session_of(id).facts_of(id.row)
    }

    /// Whether a server has recorded the same as this row of a client's.
    pub fn is_repeated(&self, id: RowId) -> bool {
        self.repeated.contains(&self.place_of(id))
    }

    /// The rows that happened directly inside a row, in the order of their start times.
    pub fn children_of(&self, id: RowId) -> Vec<RowId> {
        let places = self.children.of(self.place_of(id)).iter().copied();
        let shown = places.filter(|&place| self.is_shown(place));
        let mut children: Vec<_> = shown.map(|place| self.ids[place]).collect();
        children.sort_by_key(|&child| self.facts_of(child).start_time);
        children
    }

    /// The rows that are inside no other. Between sessions they go by the clock, and within one by
    /// their steps, even if the clock jumped.
    pub fn top_level(&self) -> Vec<RowId> {
        let mut timed = Vec::new();
        for session in 0..self.sessions.len() {
            let mut latest = Micros::MIN;
            for id in self.top_level_of(session) {
                latest = latest.max(self.facts_of(id).start_time);
                timed.push((latest, id));
            }
        }
        timed.sort_by_key(|&(time, _)| time);
        timed.into_iter().map(|(_, id)| id).collect()
    }

    /// A row without a number stays behind the step that began before it.
    fn top_level_of(&self, index: usize) -> Vec<RowId> {
        let session = &self.sessions[index];
        let mut numbered = Vec::new();
        let mut latest_step = 0;
        for row in 0..session.rows().len() {
            let id = RowId {
                session: index,
                row,
            };
            let place = self.place_of(id);
            if self.parents[place].is_some() || !self.is_shown(place) {
                continue;
            }
            if let Some(step) = session.numbers_of(row).start {
                latest_step = step;
            }
            if self.times.contains(&session.facts_of(row).start_time) {
                numbered.push((latest_step, id));
            }
        }
        numbered.sort_by_key(|&(step, _)| step);
        numbered.into_iter().map(|(_, id)| id).collect()
    }

    /// Gives `visit` each row that is shown, with the rows that it is inside, before those inside it.
    pub fn walk(&self, mut visit: impl FnMut(RowId, &[RowId])) {
        for id in self.top_level() {
            self.walk_from(id, &mut Vec::new(), &mut visit);
        }
    }

    fn walk_from(
        &self,
        id: RowId,
        outer: &mut Vec<RowId>,
        visit: &mut impl FnMut(RowId, &[RowId]),
    ) {
        visit(id, outer);
        outer.push(id);
        for child in self.children_of(id) {
            self.walk_from(child, outer, visit);
        }
        outer.pop();
    }

    /// The steps of the rows that are shown, by their times. Each session keeps its own order, and
    /// no row begins before one that it is inside, whatever the clocks say.
    pub fn steps(&self) -> Vec<MergedStep> {
        let mut earliest_by_place: Vec<Option<Micros>> = vec![None; self.ids.len()];
        self.walk(|id, outer| {
            let parent = outer.last().map(|&parent| self.place_of(parent));
            let of_parent = parent.and_then(|parent| earliest_by_place[parent]);
            let after_parent = of_parent.map_or(Micros::MIN, |time| time.saturating_add(1));
            let earliest = after_parent.max(self.facts_of(id).start_time);
            earliest_by_place[self.place_of(id)] = Some(earliest);
        });

        let mut timed = Vec::new();
        for (session, steps) in self.sessions.iter().map(Session::steps).enumerate() {
            let mut latest = Micros::MIN;
            for &step in steps {
                let row = step.row;
                if let Some(earliest) = earliest_by_place[self.place_of(RowId { session, row })] {
                    latest = latest.max(earliest).max(step.time);
                    timed.push((latest, MergedStep { session, step }));
                }
            }
        }
        timed.sort_by_key(|&(time, _)| time);
        timed.into_iter().map(|(_, step)| step).collect()
    }
}

impl Interleaving<'_> {
    /// The requests that the client itself made, in order. One that a server made of another while it
    /// handled a call comes about again when that call is repeated.
    pub(crate) fn own_requests(&self) -> Vec<RowId> {
        let mut is_own = vec![false; self.ids.len()];
        self.walk(|id, outer| {
            let is_others_call =
                |&call: &RowId| call.session != id.session && is_client_request(&self.row(call));
            if is_client_request(&self.row(id)) && !outer.iter().any(is_others_call) {
                is_own[self.place_of(id)] = true;
            }
        });

        let mut ordered = Vec::new();
        for MergedStep { session, step } in self.steps() {
            let id = RowId {
                session,
                row: step.row,
            };
            if std::mem::take(&mut is_own[self.place_of(id)]) {
                ordered.push(id);
            }
        }
        ordered
    }
}

// Facts about the whole.
impl Interleaving<'_> {
    /// A session's figures, less its doubles.
    pub fn summary_of(&self, index: usize) -> Summary {
        let session = &self.sessions[index];
        let mut summary = session.summary().clone();
        for row in 0..session.rows().len() {
            if self.is_repeated(RowId {
                session: index,
                row,
            }) {
                summary.discount_row(&session.row(row));
            }
        }
        summary
    }

    /// The figures of all sessions, taken for one conversation.
    pub fn summary(&self) -> ConversationSummary {
        let summaries = (0..self.sessions.len()).map(|index| self.summary_of(index));
        ConversationSummary::of(summaries.collect())
    }

    /// The number of requests whose parent a client's tap has guessed from the time.
    pub fn guessed_parents(&self) -> usize {
        let taps = self
            .sessions
            .iter()
            .filter(|one| one.summary().is_from_client_tap);
        let rows = taps.flat_map(Session::rows);
        let sent = rows.filter(|row| row.is_from_client_tap());
        sent.filter(|row| row.attribute(names::PARENT_GUESSED).is_some())
            .count()
    }

    /// Whether a session is a client's record, and its server's has all of it.
    pub fn is_all_repeated(&self, index: usize) -> bool {
        let session = &self.sessions[index];
        let mut places = (0..session.rows().len()).map(|row| self.first_places[index] + row);
        session.summary().is_from_client_tap && !places.any(|place| self.is_shown(place))
    }

    /// For each session a short name, with a number where two would have the same.
    pub fn labels(&self) -> Vec<String> {
        let mut times_used = HashMap::<&str, usize>::new();
        let mut labels = Vec::new();
        for (index, session) in self.sessions.iter().enumerate() {
            let name = session.server_label();
            let number = times_used.entry(name).or_default();
            if !self.is_all_repeated(index) {
                *number += 1;
            }
            labels.push(match *number {
                0 | 1 => name.to_owned(),
                number => format!("{name}#{number}"),
            });
        }
        labels
    }
}
