//! What MCP messages mean: their methods, the parts that decide a span, and whether they failed.

pub mod envelope;
pub mod methods;
pub mod outcome;
