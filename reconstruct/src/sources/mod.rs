//! Where sessions come from: a store, a file or a back end.

#[cfg(feature = "http")]
pub mod backend;
pub mod foreign;
pub mod import;
#[cfg(feature = "arrow")]
pub(crate) mod record_batches;
pub mod reference;
pub(crate) mod store;
pub mod stored_session;
