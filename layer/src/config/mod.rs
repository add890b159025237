//! The builder and the environment, turned into plain settings.

pub(crate) mod builder;
pub(crate) mod env;
pub(crate) mod policy;
