//! Pairs the turns of two sessions so that the fewest differ.
//!
//! This is edit distance with substitution. (A longest common subsequence would count a changed
//! call twice.) The table has a row for each turn of A and a column for each turn of B. Only a band
//! around its diagonal is filled in, and the band is widened until it is known to be wide enough.

use std::fmt;
use std::ops::RangeInclusive;

use mcp_trace_core::error::Error;

/// The band is not widened past this many cells, which take a byte each. The result is then the
/// best alignment within it.
const MAX_CELLS: usize = 64 << 20;
/// Sessions are refused if even the first band would have more cells.
const MAX_FIRST_CELLS: usize = 2 * MAX_CELLS;
const FIRST_SLACK: usize = 16;
const WIDENING_FACTOR: usize = 4;

/// What any difference costs. The small amounts on top choose the likelier of two alignments with
/// equally many.
const EDIT: u64 = 1 << 24;
const COST_OF_OTHER_OUTCOME: u64 = EDIT;
const COST_OF_OTHER_ARGUMENTS: u64 = EDIT + 1;
const COST_OF_UNPAIRED_CALL: u64 = EDIT + 2;
const COST_OF_OTHER_CALL: u64 = EDIT + 5;
/// The cost of a cell outside the band. It leaves room to add to it.
const UNREACHABLE: u64 = u64::MAX / 2;

/// Hashes of more and more of a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Signature {
    /// Of its method and tool.
    pub(super) name: u64,
    /// Of its arguments too.
    pub(super) request: u64,
    /// Of its outcome too.
    pub(super) whole: u64,
}

/// The indices of turns that stand in each other's place.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum IndexPair {
    Both { index_a: usize, index_b: usize },
    OnlyA(usize),
    OnlyB(usize),
}

impl IndexPair {
    fn shifted(self, by: usize) -> Self {
        match self {
            Self::Both { index_a, index_b } => Self::Both {
                index_a: index_a + by,
                index_b: index_b + by,
            },
            Self::OnlyA(index) => Self::OnlyA(index + by),
            Self::OnlyB(index) => Self::OnlyB(index + by),
        }
    }
}

/// Two sessions are both long, and so different in length that aligning them would take too much
/// memory.
#[derive(Debug)]
pub struct TooDifferent {
    extra_calls: usize,
}

impl fmt::Display for TooDifferent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "these sessions differ in length by {} calls, too many to align",
            self.extra_calls
        )
    }
}

impl std::error::Error for TooDifferent {}

impl From<TooDifferent> for Error {
    fn from(error: TooDifferent) -> Self {
        Self::new(error)
    }
}

/// Every turn of both sides, in order and in pairs.
pub(super) fn align(a: &[Signature], b: &[Signature]) -> Result<Vec<IndexPair>, TooDifferent> {
    // An equal beginning and an equal end need no table.
    let head = count_equal(a.iter(), b.iter());
    let tail = count_equal(a[head..].iter().rev(), b[head..].iter().rev());
    let tail_start_a = a.len() - tail;
    let tail_start_b = b.len() - tail;
    let middle = align_in_bands(&a[head..tail_start_a], &b[head..tail_start_b])?;

    let mut pairs = Vec::new();
    for index in 0..head {
        pairs.push(IndexPair::Both {
            index_a: index,
            index_b: index,
        });
    }
    for pair in middle {
        pairs.push(pair.shifted(head));
    }
    for offset in 0..tail {
        pairs.push(IndexPair::Both {
            index_a: tail_start_a + offset,
            index_b: tail_start_b + offset,
        });
    }
    Ok(pairs)
}

fn count_equal<'a>(
    a: impl Iterator<Item = &'a Signature>,
    b: impl Iterator<Item = &'a Signature>,
) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn align_in_bands(a: &[Signature], b: &[Signature]) -> Result<Vec<IndexPair>, TooDifferent> {
    let mut band = Band {
        a,
        b,
        slack: FIRST_SLACK,
    };
    if band.cells() > MAX_FIRST_CELLS {
        let extra_calls = a.len().abs_diff(b.len());
        return Err(TooDifferent { extra_calls });
    }

    loop {
        let table = band.fill();
        let wider = Band {
            slack: band.slack * WIDENING_FACTOR,
            ..band
        };
        // To leave the band and come back takes more edits than its width. So if this alignment has
        // no more, none outside the band is better.
        if table.edits <= band.width() || wider.cells() > MAX_CELLS {
            return Ok(band.trace_back(&table));
        }
        band = wider;
    }
}

/// The last move of the cheapest way to a cell.
#[derive(Clone, Copy)]
enum Move {
    Both,
    OnlyA,
    OnlyB,
}

/// The cells of a band.
struct FilledBand {
    /// For each row, the moves of its columns within the band.
    moves: Vec<Vec<Move>>,
    /// The number of differences on the cheapest way to the last cell.
    edits: usize,
}

/// The part of the table around its diagonal. The cell at a row and a column stands for aligning
/// that many turns of A with that many of B.
#[derive(Clone, Copy)]
struct Band<'a> {
    a: &'a [Signature],
    b: &'a [Signature],
    /// How far it reaches, on each side, beyond what the difference in length demands.
    slack: usize,
}

impl Band<'_> {
    fn width(&self) -> usize {
        self.a.len().abs_diff(self.b.len()) + 2 * self.slack
    }

    fn cells(&self) -> usize {
        let columns = self.width().min(self.b.len()) + 1;
        self.a.len().saturating_mul(columns)
    }

    fn columns(&self, row: usize) -> RangeInclusive<usize> {
        let extra_in_a = self.a.len().saturating_sub(self.b.len());
        let extra_in_b = self.b.len().saturating_sub(self.a.len());
        let first = row.saturating_sub(extra_in_a + self.slack);
        let last = (row + extra_in_b + self.slack).min(self.b.len());
        first..=last
    }

    fn fill(&self) -> FilledBand {
        // Costs are kept for two rows only.
        let mut costs_above = vec![UNREACHABLE; self.b.len() + 1];
        let mut costs = costs_above.clone();
        let mut moves = Vec::with_capacity(self.a.len() + 1);
        for row in 0..=self.a.len() {
            moves.push(self.fill_row(row, &costs_above, &mut costs));
            std::mem::swap(&mut costs_above, &mut costs);
        }

        let total_cost = costs_above[self.b.len()];
        FilledBand {
            moves,
            edits: (total_cost / EDIT) as usize,
        }
    }

    /// Works out a row's costs, and returns its moves.
    fn fill_row(&self, row: usize, costs_above: &[u64], costs: &mut [u64]) -> Vec<Move> {
        let columns = self.columns(row);
        let mut moves = Vec::with_capacity(columns.end() + 1 - columns.start());
        let mut cost_at_left = UNREACHABLE;
        for column in columns {
            let mut best_move = Move::Both;
            let mut best_cost = match (row, column) {
                (0, 0) => 0,
                (0, _) | (_, 0) => UNREACHABLE,
                _ => costs_above[column - 1] + cost_of_pair(&self.a[row - 1], &self.b[column - 1]),
            };
            if costs_above[column] + COST_OF_UNPAIRED_CALL < best_cost {
                best_move = Move::OnlyA;
                best_cost = costs_above[column] + COST_OF_UNPAIRED_CALL;
            }
            if cost_at_left + COST_OF_UNPAIRED_CALL < best_cost {
                best_move = Move::OnlyB;
                best_cost = cost_at_left + COST_OF_UNPAIRED_CALL;
            }

            moves.push(best_move);
            costs[column] = best_cost;
            cost_at_left = best_cost;
        }
        moves
    }

    /// Follows the moves from the last cell back to the first.
    fn trace_back(&self, table: &FilledBand) -> Vec<IndexPair> {
        let mut pairs = Vec::new();
        let mut row = self.a.len();
        let mut column = self.b.len();
        while row > 0 || column > 0 {
            match table.moves[row][column - self.columns(row).start()] {
                Move::Both => {
                    row -= 1;
                    column -= 1;
                    pairs.push(IndexPair::Both {
                        index_a: row,
                        index_b: column,
                    });
                }
                Move::OnlyA => {
                    row -= 1;
                    pairs.push(IndexPair::OnlyA(row));
                }
                Move::OnlyB => {
                    column -= 1;
                    pairs.push(IndexPair::OnlyB(column));
                }
            }
        }
        pairs.reverse();
        pairs
    }
}

fn cost_of_pair(a: &Signature, b: &Signature) -> u64 {
    if a.whole == b.whole {
        0
    } else if a.request == b.request {
        COST_OF_OTHER_OUTCOME
    } else if a.name == b.name {
        COST_OF_OTHER_ARGUMENTS
    } else {
        COST_OF_OTHER_CALL
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(names: impl IntoIterator<Item = u64>) -> Vec<Signature> {
        let call = |name| Signature {
            name,
            request: name,
            whole: name,
        };
        names.into_iter().map(call).collect()
    }

    fn both(index_a: usize, index_b: usize) -> IndexPair {
        IndexPair::Both { index_a, index_b }
    }

    #[test]
    fn a_changed_call_is_one_pair_and_an_added_one_stands_alone() {
        let a = calls([1, 2, 3]);
        let mut b = calls([1, 9, 2, 3]);
        b[2].whole = 0;
        assert_eq!(
            align(&a, &b).unwrap(),
            [both(0, 0), IndexPair::OnlyB(1), both(1, 2), both(2, 3)]
        );
    }

    #[test]
    fn the_band_widens_to_find_a_large_shift() {
        let pairs = align(&calls(0..300), &calls(100..400)).unwrap();
        assert!(pairs.contains(&both(100, 0)));
        assert!(pairs.contains(&both(299, 199)));
    }

    #[test]
    fn long_sessions_of_very_different_length_are_refused() {
        let refusal = align(&calls(0..40_000), &calls(50_000..60_000)).unwrap_err();
        assert_eq!(refusal.extra_calls, 30_000);
    }
}
