//! The application's own spans, logs and panics, kept beneath the calls that they happen in.

mod fields;
mod layer;
mod line;

pub(crate) use layer::RecordingLayer;
pub(crate) use line::{LogRoom, record_stderr, record_unseen_panic, watch_panics};
