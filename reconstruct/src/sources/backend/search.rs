//! Finds the rest of a session, by searching outwards from a time at which it is known to have run,
//! and the other sessions of its conversation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use mcp_trace_core::conversation::Claim;
use mcp_trace_core::error::Error;
use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::record::{Record, Text};
use mcp_trace_core::units::{DAY, Micros, SECOND};
use mcp_trace_exporter::system;

use super::Extent;
use super::api::{BackendApi, TraceQuery};
use super::error::BackendError;
use crate::session::Session;
use crate::sources::foreign;

/// How far from the trace a session's start and end are looked for.
const REACH: Micros = 7 * DAY;
/// How far from the sessions that are known the others of their conversation are looked for.
const CONVERSATION_REACH: Micros = DAY;
/// How far the server's clock may be ahead of ours.
const CLOCK_SKEW: Micros = 60 * SECOND;

/// Each search covers a longer time than the last, up to a limit.
const FIRST_STRIDE: Micros = 16 * SECOND;
const STRIDE_GROWTH: Micros = 4;
const LONGEST_STRIDE: Micros = DAY;

/// The traces asked for at once. A search that returns as many is split, since neither back end
/// has pages. One that is too short to split is made again with a higher limit.
const FIRST_LIMIT: usize = 500;
const LIMIT_GROWTH: usize = 8;
const HIGHEST_LIMIT_TO_RAISE: usize = 1 << 18;

/// Where the search for one session starts.
#[derive(Clone)]
struct StartingPoint {
    service: Text,
    time: Micros,
    /// The attribute that has the session's id. Someone else's spans may have none, and their session
    /// is then just their trace.
    attribute: Option<&'static str>,
}

impl StartingPoint {
    fn of(row: &Record) -> Self {
        let is_foreign = row.writer_id.is_none();
        let protocol_id = row.attribute_text(names::MCP_SESSION_ID);
        let attribute = if is_foreign && protocol_id.as_deref() == Some(row.session()) {
            Some(names::MCP_SESSION_ID)
        } else if is_foreign && row.session() == row.key.trace.to_string() {
            None
        } else {
            Some("session.id")
        };
        Self {
            service: row.service_name.clone().unwrap_or_default(),
            time: row.start_time,
            attribute,
        }
    }
}

/// The rows that have been found.
struct FoundRows<'a> {
    /// The sessions that are wanted, by id. A Jaeger that cannot search by attribute returns
    /// others too.
    sessions: BTreeMap<String, StartingPoint>,
    rows: BTreeMap<Key, Record>,
    /// The rows of other sessions, if those may turn out to be in the same conversation.
    others: Option<BTreeMap<Key, Record>>,
    progress: &'a dyn Fn(usize),
}

impl FoundRows<'_> {
    fn add(&mut self, mut rows: Vec<Record>) {
        foreign::join_spans(&mut rows);
        for row in rows {
            if self.sessions.contains_key(row.session()) {
                self.rows.insert(row.key, row);
            } else if let Some(others) = &mut self.others
                && row.writer_id.is_some()
            {
                others.insert(row.key, row);
            }
        }
        (self.progress)(self.rows.len());
    }

    /// Makes the sessions of these rows wanted ones, and returns those that are new.
    fn want(&mut self, rows: &[Record]) -> BTreeMap<String, StartingPoint> {
        let mut new = BTreeMap::new();
        for row in rows {
            // Only a message is sure to have the attribute by which its session is searched for.
            let is_better = row.kind.is_message() || !new.contains_key(row.session());
            if is_better && !self.sessions.contains_key(row.session()) {
                new.insert(row.session().to_owned(), StartingPoint::of(row));
            }
        }
        self.sessions.extend(new.clone());
        new
    }

    /// The ids of the conversations that the sessions are in, each by its best claim.
    fn claimed_ids(&self) -> BTreeSet<String> {
        let mut best = BTreeMap::<&str, Claim>::new();
        for row in self.rows.values() {
            if let Some(claim) = Claim::of(row)
                && claim.overrules(best.get(row.session()))
            {
                best.insert(row.session(), claim);
            }
        }
        best.values().map(|claim| claim.id.to_string()).collect()
    }

    /// Takes the rows of the other sessions that share a trace or a claim with the wanted ones.
    fn take_relatives(&mut self) -> Vec<Record> {
        let traces: BTreeSet<_> = self.rows.keys().map(|key| key.trace).collect();
        let ids = self.claimed_ids();
        let others = self.others.take().unwrap_or_default();

        let mut related = BTreeSet::new();
        for row in others.values() {
            let has_claim = Claim::of(row).is_some_and(|claim| ids.contains(&claim.id.to_string()));
            if has_claim || traces.contains(&row.key.trace) {
                related.insert(row.session().to_owned());
            }
        }
        let (relatives, rest): (BTreeMap<_, _>, _) = others
            .into_iter()
            .partition(|(_, row)| related.contains(row.session()));
        self.others = Some(rest);
        relatives.into_values().collect()
    }

    fn times_of_conversation(&self) -> Range<Micros> {
        let times = || self.rows.values().map(|row| row.start_time);
        let first = times().min().unwrap_or(0);
        let last = times().max().unwrap_or(0);
        let present = system::now().max(last) + CLOCK_SKEW;
        (first - CONVERSATION_REACH).max(0)..(last + CONVERSATION_REACH).min(present)
    }

    /// Whether the session may have rows before `time`: its start is missing, or lies there.
    fn may_begin_before(&self, session: &str, time: Micros) -> bool {
        let has_start = self.any(session, |row| row.is_event(names::SESSION_START));
        !has_start || self.any(session, |row| row.start_time < time)
    }

    /// Whether the session may have rows from `time` on: its end is missing, or lies there.
    fn may_go_on_from(&self, session: &str, time: Micros) -> bool {
        let has_end = self.any(session, |row| row.is_event(names::SESSION_END));
        !has_end || self.any(session, |row| row.start_time >= time)
    }

    /// Whether the session may have more steps than have been found.
    fn lacks_steps(&self, session: &str) -> bool {
        let rows = self.rows.values().filter(|row| row.session() == session);
        Session::new(rows.cloned().collect()).may_lack_steps()
    }

    /// When the earliest row of the session began.
    fn beginning_of(&self, session: &str) -> Option<Micros> {
        let rows = self.rows.values().filter(|row| row.session() == session);
        rows.map(|row| row.start_time).min()
    }

    fn any(&self, session: &str, matches: impl Fn(&Record) -> bool) -> bool {
        let mut rows = self.rows.values();
        rows.any(|row| row.session() == session && matches(row))
    }
}

/// A search for all rows of some sessions.
pub(super) struct SessionSearch<'a> {
    api: &'a mut BackendApi,
    found: FoundRows<'a>,
}

impl<'a> SessionSearch<'a> {
    /// Returns the given rows, with all others of their sessions, or of their whole conversation.
    pub(super) fn complete(
        api: &'a mut BackendApi,
        known: Vec<Record>,
        extent: Extent,
        progress: &'a dyn Fn(usize),
    ) -> Result<Vec<Record>, BackendError> {
        let found = FoundRows {
            sessions: BTreeMap::new(),
            rows: BTreeMap::new(),
            others: (extent == Extent::Conversation).then(BTreeMap::new),
            progress,
        };
        let mut search = Self { api, found };
        search.add_sessions(known)?;
        if extent == Extent::Conversation {
            search.add_conversation()?;
        }
        Ok(search.found.rows.into_values().collect())
    }

    fn add_sessions(&mut self, known: Vec<Record>) -> Result<(), BackendError> {
        let sessions = self.found.want(&known);
        self.found.add(known);
        for (session, start) in &sessions {
            let Some(attribute) = start.attribute else {
                continue;
            };
            let query = TraceQuery {
                attribute,
                value: session,
                service: &start.service,
                time: start.time..start.time,
                limit: FIRST_LIMIT,
            };
            self.search_outwards(&query)?;
            if self.api.is_tempo() && self.found.lacks_steps(session) {
                self.search_late_arrivals(&query)?;
            }
        }
        Ok(())
    }

    /// Each session that is added may lead to more.
    fn add_conversation(&mut self) -> Result<(), BackendError> {
        let services = self.api.services()?;
        let mut searched = BTreeSet::new();
        loop {
            for id in self.found.claimed_ids() {
                if searched.insert(id.clone()) {
                    self.search_for_claim(&id, &services)?;
                }
            }
            let relatives = self.found.take_relatives();
            if relatives.is_empty() {
                return Ok(());
            }
            self.add_sessions(relatives)?;
        }
    }

    fn search_for_claim(&mut self, id: &str, services: &[String]) -> Result<(), BackendError> {
        for service in services {
            self.search_fully(TraceQuery {
                attribute: names::CONVERSATION_ID,
                value: id,
                service,
                time: self.found.times_of_conversation(),
                limit: FIRST_LIMIT,
            })?;
        }
        Ok(())
    }

    /// Searches both ways, in growing strides, until the session's start and end have been passed.
    fn search_outwards(&mut self, at_start: &TraceQuery<'_>) -> Result<(), BackendError> {
        let session = at_start.value;
        let start = at_start.time.start;
        let query = |time: Range<Micros>| TraceQuery { time, ..*at_start };
        let earliest = (start - REACH).max(0);
        let present = system::now().max(start) + CLOCK_SKEW;
        let latest = (start + REACH).min(present);

        let whole_second = start / SECOND * SECOND;
        let mut searched = whole_second..whole_second;
        let mut stride = FIRST_STRIDE;
        loop {
            let goes_back =
                searched.start > earliest && self.found.may_begin_before(session, searched.start);
            let goes_on = searched.end < latest && self.found.may_go_on_from(session, searched.end);
            if !goes_back && !goes_on {
                return Ok(());
            }

            if goes_back {
                let from = (searched.start - stride).max(0);
                self.search_fully(query(from..searched.start))?;
                searched.start = from;
            }
            if goes_on {
                let to = searched.end + stride;
                self.search_fully(query(searched.end..to))?;
                searched.end = to;
            }
            stride = (stride * STRIDE_GROWTH).min(LONGEST_STRIDE);
        }
    }

    /// Tempo files a late span under the time of its arrival, and finds it only in a search that covers
    /// that time and its own. So this one cannot be split.
    fn search_late_arrivals(&mut self, at_start: &TraceQuery<'_>) -> Result<(), BackendError> {
        let beginning = self
            .found
            .beginning_of(at_start.value)
            .unwrap_or(at_start.time.start);
        let present = system::now().max(beginning) + CLOCK_SKEW;
        let has_start = self
            .found
            .any(at_start.value, |row| row.is_event(names::SESSION_START));

        // Without its start, it may have begun at any time that a search can reach.
        let mut start = beginning;
        if !has_start {
            start = beginning.min(present - REACH).max(0);
        }
        let start = start / SECOND * SECOND;
        let time = start..present.min(start + REACH);

        let mut query = TraceQuery { time, ..*at_start };
        while self.search_once(&query)? >= query.limit {
            query.limit = self.raised(query.limit)?;
        }
        Ok(())
    }

    /// Returns how many traces were found.
    fn search_once(&mut self, query: &TraceQuery<'_>) -> Result<usize, BackendError> {
        self.api.search(query, &mut |rows| self.found.add(rows))
    }

    /// Finds every trace that the query matches, however many there are.
    fn search_fully(&mut self, query: TraceQuery<'_>) -> Result<(), BackendError> {
        if self.search_once(&query)? < query.limit {
            return Ok(());
        }

        let Range { start, end } = query.time;
        let resolution = self.api.time_resolution();
        let middle = start.midpoint(end) / resolution * resolution;
        if middle > start && middle <= self.api.latest_start() {
            for time in [start..middle, middle..end] {
                self.search_fully(TraceQuery { time, ..query })?;
            }
            return Ok(());
        }

        let limit = self.raised(query.limit)?;
        self.search_fully(TraceQuery { limit, ..query })
    }

    fn raised(&self, limit: usize) -> Result<usize, BackendError> {
        if limit >= HIGHEST_LIMIT_TO_RAISE {
            return Err(BackendError::Other(Error::new(format_args!(
                "{} has more than {limit} traces where a search cannot be split",
                self.api.base_url()
            ))));
        }
        Ok(limit * LIMIT_GROWTH)
    }
}
