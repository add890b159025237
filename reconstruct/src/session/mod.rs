//! A session's rows put in order as numbered steps. Pure: rows in, values out.

pub(crate) mod state;
pub mod trim;
pub(crate) mod turn;

use std::collections::{BTreeMap, HashMap, HashSet};

use mcp_trace_core::ids::Key;
use mcp_trace_core::record::{Change, Kind, Part, Record, Status};
use mcp_trace_core::units::Micros;
use mcp_trace_core::{bail, json, names};
use mcp_trace_exporter::store::{SessionStatus, Summary};
use serde_json::Value;

/// A message, a change of state, a marker or an event. A request and its response are two steps of one row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub(crate) number: u64,
    pub(crate) row: usize,
    pub(crate) is_response: bool,
    pub(crate) time: Micros,
}

/// One client's conversation with one server. `Display` gives the timeline that `mcp-trace reconstruct` prints.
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
    pub(crate) summary: Summary,
    pub(crate) rows: Vec<Record>,
    pub(crate) steps: Vec<Step>,
    /// For each row, the numbers of its step and of its response's. Logs and inner spans have none.
    pub(crate) numbers: Vec<(Option<u64>, Option<u64>)>,
    pub(crate) parents: Vec<Option<usize>>,
    pub(crate) children: Vec<Vec<usize>>,
    /// The steps that should be here and are not.
    pub(crate) missing_steps: u64,
    /// What else a reader should know is lacking.
    pub(crate) caveats: Vec<String>,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Session")
            .field("id", &self.id())
            .field("steps", &self.steps.len())
            .finish_non_exhaustive()
    }
}

fn has_response(record: &Record) -> bool {
    record.kind == Kind::Request
        && (record.end_seq.is_some() || (record.seq.is_none() && record.end_time.is_some()))
}

impl Session {
    /// Sorts rows into their sessions, the earliest first.
    #[doc(hidden)]
    pub fn group(rows: Vec<Record>) -> Vec<Self> {
        let mut by_id = BTreeMap::<_, Vec<_>>::new();
        rows.into_iter()
            .for_each(|row| by_id.entry(row.session_id.clone()).or_default().push(row));
        let mut sessions: Vec<_> = by_id.into_values().map(Self::new).collect();
        sessions.sort_by_key(|session| session.summary.first);
        sessions
    }

    /// The rows may come in any order, and twice: OTLP is at least once.
    #[doc(hidden)]
    pub fn new(mut rows: Vec<Record>) -> Self {
        rows.sort_unstable_by_key(|row| (row.key, row.status == Status::Pending));
        rows.dedup_by_key(|row| row.key);
        rows.sort_by_cached_key(|row| (row.start_time, row.seq, row.key));
        let mut summary = Summary::default();
        rows.iter().for_each(|row| summary.add(row));

        let mut steps = Vec::new();
        for (row, record) in rows
            .iter()
            .enumerate()
            .filter(|(_, record)| record.kind != Kind::Span)
        {
            let step = |seq: Option<i64>, is_response, time| Step {
                number: seq.unwrap_or(0).max(0) as u64,
                row,
                is_response,
                time,
            };
            steps.push(step(record.seq, false, record.start_time));
            steps.extend(has_response(record).then(|| {
                step(
                    record.end_seq,
                    true,
                    record.end_time.unwrap_or(record.start_time),
                )
            }));
        }
        let missing_steps = count_missing(&rows, &steps);
        order(&rows, &mut steps);

        let mut numbers = vec![(None, None); rows.len()];
        for step in &steps {
            let (start, end) = &mut numbers[step.row];
            *(if step.is_response { end } else { start }) = Some(step.number);
        }
        let places: HashMap<_, _> = rows
            .iter()
            .enumerate()
            .map(|(at, row)| (row.key, at))
            .collect();
        let parent_of = |row: &Record| {
            places
                .get(&Key {
                    span: row.parent_span_id?,
                    ..row.key
                })
                .copied()
        };
        let mut parents: Vec<_> = rows.iter().map(parent_of).collect();
        limit_nesting(&mut parents);
        let mut children = vec![Vec::new(); rows.len()];
        parents
            .iter()
            .enumerate()
            .for_each(|(at, parent)| parent.iter().for_each(|&parent| children[parent].push(at)));
        Self {
            summary,
            rows,
            steps,
            numbers,
            parents,
            children,
            missing_steps,
            caveats: Vec::new(),
        }
    }

    /// The session's id.
    pub fn id(&self) -> &str {
        &self.summary.id
    }

    /// The name of the service that recorded it.
    pub fn service(&self) -> &str {
        &self.summary.service
    }

    /// Whether it is going on, has ended, or died with a call unanswered.
    pub fn status(&self) -> SessionStatus {
        self.summary.status()
    }

    /// The session as `mcp-trace reconstruct --format json` gives it: one item of that document's `sessions`.
    pub fn to_json(&self) -> String {
        let mut bytes = Vec::new();
        let _ = crate::document::write_session(&mut bytes, self, crate::document::Detail::Timeline);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Each named state as it was once the step had happened. A state that a loss has made unknown is left out.
    pub fn state_at(&self, step: u64) -> BTreeMap<String, Value> {
        self.states_at(step).known()
    }

    /// Why the session is not all that happened: gaps, and content that was cut or left out. Empty if it is complete.
    pub fn incomplete_reasons(&self) -> Vec<String> {
        let mut reasons = self.caveats.clone();
        let lost: u64 = self
            .rows
            .iter()
            .filter(|row| row.is_event(names::GAP))
            .filter_map(|row| row.data_value()["lost"].as_u64())
            .sum();
        let cut_by = |cause: &str| {
            self.rows
                .iter()
                .filter(|row| row.attribute_text(names::CUT_BY).as_deref() == Some(cause))
                .count() as u64
        };
        let counts = [
            (
                lost,
                "record",
                "lost while the journal could not be written",
            ),
            (
                self.missing_steps,
                "step",
                "missing: lost, pruned, trimmed or not yet delivered",
            ),
            (
                self.count(Change::Omitted),
                "row",
                "without content, by the capture level or for lack of room",
            ),
            (self.count(Change::Cut), "row", "with content that was cut"),
            (
                cut_by("size"),
                "span",
                "cut to fit the OTLP receiver; the Parquet store has all of it",
            ),
            (
                cut_by("backend"),
                "span",
                "cut by the back end; in Tempo set distributor.max_attribute_bytes: 0",
            ),
        ];
        let describe = |(count, noun, what)| format!("{} {what}", crate::text::count(count, noun));
        reasons.extend(
            counts
                .into_iter()
                .filter(|(count, ..)| *count > 0)
                .map(describe),
        );
        reasons
    }

    /// The number of rows with content that was changed in this way.
    #[doc(hidden)]
    pub fn count(&self, change: Change) -> u64 {
        self.rows
            .iter()
            .filter(|row| Part::ALL.iter().any(|&part| row.flags.has(part, change)))
            .count() as u64
    }

    #[doc(hidden)]
    pub fn rows(&self) -> &[Record] {
        &self.rows
    }

    #[doc(hidden)]
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// The number of the last step.
    pub fn last_step(&self) -> u64 {
        self.steps.last().map_or(0, |step| step.number)
    }

    /// The rows that have a step, in the order of those steps.
    pub(crate) fn ordered_rows(&self) -> impl DoubleEndedIterator<Item = (u64, usize, &Record)> {
        self.steps
            .iter()
            .filter(|step| !step.is_response)
            .map(|step| (step.number, step.row, &self.rows[step.row]))
    }

    /// The request that a row happened inside.
    pub(crate) fn call_of(&self, row: usize) -> Option<usize> {
        std::iter::successors(self.parents[row], |&at| self.parents[at])
            .find(|&at| self.rows[at].kind == Kind::Request)
    }

    /// The step that a number or a marker's label names. Of markers with one label, the first counts.
    ///
    /// # Errors
    /// If it names neither.
    pub fn step_named(&self, name: &str) -> Result<u64, crate::Error> {
        let markers = || {
            self.ordered_rows()
                .filter(|(.., row)| row.kind == Kind::Marker)
                .filter_map(|(step, _, row)| Some((step, marker_label(row)?)))
        };
        let (name, last) = (name.trim(), self.last_step());
        match name.parse() {
            Ok(number) if number <= last => return Ok(number),
            number => match markers().find(|(_, label)| label.trim().eq_ignore_ascii_case(name)) {
                Some((step, _)) => return Ok(step),
                None if number.is_ok() => bail!(
                    "session {} has no step {name}; its last is {last}",
                    self.id()
                ),
                None => {}
            },
        }
        let labels: Vec<_> = markers()
            .take(20)
            .map(|(_, label)| format!("{label:?}"))
            .collect();
        let known = if labels.is_empty() {
            "it has none".into()
        } else {
            format!("it has {}", labels.join(", "))
        };
        bail!(
            "{name:?} is neither a step nor a marker of session {}; {known}",
            self.id()
        )
    }
}

pub(crate) fn has_failed(row: &Record) -> bool {
    row.has_failed() || row.is_event(names::GAP)
}

pub(crate) fn marker_label(row: &Record) -> Option<String> {
    data_text(row, "label")
}

/// A string in a row's data, without parsing the checkpoint that may stand beside it.
pub(crate) fn data_text(row: &Record, key: &str) -> Option<String> {
    json::text(json::get(row.data.as_deref()?.as_bytes(), &[key])?).map(Into::into)
}

/// One writer's numbers are the steps, so they stay the same in a part of the session. Other sessions go by the clock.
fn order(rows: &[Record], steps: &mut [Step]) {
    let earlier_number = |step: &Step| {
        let (start, end): (u64, Option<u64>) =
            serde_json::from_slice(rows[step.row].attribute(names::STEPS)?).ok()?;
        if step.is_response { end } else { Some(start) }
    };
    if let Some(numbers) = steps.iter().map(earlier_number).collect::<Option<Vec<_>>>() {
        steps
            .iter_mut()
            .zip(numbers)
            .for_each(|(step, number)| step.number = number);
        return steps.sort_by_key(|step| step.number);
    }
    // The row that links a replay to its original is added from outside, and goes behind the writer's own.
    let is_added = |step: &Step| {
        rows[step.row].writer_id.is_none() && rows[step.row].is_event(names::SESSION_INFO)
    };
    let last = steps.iter().map(|step| step.number).max().unwrap_or(0);
    steps
        .iter_mut()
        .filter(|step| is_added(step))
        .zip(last + 1..)
        .for_each(|(step, number)| step.number = number);
    steps.sort_by_key(|step| step.number);
    let writers: HashSet<_> = steps
        .iter()
        .filter(|step| !is_added(step))
        .map(|step| &rows[step.row].writer_id)
        .collect();
    let is_numbered = steps.first().is_none_or(|step| step.number > 0)
        && steps.windows(2).all(|pair| pair[0].number < pair[1].number);
    if writers.len() > 1 || !is_numbered {
        steps.sort_by_key(|step| (step.time, step.number, step.is_response));
        steps
            .iter_mut()
            .zip(1..)
            .for_each(|(step, number)| step.number = number);
    }
}

fn count_missing(rows: &[Record], steps: &[Step]) -> u64 {
    #[derive(Default)]
    struct Writer {
        seen: u64,
        last: u64,
        pings_seen: u64,
        pings: u64,
    }
    let mut writers = HashMap::<_, Writer>::new();
    for step in steps.iter().filter(|step| step.number > 0) {
        let row = &rows[step.row];
        let writer = writers.entry(&row.writer_id).or_default();
        (writer.seen, writer.last) = (writer.seen + 1, writer.last.max(step.number));
        writer.pings_seen += u64::from(
            row.method.as_deref() == Some("ping")
                && row.kind == Kind::Request
                && row.status == Status::Ok,
        );
        writer.pings = writer
            .pings
            .max(row.attribute_integer(names::PING_STEPS).unwrap_or(0).max(0) as u64);
    }
    // Successful pings are not exported, and their absence from a back end is no loss.
    writers
        .values()
        .map(|writer| {
            writer
                .last
                .saturating_sub(writer.seen + writer.pings.saturating_sub(writer.pings_seen))
        })
        .sum()
}

/// Makes a root of any row with more than 64 ancestors, so that walks end even where imported spans form a cycle.
fn limit_nesting(parents: &mut [Option<usize>]) {
    for row in 0..parents.len() {
        if std::iter::successors(parents[row], |&at| parents[at])
            .nth(64)
            .is_some()
        {
            parents[row] = None;
        }
    }
}
