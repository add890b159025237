//! How one text became another, word by word.

use std::time::{Duration, Instant};

use mcp_trace_core::json::compare::changed_blocks;
use mcp_trace_core::units;
use serde::Serialize;

/// Once this is spent, a stretch that differs is shown as replaced as a whole.
const TIME_FOR_ALL_TEXTS: Duration = Duration::from_secs(1);
/// How much of the unchanged text is shown on each side of a change.
const CONTEXT_BYTES: usize = 80;
const MAX_SHORT_BYTES: usize = 60;

#[derive(PartialEq, Debug, Serialize)]
#[serde(tag = "kind", content = "text", rename_all = "snake_case")]
pub(super) enum Piece {
    Same(String),
    Removed(String),
    Added(String),
    /// The size of unchanged text that is left out.
    Skipped(String),
}

/// Compares the texts of one answer.
pub(super) struct TextDiffer {
    deadline: Instant,
}

/// A stretch of two texts.
enum Stretch {
    Same(String),
    Changed { old: String, new: String },
}

impl TextDiffer {
    pub(super) fn new() -> Self {
        Self {
            deadline: Instant::now() + TIME_FOR_ALL_TEXTS,
        }
    }

    /// `None` for two short texts, which are better read whole.
    pub(super) fn pieces(&self, old: &str, new: &str) -> Option<Vec<Piece>> {
        let is_short = |text: &str| text.len() <= MAX_SHORT_BYTES && !text.contains('\n');
        if is_short(old) && is_short(new) {
            return None;
        }

        // Lines are aligned first, which keeps a long text quick.
        let mut pieces = Vec::new();
        let mut same = String::new();
        for of_lines in self.stretches(&lines_of(old), &lines_of(new)) {
            let of_words = match of_lines {
                Stretch::Changed { old, new } => self.stretches(&words_of(&old), &words_of(&new)),
                Stretch::Same(_) => vec![of_lines],
            };
            for stretch in of_words {
                match stretch {
                    Stretch::Same(text) => same += &text,
                    Stretch::Changed { old, new } => {
                        add_context(&mut pieces, &std::mem::take(&mut same));
                        pieces.extend((!old.is_empty()).then_some(Piece::Removed(old)));
                        pieces.extend((!new.is_empty()).then_some(Piece::Added(new)));
                    }
                }
            }
        }
        add_context(&mut pieces, &same);
        Some(pieces)
    }

    fn stretches(&self, old: &[&str], new: &[&str]) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut done = 0;
        for block in changed_blocks(old, new, self.deadline) {
            // The position that an insertion has in the old text cannot be relied on.
            stretches.push(Stretch::Same(new[done..block.new.start].concat()));
            done = block.new.end;
            stretches.push(Stretch::Changed {
                old: old[block.old].concat(),
                new: new[block.new].concat(),
            });
        }
        stretches.push(Stretch::Same(new[done..].concat()));
        stretches
    }
}

fn lines_of(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Runs of letters and digits, and each other character by itself.
fn words_of(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let word_end = rest
            .find(|c: char| !c.is_alphanumeric())
            .unwrap_or(rest.len());
        let (word, after) = rest.split_at(word_end.max(first.len_utf8()));
        words.push(word);
        rest = after;
    }
    words
}

/// Adds unchanged text, less the middle of a long one.
fn add_context(pieces: &mut Vec<Piece>, same: &str) {
    if same.len() <= 3 * CONTEXT_BYTES {
        pieces.extend((!same.is_empty()).then(|| Piece::Same(same.into())));
        return;
    }
    let head = units::prefix(same, CONTEXT_BYTES);
    let before_tail = units::prefix(same, same.len() - CONTEXT_BYTES);
    let skipped = before_tail.len() - head.len();
    pieces.push(Piece::Same(head.into()));
    pieces.push(Piece::Skipped(units::size_text(skipped as u64)));
    pieces.push(Piece::Same(same[before_tail.len()..].into()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_word_and_a_new_space_stand_out_from_a_long_text() {
        let filler = "é line\n".repeat(100);
        let old = format!("{filler}the red door\nend");
        let new = format!("{filler}the blue door \nend");
        let pieces = TextDiffer::new().pieces(&old, &new).unwrap();

        assert_eq!(pieces[1], Piece::Skipped("644 B".into()));
        assert_eq!(
            pieces[3..],
            [
                Piece::Removed("red".into()),
                Piece::Added("blue".into()),
                Piece::Same(" door".into()),
                Piece::Added(" ".into()),
                Piece::Same("\nend".into()),
            ]
        );
    }
}
