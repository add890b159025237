//! What MCP messages mean.

pub mod envelope;
pub mod methods;
