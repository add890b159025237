//! `state --history`: each step at which one place of a state came to hold something else.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::names::MASK;
use mcp_trace_core::path::{self, Path};
use mcp_trace_core::record::Change;
use mcp_trace_core::units;
use mcp_trace_reconstruct::compare::change_lines;
use mcp_trace_reconstruct::session::history::{self, Held, ValueChange};
use mcp_trace_reconstruct::session::state::States;
use mcp_trace_reconstruct::text::{Style, Tone};
use mcp_trace_reconstruct::{Session, text};
use serde_json::{Value, json};

use super::HOW_TO_RECORD;
use crate::output;

const MAX_CALL_CHARS: usize = 100;
const MAX_LISTED_KEYS: usize = 20;

pub(super) struct History<'a> {
    pub(super) session: &'a Session,
    pub(super) path: &'a Path,
    pub(super) last_step: u64,
}

impl History<'_> {
    pub(super) fn to_text(&self, style: Style) -> Result<String> {
        let mut report = String::new();
        self.for_each_change(|change| {
            let step = style.paint(Tone::Strong, format!("step {}", change.row.step));
            let time = style.paint(Tone::Faint, text::moment(change.row.record.start_time));
            report += &format!("{step}  {time}  {}\n", self.origin_text(change));
            report += &self.lines_of(change, style);
        })?;
        Ok(report)
    }

    pub(super) fn to_json(&self) -> Result<Value> {
        let mut changes = Vec::new();
        self.for_each_change(|change| changes.push(self.change_json(change)))?;
        Ok(json!({"format": 1, "path": self.path, "changes": changes}))
    }

    /// Fails if the place never held anything, which is most likely a misspelling. Warns of masks.
    fn for_each_change(&self, mut visit: impl FnMut(&ValueChange<'_>)) -> Result<()> {
        let mut has_changed = false;
        let mut has_mask = false;
        history::follow(self.session, self.path, |change| {
            if change.row.step <= self.last_step {
                has_changed = true;
                has_mask |= change
                    .after
                    .value()
                    .is_some_and(|value| value.to_string().contains(MASK));
                visit(&change);
            }
        });
        if !has_changed {
            let Self {
                path, last_step, ..
            } = self;
            bail!(
                "nothing is at {path} up to step {last_step}. {}",
                self.what_there_is()
            );
        }
        if has_mask && self.session.count_changed(Change::Masked) > 0 {
            output::warn([
                "parts of this value were masked, and a change within those does not show",
            ]);
        }
        Ok(())
    }

    /// The keys at the last place on the path's way that there is.
    fn what_there_is(&self) -> String {
        let states = Value::from_iter(States::at(self.session, self.last_step).into_known());
        let segments = self.path.segments();
        for length in (0..segments.len().max(1)).rev() {
            let Some(Value::Object(members)) = path::get(&states, &segments[..length]) else {
                continue;
            };
            let mut keys: Vec<_> = members.keys().take(MAX_LISTED_KEYS).cloned().collect();
            if members.len() > MAX_LISTED_KEYS {
                keys.push(format!("and {} more", members.len() - MAX_LISTED_KEYS));
            }
            let keys = keys.join(", ");
            let place: Path = segments[..length].iter().cloned().collect();
            return match length {
                0 if members.is_empty() => format!("The session has no state. {HOW_TO_RECORD}"),
                0 => format!("A path begins with the name of a state: {keys}"),
                _ => format!("{place} has: {keys}"),
            };
        }
        String::new()
    }

    /// The call that made a change, and the replica if there were several.
    fn origin_text(&self, change: &ValueChange<'_>) -> String {
        let mut origin = match self.session.call_of(change.row.index) {
            Some(call) => {
                let step = self.session.numbers_of(call).start.unwrap_or_default();
                let call = self.session.row(call);
                let words = format!("{} {}", text::title(&call), text::arguments(&call));
                format!(
                    "in step {step}: {}",
                    text::clip(words.trim_end(), MAX_CALL_CHARS)
                )
            }
            None => "outside any call".into(),
        };
        if let Some(replica) = self.session.replica_of(&change.row.record) {
            origin += &format!(" [{}]", text::clean(replica.label()));
        }
        origin
    }

    fn lines_of(&self, change: &ValueChange<'_>, style: Style) -> String {
        let warning = |words| format!("      {}\n", style.paint(Tone::Warning, words));
        if *change.after == Held::Unknown {
            return warning("not known from here on: a change was lost or not recorded");
        }
        let lines = change_lines(
            self.path,
            change.before.value(),
            change.after.value(),
            style,
        );
        if change.is_after_gap {
            return warning("by now; it may have changed at an earlier step, which is missing")
                + &lines;
        }
        lines
    }

    fn change_json(&self, change: &ValueChange<'_>) -> Value {
        let row = &change.row.record;
        let call = self.session.call_of(change.row.index);
        let call_row = call.map(|call| self.session.row(call));
        let mut json = json!({
            "step": change.row.step,
            "time": units::rfc3339(row.start_time),
            "call_step": call.and_then(|call| self.session.numbers_of(call).start),
            "tool": call_row.as_ref().and_then(|call| call.tool.as_deref()),
            "writer": row.writer_id.as_deref(),
            "after_gap": change.is_after_gap,
            "known": *change.after != Held::Unknown,
        });
        if let Some(value) = change.after.value() {
            json["value"] = value.clone();
        }
        json
    }
}
