//! Sessions and their parts as plain text.
//!
//! Everything recorded passes through [`clean`], so that it stays text wherever it is shown. A
//! piece of text may be given a [`Tone`], which says what it means. How that looks is up to the
//! caller.

mod brief;
mod conversation_header;
mod gist;
mod header;
mod lines;
mod loss;
mod safe;
mod style;
mod timeline;
mod words;

pub(crate) use brief::turn_title;
pub use brief::{arguments, describe_change, event_text, outcome, span_fields, title};
pub use conversation_header::{Subject, guess_text, labelled_reasons, total_traffic_text};
pub use gist::{arguments_gist, on_one_line, outcome_gist};
pub use header::{death_text, header, start_text, status_text, traffic_text};
pub use lines::step_lines;
pub use mcp_trace_core::units::count;
pub use safe::{clean, clip, fit, width};
pub use style::{Style, Tone};
pub use timeline::Timeline;
pub use words::{duration, moment, shell_word};
