//! Locks between processes. Each lasts until its value is dropped, or the process dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use mcp_trace_core::error::{Context, Result};

use super::private;
use crate::system::waiting_for;

/// What to do when another process holds a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contention {
    /// Wait for it, and say so on stderr. This is for commands.
    Wait,
    /// Leave the work to the holder. A server always does.
    Yield,
}

/// Takes an exclusive lock. `None` means that it is taken. `holder` describes whoever else may have
/// it.
pub fn lock_file(path: &Path, contention: Contention, holder: &str) -> Result<Option<File>> {
    let file = open_for_locking(path).cannot("open", path)?;
    take(file, path, contention, holder)
}

#[cfg(not(windows))]
fn open_for_locking(path: &Path) -> io::Result<File> {
    private().open(path)
}

/// Others may read and write the file, but not remove it.
#[cfg(windows)]
fn open_for_locking(path: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    const SHARE_READ_AND_WRITE: u32 = 0x1 | 0x2;
    private().share_mode(SHARE_READ_AND_WRITE).open(path)
}

fn take(file: File, path: &Path, contention: Contention, holder: &str) -> Result<Option<File>> {
    match (file.try_lock(), contention) {
        (Ok(()), _) => {}
        (Err(TryLockError::WouldBlock), Contention::Yield) => return Ok(None),
        (Err(TryLockError::WouldBlock), Contention::Wait) => {
            waiting_for(describe(holder, path), || file.lock()).cannot("lock", path)?;
        }
        (Err(TryLockError::Error(error)), _) => return Err(error).cannot("lock", path),
    }
    Ok(Some(file))
}

fn describe(holder: &str, path: &Path) -> String {
    format!("{holder} (it has {} locked)", path.display())
}

/// The right to a directory's contents.
///
/// On Unix a locked file can be removed, and whoever comes next then locks a new one. So the
/// directory is locked too, which cannot go without all that it guards.
pub(crate) struct DirLock {
    file: File,
    dir: Option<File>,
}

impl DirLock {
    /// Lets go even if a forked child has inherited the lock, which merely dropping it does not.
    pub(crate) fn release(self) {
        if let Some(dir) = &self.dir {
            let _ = dir.unlock();
        }
        let _ = self.file.unlock();
    }
}

/// Like [`lock_file`], for a lock that guards `dir`.
pub(crate) fn lock_dir(
    dir: &Path,
    lock_path: &Path,
    contention: Contention,
    holder: &str,
) -> Result<Option<DirLock>> {
    let Some(file) = lock_file(lock_path, contention, holder)? else {
        return Ok(None);
    };
    if cfg!(windows) {
        return Ok(Some(DirLock { file, dir: None }));
    }

    let opened = File::open(dir).cannot("open", dir)?;
    let Some(dir) = take(opened, dir, contention, holder)? else {
        return Ok(None);
    };
    Ok(Some(DirLock {
        file,
        dir: Some(dir),
    }))
}

/// Shares a lock with other readers. `None` means that it cannot be had.
pub(crate) fn lock_shared(path: &Path, contention: Contention, holder: &str) -> Option<File> {
    // A reader may have no right to write, so creating the file is only the second try.
    let file = File::open(path).or_else(|_| private().open(path)).ok()?;
    match (file.try_lock_shared(), contention) {
        (Ok(()), _) => {}
        (Err(TryLockError::WouldBlock), Contention::Wait) => {
            waiting_for(describe(holder, path), || file.lock_shared()).ok()?;
        }
        (Err(_), _) => return None,
    }
    Some(file)
}

/// Whether a living process holds the lock on a file or a directory.
pub fn is_locked(path: &Path) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    // A shared lock is tried, so that two processes that ask at once do not take each other for the
    // holder.
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_a_lock_file_gives_nobody_else_the_directory() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("lock");
        let try_lock = || lock_dir(dir.path(), &path, Contention::Yield, "a test").unwrap();

        let held = try_lock().unwrap();
        assert_eq!(std::fs::remove_file(&path).is_ok(), cfg!(unix));
        assert!(try_lock().is_none());

        held.release();
        assert!(try_lock().is_some());
    }
}
