//! How a step gets its number.
//!
//! A step is a message, a change of state, a marker or an event. A request and its response are two
//! steps of one row. Logs and the application's own spans are not steps.
//!
//! The process that records a session, its *writer*, counts the steps as they happen and stores the
//! counts in the columns `seq` and `end_seq`. The first of these rules that fits gives the numbers:
//!
//! 1. If the session is a part of a larger one, and each row remembers its numbers there, it keeps
//!    them. So "step 12" means the same in the part and in the whole.
//! 2. If one writer counted every step, its counts are the numbers. They hold even where the clock
//!    jumped or rows are missing.
//!    A gap has no count, and takes the first number that its loss left free.
//! 3. Otherwise the steps are put in the order of their times and numbered from 1. Those of one
//!    writer stay in the order of its counts.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::mcp::methods;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status};
use mcp_trace_core::units::Micros;
use serde_json::json;

use super::Rows;

/// The number of a step that no writer counted. Writers count from 1.
const UNCOUNTED: u64 = 0;

/// One numbered moment of a session.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The number that the timeline shows, and that a user types.
    pub number: u64,
    /// The index of its row in the session.
    pub row: usize,
    /// Whether it is the response of a request's row, and not the row's beginning.
    pub is_response: bool,
    /// When it happened.
    pub time: Micros,
}

/// The numbers of one row's steps.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct StepNumbers {
    /// The step with which the row begins. Logs and inner spans have none.
    pub start: Option<u64>,
    /// The step of the response, if the row is a request that got one.
    pub response: Option<u64>,
}

impl StepNumbers {
    /// Stores the numbers in the row, which then keeps them in a part of its session (rule 1).
    pub(crate) fn remember_in(self, row: &mut Record) {
        row.set_attribute(names::STEPS, json!([self.start, self.response]));
    }

    fn remembered_in(row: &Record) -> Option<Self> {
        let stored = row.attribute(names::STEPS)?;
        let (start, response) = serde_json::from_slice(stored).ok()?;
        Some(Self {
            start: Some(start),
            response,
        })
    }
}

/// The steps of a session.
pub(super) struct Numbering {
    /// In the order of their numbers.
    pub(super) steps: Vec<Step>,
    by_row: Vec<StepPositions>,
    /// How many steps were counted by a writer and are not among the rows.
    pub(super) missing_steps: u64,
}

/// Where one row's steps are among all, which takes half the memory of their numbers.
#[derive(Clone, Copy, Default)]
struct StepPositions {
    start: Option<u32>,
    response: Option<u32>,
}

impl Numbering {
    pub(super) fn of_row(&self, row: usize) -> StepNumbers {
        let number_at = |position: u32| self.steps[position as usize].number;
        StepNumbers {
            start: self.by_row[row].start.map(number_at),
            response: self.by_row[row].response.map(number_at),
        }
    }
}

/// Finds the steps of a session's rows, and numbers them by the rules above.
pub(super) fn number_steps(rows: &Rows) -> Numbering {
    let mut steps = steps_as_counted(rows);
    let missing_steps = count_missing(rows, &steps);

    if let Some(remembered) = steps_as_remembered(rows, &steps) {
        steps = remembered;
        steps.sort_by_key(|step| step.number);
    } else {
        number_gaps(rows, &mut steps);
        number_added_rows(rows, &mut steps);
        steps.sort_by_key(|step| step.number);
        if !is_counted_by_one_writer(rows, &steps) {
            steps = numbered_by_time(rows, steps);
        }
    }

    Numbering {
        by_row: positions_by_row(rows, &steps),
        steps,
        missing_steps,
    }
}

/// Every step, with its writer's count as its number.
fn steps_as_counted(rows: &Rows) -> Vec<Step> {
    let mut steps = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        if row.kind == Kind::Span {
            continue;
        }
        steps.push(Step {
            number: stored_count(row.seq),
            row: index,
            is_response: false,
            time: row.start_time,
        });
        if has_response(&row) {
            steps.push(Step {
                number: stored_count(row.end_seq),
                row: index,
                is_response: true,
                time: row.end_time.unwrap_or(row.start_time),
            });
        }
    }
    steps
}

fn stored_count(stored: Option<i64>) -> u64 {
    stored
        .and_then(|count| u64::try_from(count).ok())
        .unwrap_or(UNCOUNTED)
}

fn has_response(row: &Record) -> bool {
    if row.kind != Kind::Request {
        return false;
    }
    // A span from someone else's instrumentation has no counts, so its end stands for the response.
    let ended_uncounted = row.seq.is_none() && row.end_time.is_some();
    row.end_seq.is_some() || ended_uncounted
}

/// The steps with the numbers that they had in a larger session, if every one remembers its number.
fn steps_as_remembered(rows: &Rows, steps: &[Step]) -> Option<Vec<Step>> {
    let mut remembered = Vec::new();
    for step in steps {
        let numbers = StepNumbers::remembered_in(&rows.get(step.row))?;
        let number = if step.is_response {
            numbers.response?
        } else {
            numbers.start?
        };
        remembered.push(Step { number, ..*step });
    }
    Some(remembered)
}

/// Puts each gap that has no count behind the last step before it, or as near as a number is free.
fn number_gaps(rows: &Rows, steps: &mut [Step]) {
    let is_gap = |step: &Step| step.number == UNCOUNTED && rows.get(step.row).is_event(names::GAP);
    if !steps.iter().any(is_gap) {
        return;
    }
    let mut taken: HashSet<u64> = steps.iter().map(|step| step.number).collect();
    steps.sort_by_key(|step| (step.time, is_gap(step)));

    let mut latest = UNCOUNTED;
    for step in steps {
        if is_gap(step) {
            while !taken.insert(latest) {
                latest += 1;
            }
            step.number = latest;
        }
        latest = latest.max(step.number);
    }
}

/// Whether a row was added after the writer had finished, as the one is that links a replay to the
/// session that it repeats.
fn is_added(rows: &Rows, step: &Step) -> bool {
    if rows.facts(step.row).kind != Kind::Event {
        return false;
    }
    let row = rows.get(step.row);
    row.writer_id.is_none() && row.is_event(names::SESSION_INFO)
}

/// Puts the added rows behind the writer's own.
fn number_added_rows(rows: &Rows, steps: &mut [Step]) {
    let mut last = steps.iter().map(|step| step.number).max().unwrap_or(0);
    for step in steps {
        if is_added(rows, step) {
            last += 1;
            step.number = last;
        }
    }
}

/// Whether the steps, which are sorted, have one writer and each a count of its own.
fn is_counted_by_one_writer(rows: &Rows, steps: &[Step]) -> bool {
    let writers: HashSet<_> = steps
        .iter()
        .filter(|step| !step.is_response && !is_added(rows, step))
        .map(|step| rows.get(step.row).writer_id.clone())
        .collect();
    let all_counted = steps.iter().all(|step| step.number != UNCOUNTED);
    let all_distinct = steps.is_sorted_by(|earlier, later| earlier.number < later.number);

    writers.len() <= 1 && all_counted && all_distinct
}

/// The steps must be in the order of their counts.
fn numbered_by_time(rows: &Rows, steps: Vec<Step>) -> Vec<Step> {
    struct TimedStep {
        time: Micros,
        step: Step,
    }

    let mut latest_by_writer = HashMap::new();
    let mut timed = Vec::new();
    for step in steps {
        let row = rows.get(step.row);
        let mut time = step.time;
        // A request's time is taken before its session is known to have begun, and a clock may jump.
        if row.seq.is_some() {
            let latest = latest_by_writer
                .entry(row.writer_id.clone())
                .or_insert(time);
            time = time.max(*latest);
            *latest = time;
        }
        timed.push(TimedStep { time, step });
    }

    timed.sort_by_key(|TimedStep { time, step }| (*time, step.number, step.is_response));
    let numbered = (1..).zip(timed);
    numbered
        .map(|(number, timed)| Step {
            number,
            ..timed.step
        })
        .collect()
}

fn positions_by_row(rows: &Rows, steps: &[Step]) -> Vec<StepPositions> {
    let mut by_row = vec![StepPositions::default(); rows.len()];
    for (position, step) in (0..).zip(steps) {
        let positions = &mut by_row[step.row];
        if step.is_response {
            positions.response = Some(position);
        } else {
            positions.start = Some(position);
        }
    }
    by_row
}

/// What the rows say about the steps that one writer counted.
#[derive(Default)]
struct WriterTally {
    /// The highest count, which is the least number of steps that there were.
    counted: u64,
    present: u64,
    /// How many of the counted steps were those of successful pings, by the writer's own word.
    counted_pings: u64,
    present_pings: u64,
}

impl WriterTally {
    fn add(&mut self, step: &Step, row: &Record) {
        self.counted = self.counted.max(step.number);
        self.present += 1;

        let pings_so_far = stored_count(row.attribute_integer(names::PING_STEPS));
        self.counted_pings = self.counted_pings.max(pings_so_far);
        if is_successful_ping(row) {
            self.present_pings += 1;
        }
    }

    fn missing(&self) -> u64 {
        // Successful pings are not exported over OTLP, so their absence from a back end is no loss.
        let absent_pings = self.counted_pings.saturating_sub(self.present_pings);
        self.counted.saturating_sub(self.present + absent_pings)
    }
}

fn is_successful_ping(row: &Record) -> bool {
    row.kind == Kind::Request
        && row.method.as_deref() == Some(methods::PING)
        && row.status == Status::Ok
}

/// The number of holes in the writers' counts. The steps must still have those as their numbers.
fn count_missing(rows: &Rows, steps: &[Step]) -> u64 {
    let mut tallies = HashMap::<_, WriterTally>::new();
    for step in steps {
        if step.number != UNCOUNTED {
            let row = rows.get(step.row);
            tallies
                .entry(row.writer_id.clone())
                .or_default()
                .add(step, &row);
        }
    }
    tallies.values().map(WriterTally::missing).sum()
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::ids::Key;

    use super::*;

    fn number(rows: &[Record]) -> Numbering {
        number_steps(&rows.iter().cloned().collect())
    }

    fn event(writer: &str, seq: i64, time: Micros) -> Record {
        Record {
            key: Key::below(None),
            kind: Kind::Event,
            writer_id: Some(writer.into()),
            seq: Some(seq),
            start_time: time,
            ..Record::default()
        }
    }

    fn request(writer: &str, seq: i64, end_seq: i64, time: Micros) -> Record {
        Record {
            kind: Kind::Request,
            end_seq: Some(end_seq),
            end_time: Some(time + 1),
            ..event(writer, seq, time)
        }
    }

    /// For each row, the numbers of its steps.
    fn numbers(rows: &[Record]) -> Vec<Vec<u64>> {
        let numbering = number(rows);
        let listed = |row: StepNumbers| row.start.into_iter().chain(row.response).collect();
        (0..rows.len())
            .map(|row| listed(numbering.of_row(row)))
            .collect()
    }

    #[test]
    fn one_writers_counts_hold_even_if_the_clock_went_back() {
        let rows = [event("a", 4, 10), request("a", 1, 3, 50), event("a", 2, 60)];
        assert_eq!(numbers(&rows), [vec![4], vec![1, 3], vec![2]]);
        assert_eq!(number(&rows).missing_steps, 0);
    }

    #[test]
    fn an_inner_span_is_no_step() {
        let rows = [Record::default(), event("a", 1, 10)];
        assert_eq!(numbers(&rows), [vec![], vec![1]]);
    }

    #[test]
    fn a_lost_row_leaves_a_hole_that_is_counted() {
        let rows = [event("a", 1, 10), event("a", 4, 20)];
        assert_eq!(numbers(&rows), [[1], [4]]);
        assert_eq!(number(&rows).missing_steps, 2);
    }

    #[test]
    fn a_gap_stands_where_the_steps_were_lost_or_else_at_the_end() {
        let gap = |time| Record {
            name: names::GAP.into(),
            seq: None,
            ..event("a", 0, time)
        };
        let rows = [gap(10), event("a", 1, 10), event("a", 4, 20), gap(30)];
        assert_eq!(numbers(&rows), [[2], [1], [4], [5]]);
        assert_eq!(number(&rows).missing_steps, 2);
    }

    #[test]
    fn pings_that_were_not_exported_are_not_missing() {
        let mut after_ping = event("a", 4, 20);
        after_ping.attributes = Some(json!({names::PING_STEPS: 2}).to_string().into());
        let rows = [event("a", 1, 10), after_ping];
        assert_eq!(number(&rows).missing_steps, 0);
    }

    #[test]
    fn the_steps_of_two_writers_go_by_the_clock() {
        let rows = [event("a", 1, 10), request("b", 1, 2, 20), event("a", 2, 30)];
        assert_eq!(numbers(&rows), [vec![1], vec![2, 3], vec![4]]);
    }

    #[test]
    fn a_request_without_counts_is_answered_at_its_end() {
        let uncounted = Record {
            kind: Kind::Request,
            start_time: 10,
            end_time: Some(30),
            ..Record::default()
        };
        let rows = [uncounted, event("a", 1, 20)];
        assert_eq!(numbers(&rows), [vec![1, 3], vec![2]]);
    }

    #[test]
    fn a_part_keeps_the_numbers_of_the_whole() {
        let mut row = request("b", 1, 2, 20);
        let in_whole = StepNumbers {
            start: Some(7),
            response: Some(9),
        };
        in_whole.remember_in(&mut row);
        assert_eq!(numbers(&[row]), [[7, 9]]);
    }

    #[test]
    fn an_added_row_goes_behind_the_writers_own() {
        let link = Record {
            kind: Kind::Event,
            name: names::SESSION_INFO.into(),
            ..Record::default()
        };
        let rows = [link, event("a", 1, 10), event("a", 2, 20)];
        assert_eq!(numbers(&rows), [[3], [1], [2]]);
    }
}
