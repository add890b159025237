//! Remembers what has been said on stderr about a store, so that each thing is said once.

use std::io::ErrorKind;
use std::path::PathBuf;

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::stable_hash;

use super::dir::StoreDir;
use crate::files::{self, Durability};

/// The file that makes a store announce nothing.
const EVERYTHING: &str = "all";

impl StoreDir {
    /// Creates a store that is not worth a notice, because it is about to be removed again.
    pub fn create_temporary(&self) -> Result<()> {
        self.create()?;
        files::create_dir(&self.announced_dir())?;
        files::replace(
            &self.announced_dir().join(EVERYTHING),
            &[],
            Durability::Process,
        )
    }

    /// Whether something has yet to be announced. From now on it counts as announced.
    pub(crate) fn is_news(&self, subject: &str) -> bool {
        let dir = self.announced_dir();
        if dir.join(EVERYTHING).exists() {
            return false;
        }
        let _ = files::create_dir(&dir);
        let mark = dir.join(format!("{:016x}", stable_hash(subject.as_bytes())));
        match files::private().create_new(true).open(mark) {
            Ok(_) => true,
            // If it cannot be remembered, it is better said twice than never.
            Err(error) => error.kind() != ErrorKind::AlreadyExists,
        }
    }

    fn announced_dir(&self) -> PathBuf {
        self.dir.join("announced")
    }
}
