//! Remembers what has been said on stderr about a store, so that each thing is said once.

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

    /// Whether a notice differs from the last one about this service. From now on it is the last.
    pub(crate) fn is_news(&self, service: &str, notice: &str) -> bool {
        let dir = self.announced_dir();
        if dir.join(EVERYTHING).exists() {
            return false;
        }
        let path = dir.join(format!("{:016x}", stable_hash(service.as_bytes())));
        if std::fs::read(&path).is_ok_and(|last| last == notice.as_bytes()) {
            return false;
        }
        // If it cannot be remembered, it is better said twice than never.
        let _ = files::create_dir(&dir);
        let _ = files::replace(&path, notice.as_bytes(), Durability::Process);
        true
    }

    fn announced_dir(&self) -> PathBuf {
        self.dir.join("announced")
    }
}
