//! Which calls were open at the same time.
//!
//! Such a call gets a *track*: a line in the margin that runs from its row past the rows of the calls
//! that began before it ended.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use mcp_trace_core::record::{Record, Status};
use mcp_trace_core::units::Micros;
use serde::Serialize;

use super::ShownRow;

/// The margin has room for this many. A call that finds none free still says how many were open.
const TRACKS: usize = 6;

#[derive(Clone, Copy, Default, PartialEq, Debug, Serialize)]
pub(super) struct Overlap {
    /// The number of other calls that were open when this one began.
    open_calls: usize,
    /// The track that begins at this row.
    track: Option<usize>,
    /// A bit for each track that passes this row.
    passing: u8,
}

/// One for each row. A call inside another is a part of it, and no overlap.
pub(super) fn find(rows: &[ShownRow<'_>]) -> Vec<Overlap> {
    let times_of = |row: &ShownRow<'_>| {
        let record = row.record();
        let start = record.start_time;
        match record.is_call() {
            _ if row.is_inside_call => RowTimes::InsideCall,
            true => RowTimes::Call(start..end_of(&record, row.session.summary().last)),
            false => RowTimes::Other(start),
        }
    };
    overlaps_of(&Vec::from_iter(rows.iter().map(times_of)))
}

/// A call without an answer was open until its session was last heard of, or still is.
fn end_of(call: &Record, last_activity: Micros) -> Micros {
    match call.status {
        Status::Pending => Micros::MAX,
        Status::Unfinished => last_activity + 1,
        _ => call.end_time.unwrap_or(call.start_time),
    }
}

enum RowTimes {
    Call(Range<Micros>),
    InsideCall,
    Other(Micros),
}

fn overlaps_of(rows: &[RowTimes]) -> Vec<Overlap> {
    let mut overlaps = vec![Overlap::default(); rows.len()];
    let has_company = count_open_calls(rows, &mut overlaps);

    let mut ends_of_tracks = [None::<Micros>; TRACKS];
    for (position, row) in rows.iter().enumerate() {
        if let RowTimes::Call(Range { start, .. }) | RowTimes::Other(start) = row {
            for end in &mut ends_of_tracks {
                end.take_if(|end| *end <= *start);
            }
        }

        let overlap = &mut overlaps[position];
        for (track, end) in ends_of_tracks.iter().enumerate() {
            overlap.passing |= u8::from(end.is_some()) << track;
        }
        if let RowTimes::Call(times) = row
            && has_company[position]
            && let Some(free) = ends_of_tracks.iter().position(Option::is_none)
        {
            ends_of_tracks[free] = Some(times.end);
            overlap.track = Some(free);
        }
    }
    overlaps
}

/// Returns for each row whether it is a call during which any other was open.
fn count_open_calls(rows: &[RowTimes], overlaps: &mut [Overlap]) -> Vec<bool> {
    let mut has_company = vec![false; rows.len()];
    // By their ends, the earliest on top.
    let mut open = BinaryHeap::<Reverse<(Micros, usize)>>::new();
    for (position, row) in rows.iter().enumerate() {
        let RowTimes::Call(times) = row else {
            continue;
        };
        while open
            .peek()
            .is_some_and(|Reverse((end, _))| *end <= times.start)
        {
            open.pop();
        }
        // If several are open, each has been marked already.
        if let Some(&Reverse((_, other))) = open.peek() {
            has_company[other] = true;
            has_company[position] = true;
        }
        overlaps[position].open_calls = open.len();
        open.push(Reverse((times.end, position)));
    }
    has_company
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_call_has_a_track_past_those_that_began_meanwhile() {
        let overlaps = overlaps_of(&[
            RowTimes::Call(0..5),
            RowTimes::Call(10..100),
            RowTimes::InsideCall,
            RowTimes::Call(20..30),
            RowTimes::Other(40),
            RowTimes::Call(100..110),
        ]);
        let each = |part: fn(&Overlap) -> usize| Vec::from_iter(overlaps.iter().map(part));

        assert_eq!(each(|overlap| overlap.open_calls), [0, 0, 0, 1, 0, 0]);
        assert_eq!(each(|overlap| overlap.passing.into()), [0, 0, 1, 1, 1, 0]);
        let tracks = Vec::from_iter(overlaps.iter().map(|overlap| overlap.track));
        assert_eq!(tracks, [None, Some(0), None, Some(1), None, None]);
    }
}
