//! The commands that work on a store. Each parses, calls the libraries and prints.

pub(crate) mod calls;
pub(crate) mod compact;
pub(crate) mod delete;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod flush;
pub(crate) mod import;
pub(crate) mod key;
pub(crate) mod list;
pub(crate) mod mock;
mod nothing;
pub(crate) mod prune;
pub(crate) mod reconstruct;
pub(crate) mod release;
pub(crate) mod replay;
pub(crate) mod reproduce;
pub(crate) mod scan;
pub(crate) mod sql;
pub(crate) mod state;
pub(crate) mod stats;
pub(crate) mod status;
pub(crate) mod wrap;
