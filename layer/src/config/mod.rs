//! Turns the builder and the environment into plain settings, and starts nothing.
//!
//! A setting has up to three sources, of which the later wins: the [`Builder`], an environment
//! variable, and a flag of the `mcp-trace` command. `settings` puts the steps in order.

mod builder;
mod content;
mod export;
mod log_filter;
mod policy;
mod request_info;
mod resource;
mod settings;
mod storage;
mod surroundings;

pub use builder::Builder;
pub(crate) use policy::{Allowance, Policy};
pub use request_info::RequestInfo;
pub(crate) use settings::{Config, RecorderSettings};
pub(crate) use surroundings::Surroundings;
