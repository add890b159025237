//! A session's rows put in order as numbered steps. Rows in, values out: where the rows
//! are kept meanwhile is for `crate::kept_rows` to say.
//!
//! A *row* is a record of the store, and is known here by its index in [`Session::rows`]. A *step*
//! is a numbered moment of the timeline. `numbering` says how a step gets its number, and
//! `nesting` which row happened inside which. `interleaving` puts several sessions in one order.

mod death;
pub mod history;
mod interleaving;
mod logs;
mod loss;
mod making;
pub(crate) mod nesting;
mod numbering;
mod part;
mod replicas;
pub(crate) mod rounds;
mod rows;
mod selection;
pub mod state;
pub(crate) mod turn;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, OnceLock};

use mcp_trace_core::error::Error;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::{Change, Kind, Record, Status, Text};
use mcp_trace_core::{bail, json, names};
use mcp_trace_exporter::store::{SessionStatus, Summary};
use serde_json::Value;

pub use death::{Evidence, Suspects};
pub use interleaving::{Interleaving, MergedStep, RowId};
pub use logs::{Activity, is_log_row};
pub(crate) use logs::{InnerSpan, LogLine};
pub(crate) use loss::Loss;
use numbering::Numbering;
pub use numbering::{Step, StepNumbers};
pub use replicas::Replica;
pub(crate) use rows::RowCollector;
pub use rows::{Row, RowFacts, RowIter, Rows};
pub use selection::{NameList, Selection, SelectionError};
use state::States;
use turn::{ClientAnswer, Turn};

use crate::lazy::{Lazy, RowSource};

/// The most markers that an error lists.
const MAX_LISTED_MARKERS: usize = 20;

/// What one client did with one server. `Display` gives the timeline that
/// `mcp-trace reconstruct` prints.
///
/// ```no_run
/// for session in mcp_trace_reconstruct::Store::from_env()?.sessions("last")? {
///     let state = session.state_at(session.step_named("phase 2")?);
///     println!("{} is {}; its cart was {:?}", session.id(), session.status(), state.get("cart"));
/// }
/// # Ok::<(), mcp_trace_reconstruct::Error>(())
/// ```
#[derive(Clone)]
pub struct Session {
    summary: Summary,
    layout: Arc<Layout>,
    /// How many steps should be here and are not.
    pub(crate) missing_steps: u64,
    /// What the source of the rows knows to be lacking, such as a file that could not be read.
    pub(crate) caveats: Vec<String>,
    /// The service of each other session in its conversation, as far as the source knows.
    companions: Vec<String>,
    suspects: OnceLock<Suspects>,
}

/// A session's rows, and all that follows from them alone.
struct Layout {
    rows: Rows,
    summary: Summary,
    numbering: Numbering,
    /// For each row, the row that it happened directly inside.
    parents: Vec<Option<usize>>,
    /// For each row, the rows that happened directly inside it.
    children: nesting::Children,
    /// The processes that served it, if there were several.
    replicas: Vec<Replica>,
}

impl RowSource for Layout {
    fn row(&self, index: usize) -> Option<Row> {
        Some(self.rows.get(index))
    }
}

/// A row that is a step of the timeline.
#[derive(Clone)]
pub struct NumberedRow {
    /// The number of the step with which the row begins.
    pub step: u64,
    /// The row's index in its session.
    pub index: usize,
    /// The row itself.
    pub record: Row,
}

// `Display` and `incomplete_reasons` are in `text`, and `to_json` is in `document`.
impl Session {
    /// The session's id.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// println!("see it with: mcp-trace ui {}", session.id());
    /// # Ok(()) }
    /// ```
    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// The name of the service that recorded it.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// assert_eq!(session.service(), "shop");
    /// # Ok(()) }
    /// ```
    pub fn service(&self) -> &str {
        &self.summary.service
    }

    /// Whether it is going on, has ended, or died with a call unanswered.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// use mcp_trace_reconstruct::SessionStatus;
    ///
    /// assert_ne!(session.status(), SessionStatus::Killed, "{session}");
    /// # Ok(()) }
    /// ```
    pub fn status(&self) -> SessionStatus {
        self.summary.status()
    }

    /// Each named state as it was once the step had happened. A state that a loss has made unknown
    /// is left out. Where several replicas each had their own, it is that of the one whose turn it was
    /// last.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// let states = session.state_at(12);
    /// assert_eq!(states["cart"]["total"], 40);
    /// # Ok(()) }
    /// ```
    pub fn state_at(&self, step: u64) -> BTreeMap<String, Value> {
        States::at(self, step).into_known()
    }

    /// The number of the last step.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// let final_states = session.state_at(session.last_step());
    /// # Ok(()) }
    /// ```
    pub fn last_step(&self) -> u64 {
        self.steps().last().map_or(0, |step| step.number)
    }

    /// The step that a number or a marker's label names. Of markers with one label, the first
    /// counts.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// let paid = session.step_named("paid")?;
    /// assert_eq!(session.state_at(paid)["cart"]["total"], 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If it names neither.
    pub fn step_named(&self, name: &str) -> Result<u64, Error> {
        let name = name.trim();
        let last = self.last_step();
        let number = name.parse::<u64>().ok();
        if let Some(number) = number
            && number <= last
        {
            return Ok(number);
        }

        let mut labels = Vec::new();
        for row in self.numbered_rows_of(&[Kind::Marker]) {
            let Some(label) = marker_label(&row.record) else {
                continue;
            };
            if label.trim().eq_ignore_ascii_case(name) {
                return Ok(row.step);
            }
            if labels.len() < MAX_LISTED_MARKERS {
                labels.push(format!("{label:?}"));
            }
        }

        let id = self.id();
        if number.is_some() {
            bail!("session {id} has no step {name}; its last is {last}");
        }
        let known = if labels.is_empty() {
            "none".to_owned()
        } else {
            labels.join(", ")
        };
        bail!("{name:?} is neither a step nor a marker of session {id}; it has {known}")
    }
}

// Finding one's way among the rows and the steps.
impl Session {
    /// The rows, in the order of their start times.
    #[doc(hidden)]
    pub fn rows(&self) -> &Rows {
        &self.layout.rows
    }

    /// A part of a row, which is taken from it whenever it is needed.
    pub(crate) fn lazy<T>(&self, index: usize, take: fn(&Record) -> Option<T>) -> Lazy<T> {
        Lazy::InRow {
            source: self.layout.clone(),
            number: index as u32,
            take,
        }
    }

    /// All of its rows, in memory.
    #[doc(hidden)]
    pub fn into_rows(self) -> Vec<Record> {
        let rows: Vec<Row> = self.rows().iter().collect();
        drop(self);
        rows.into_iter().map(Arc::unwrap_or_clone).collect()
    }

    /// The row with this index, which must come from this session.
    #[doc(hidden)]
    pub fn row(&self, index: usize) -> Row {
        self.rows().get(index)
    }

    /// What is known of that row without reading it.
    #[doc(hidden)]
    pub fn facts_of(&self, index: usize) -> RowFacts {
        self.rows().facts(index)
    }

    /// The steps, in the order of their numbers.
    #[doc(hidden)]
    pub fn steps(&self) -> &[Step] {
        &self.layout.numbering.steps
    }

    /// The step with this number.
    #[doc(hidden)]
    pub fn step(&self, number: u64) -> Option<&Step> {
        let found = self
            .steps()
            .binary_search_by_key(&number, |step| step.number);
        self.steps().get(found.ok()?)
    }

    /// The numbers of a row's steps.
    #[doc(hidden)]
    pub fn numbers_of(&self, row: usize) -> StepNumbers {
        self.layout.numbering.of_row(row)
    }

    /// The rows that are steps, in the order of the steps with which they begin.
    #[doc(hidden)]
    pub fn numbered_rows(&self) -> impl DoubleEndedIterator<Item = NumberedRow> {
        self.numbered_rows_of(Kind::ALL)
    }

    /// The same, of some kinds. The others are not read.
    #[doc(hidden)]
    pub fn numbered_rows_of(&self, kinds: &[Kind]) -> impl DoubleEndedIterator<Item = NumberedRow> {
        let is_wanted =
            |step: &&Step| !step.is_response && kinds.contains(&self.facts_of(step.row).kind);
        self.steps()
            .iter()
            .filter(is_wanted)
            .map(|step| NumberedRow {
                step: step.number,
                index: step.row,
                record: self.row(step.row),
            })
    }

    /// The row that a row happened directly inside.
    #[doc(hidden)]
    pub fn parent_of(&self, row: usize) -> Option<usize> {
        self.layout.parents[row]
    }

    /// The rows that happened directly inside a row, in the order of their start times.
    #[doc(hidden)]
    pub fn children_of(&self, row: usize) -> &[usize] {
        self.layout.children.of(row)
    }

    /// The nearest request that a row happened inside.
    #[doc(hidden)]
    pub fn call_of(&self, row: usize) -> Option<usize> {
        let mut ancestors = nesting::ancestors(&self.layout.parents, row);
        ancestors.find(|&index| self.facts_of(index).kind == Kind::Request)
    }
}

// Facts about the whole session.
impl Session {
    /// The figures that `list` shows.
    #[doc(hidden)]
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The number of rows with content that was changed in this way.
    #[doc(hidden)]
    pub fn count_changed(&self, change: Change) -> u64 {
        let is_changed = |row: &RowFacts| row.flags.has_any(change);
        self.rows().all_facts().filter(is_changed).count() as u64
    }

    /// Whether the server died during one of the session's calls. A client's tap cannot tell its
    /// own death from the server's.
    #[doc(hidden)]
    pub fn died_during(&self, call: &Record) -> bool {
        call.is_unanswered() && self.status() == SessionStatus::Killed && !call.is_from_client_tap()
    }

    /// The calls that the server died during, the likeliest cause first.
    #[doc(hidden)]
    pub fn suspects(&self) -> &Suspects {
        self.suspects.get_or_init(|| Suspects::of(self))
    }

    /// What a proxied server wrote on stderr just before it died.
    #[doc(hidden)]
    pub fn last_stderr(&self) -> Vec<String> {
        death::last_stderr(self)
    }

    /// How many steps should be here and are not.
    #[doc(hidden)]
    pub fn missing_steps(&self) -> u64 {
        self.missing_steps
    }

    /// Whether steps are missing, or may be: a hole in their numbers shows that, unless it is at the end.
    pub(crate) fn may_lack_steps(&self) -> bool {
        self.missing_steps > 0 || self.summary.ends == 0
    }

    /// What the source of the rows could not deliver.
    pub(crate) fn caveats(&self) -> Vec<String> {
        let mut caveats = self.caveats.clone();
        caveats.extend(self.rows().caveat());
        caveats
    }

    /// The service of each other session in its conversation.
    #[doc(hidden)]
    pub fn companions(&self) -> &[String] {
        &self.companions
    }

    /// The processes that served it, if there were several.
    #[doc(hidden)]
    pub fn replicas(&self) -> &[Replica] {
        &self.layout.replicas
    }

    /// Which of those wrote a row.
    #[doc(hidden)]
    pub fn replica_of(&self, row: &Record) -> Option<&Replica> {
        let mut replicas = self.replicas().iter();
        replicas.find(|replica| Some(&replica.id) == row.writer_id.as_ref())
    }

    /// A short name for its server. A client's record has the client for its service, so there it is
    /// what the server calls itself.
    #[doc(hidden)]
    pub fn server_label(&self) -> &str {
        match &self.summary.server {
            Some(server) if self.summary.is_from_client_tap => server
                .rsplit_once(' ')
                .map_or(server, |(name, _version)| name),
            _ => self.service(),
        }
    }

    /// The MCP version of the last message that succeeded and names one.
    pub(crate) fn protocol_version(&self) -> Option<String> {
        self.numbered_rows()
            .rev()
            .filter(|row| row.record.status == Status::Ok)
            .find_map(|row| row.record.attribute_text(names::PROTOCOL_VERSION))
    }

    /// Whether the client began with its calls, where the protocol wanted a handshake first. A session
    /// that lacks its beginning, or that shares a connection with others, says nothing about that.
    pub(crate) fn skips_handshake(&self) -> bool {
        let has = |is_it: fn(&Record) -> bool| self.rows().iter().any(|row| is_it(&row));
        let is_whole = has(|row| row.is_event(names::SESSION_START))
            && self.missing_steps == 0
            && !has(|row| row.is_event(names::GAP) || row.is_inherited());
        is_whole && !has(|row| row.is_request_for(methods::INITIALIZE))
    }

    /// The last event of each name that the application or its client recorded.
    pub(crate) fn last_events(&self) -> BTreeMap<Text, NumberedRow> {
        let mut events = BTreeMap::new();
        for row in self.numbered_rows_of(&[Kind::Event]) {
            if !is_lifecycle_event(&row.record) {
                events.insert(row.record.name.clone(), row);
            }
        }
        events
    }

    /// The client's requests, less those whose number depends on timing alone: pings, and polls of
    /// a task that is still working. Those that only a proxy saw are left out too.
    pub(crate) fn turns(&self) -> Vec<Turn> {
        turn::turns(self)
    }

    /// The latest definition of each tool, by its name.
    pub(crate) fn tools(&self) -> HashMap<String, Value> {
        turn::listed_tools(self)
    }

    /// The client's answers to the server's requests, in order.
    pub(crate) fn client_answers(&self) -> Vec<ClientAnswer> {
        self.numbered_rows().filter_map(ClientAnswer::of).collect()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id())
            .field("steps", &self.steps().len())
            .finish_non_exhaustive()
    }
}

/// Whether a row belongs among a session's failures. A gap does, since it may hide one.
pub fn is_failure(row: &Record) -> bool {
    row.has_failed() || row.is_crash() || row.is_event(names::GAP)
}

/// Whether a row is there for a back end or for a mock, and stands for nothing that happened.
fn is_plumbing(row: &Record) -> bool {
    row.is_trace_root() || row.is_inherited()
}

/// Whether a row is one of the events that mcp-trace itself records, such as a session's start.
pub fn is_lifecycle_event(row: &Record) -> bool {
    row.kind == Kind::Event && names::LIFECYCLE.contains(&&*row.name)
}

pub(crate) fn marker_label(row: &Record) -> Option<String> {
    data_text(row, "label")
}

/// A string in a row's data.
pub(crate) fn data_text(row: &Record, key: &str) -> Option<String> {
    json::text(data_member(row, key)?).map(Into::into)
}

/// The JSON text of one member of a row's data. The others, which may include a checkpoint of all
/// states, are not parsed.
fn data_member<'a>(row: &'a Record, key: &str) -> Option<&'a [u8]> {
    json::get(row.data.as_deref()?.as_bytes(), &[key])
}
