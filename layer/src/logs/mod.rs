//! The application's own spans and logs, kept beneath the calls that they happen in.

mod fields;
mod filter;
mod layer;
mod line;
mod missing_tap;
mod span;

pub(crate) use layer::{RecordingLayer, filtered_layer};
pub(crate) use line::{record_panic, record_stderr};
