//! Pairs the steps of two sessions with the fewest differing steps.
//!
//! This is edit distance with substitution, in a band around the diagonal that widens until it is known to be enough. A
//! longest common subsequence would count a changed call twice.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;

/// The most cells that are worked out, at a byte each. Past it the alignment is the best within the band.
const MAX_CELLS: usize = 64 << 20;
/// What any difference costs. The small amounts on top choose the likelier of two alignments with as many.
const EDIT: u64 = 1 << 24;

/// Hashes of more and more of a step: its name; its arguments too; its outcome too.
pub(super) type Signature = [u64; 3];
pub(super) type Pair = (Option<usize>, Option<usize>);

#[derive(Clone, Copy)]
enum Move {
    Both,
    OnlyA,
    OnlyB,
}

fn cost(a: &Signature, b: &Signature) -> u64 {
    match (a[0] == b[0], a[1] == b[1], a[2] == b[2]) {
        (.., true) => 0,
        (_, true, _) => EDIT,
        (true, ..) => EDIT + 1,
        _ => EDIT + 5,
    }
}

pub(super) fn align(a: &[Signature], b: &[Signature]) -> Result<Vec<Pair>> {
    let head = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let tail = a[head..]
        .iter()
        .rev()
        .zip(b[head..].iter().rev())
        .take_while(|(a, b)| a == b)
        .count();
    let (middle_a, middle_b) = (&a[head..a.len() - tail], &b[head..b.len() - tail]);
    let skew = middle_a.len().abs_diff(middle_b.len());
    let cells = |slack: usize| {
        middle_a
            .len()
            .saturating_mul((skew + 2 * slack).min(middle_b.len()) + 1)
    };
    let mut slack = 16;
    if cells(slack) > 2 * MAX_CELLS {
        bail!(
            "these sessions differ in length by {skew} calls, too many to align; narrow them with --only, or export a part of each"
        );
    }
    let middle = loop {
        let (edits, pairs) = within_band(middle_a, middle_b, slack);
        // Leaving the band and coming back takes more edits than this alignment has.
        if edits <= skew + 2 * slack || cells(slack * 4) > MAX_CELLS {
            break pairs;
        }
        slack *= 4;
    };
    let shift = |at: Option<usize>| at.map(|at| at + head);
    let ends = (0..tail).map(|at| (Some(a.len() - tail + at), Some(b.len() - tail + at)));
    Ok((0..head)
        .map(|at| (Some(at), Some(at)))
        .chain(middle.into_iter().map(|(a, b)| (shift(a), shift(b))))
        .chain(ends)
        .collect())
}

fn within_band(a: &[Signature], b: &[Signature], slack: usize) -> (usize, Vec<Pair>) {
    const FAR: u64 = u64::MAX / 2;
    let first = |row: usize| row.saturating_sub(a.len().saturating_sub(b.len()) + slack);
    let last = |row: usize| (row + b.len().saturating_sub(a.len()) + slack).min(b.len());
    let (mut above, mut here, mut moves) = (
        vec![FAR; b.len() + 2],
        vec![FAR; b.len() + 2],
        Vec::with_capacity(a.len() + 1),
    );
    for row in 0..=a.len() {
        let mut left = FAR;
        let cell = |column: usize| {
            let mut best = if row + column == 0 {
                (0, Move::Both)
            } else {
                (FAR, Move::Both)
            };
            if row > 0 && column > 0 {
                best.0 = above[column - 1] + cost(&a[row - 1], &b[column - 1]);
            }
            for (from, step) in [(above[column], Move::OnlyA), (left, Move::OnlyB)] {
                if from + EDIT + 2 < best.0 {
                    best = (from + EDIT + 2, step);
                }
            }
            (here[column], left) = (best.0, best.0);
            best.1
        };
        moves.push((first(row)..=last(row)).map(cell).collect::<Vec<_>>());
        std::mem::swap(&mut above, &mut here);
    }
    let (mut row, mut column, mut pairs) = (a.len(), b.len(), Vec::new());
    while row + column > 0 {
        let step = moves[row][column - first(row)];
        let (takes_a, takes_b) = (!matches!(step, Move::OnlyB), !matches!(step, Move::OnlyA));
        (row, column) = (row - usize::from(takes_a), column - usize::from(takes_b));
        pairs.push((takes_a.then_some(row), takes_b.then_some(column)));
    }
    pairs.reverse();
    ((above[b.len()] / EDIT) as usize, pairs)
}
