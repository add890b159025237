//! What a session lacks, in words.

use super::count;
use crate::session::{Loss, Session};

impl Session {
    /// Why the session is not all that happened: gaps, and content that was cut or left out. Empty
    /// if it is complete.
    ///
    /// ```
    /// # fn check(session: mcp_trace_reconstruct::Session) -> Result<(), Box<dyn std::error::Error>> {
    /// for reason in session.incomplete_reasons() {
    ///     eprintln!("warning: {reason}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn incomplete_reasons(&self) -> Vec<String> {
        let mut reasons = self.caveats();
        let loss = Loss::of(self);
        for cause in &loss.uncounted_losses {
            reasons.push(format!("an unknown number of records lost, as {cause}"));
        }

        let mut add = |number: u64, noun: &str, cause: &str| {
            if number > 0 {
                reasons.push(format!("{} {cause}", count(number, noun)));
            }
        };
        add(
            loss.dropped_records,
            "record",
            "lost while the journal could not be written",
        );
        add(
            loss.missing_steps,
            "step",
            "missing: lost, pruned, trimmed or not yet delivered",
        );
        let why_no_content = if loss.has_foreign_messages {
            "without content, which its instrumentation did not record"
        } else {
            "without content, by the capture level or for lack of room"
        };
        add(loss.rows_without_content, "row", why_no_content);
        add(loss.cut_rows, "row", "with content that was cut");
        add(
            loss.spans_cut_for_size,
            "span",
            "cut to fit the OTLP receiver; the Parquet store has all of it",
        );
        add(
            loss.spans_cut_by_backend,
            "span",
            "cut by the back end; in Tempo set distributor.max_attribute_bytes: 0",
        );
        add(
            loss.spans_cut_by_limit,
            "span",
            "cut by the sender's OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT",
        );
        add(
            loss.guessed_pairs,
            "request",
            "open with the same id as another, so which response is whose is a guess",
        );
        reasons
    }
}
