//! Secrets: what the default rules find and leave, and that none gets out by any way.

mod outputs;
mod rules;
mod scan;
mod table;

pub use table::{HARMLESS, samples};
