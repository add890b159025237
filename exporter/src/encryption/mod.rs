//! Encryption at rest: the keys that a process was given, and what each can do.
//!
//! A file names its key by an id, so a process can tell a file that it has no key for from a damaged
//! one, and leave it alone. That much works in every build. `cipher` has the cryptography, and
//! `no_cipher` stands in for it without the `encryption` feature.

#[cfg(feature = "encryption")]
mod cipher;
mod keys;
#[cfg(not(feature = "encryption"))]
mod no_cipher;

#[cfg(feature = "encryption")]
pub use cipher::StoreKey;
pub(crate) use keys::MissingKey;
pub use keys::{KEY_FILE_VARIABLE, KEY_VARIABLE, StoreKeys};
#[cfg(not(feature = "encryption"))]
pub use no_cipher::StoreKey;

/// The length of a key.
const KEY_BYTES: usize = 32;

/// What a sealed message is. One that was sealed as one thing does not open as another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    JournalEntry = 1,
    Index = 2,
}
