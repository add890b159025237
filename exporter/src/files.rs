//! File-system steps shared by the journal and the store: private, atomic and durable where it matters.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::unique_name;

/// Creates a directory and its parents, open to this user alone.
pub fn create_dir(path: &Path) -> Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).cannot("create", path)
}

/// Options for writing a file that this user alone can read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true);
    options
}

/// Whether a write must outlast a power cut, or only the death of the process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// Synced to the disk.
    PowerCut,
    /// Left to the operating system.
    Process,
}

/// Replaces a file so that readers see the old or the new content, never a part.
pub fn replace(path: &Path, content: &[u8], durability: Durability) -> Result<()> {
    let temporary = path.with_extension(format!("{}.tmp", unique_name()));
    let write = || {
        let mut file = private().open(&temporary)?;
        file.write_all(content)?;
        if durability == Durability::PowerCut {
            file.sync_data()?;
        }
        drop(file);
        fs::rename(&temporary, path)
    };
    write()
        .inspect_err(|_| drop(fs::remove_file(&temporary)))
        .cannot("write", path)?;
    if let (Durability::PowerCut, Some(parent)) = (durability, path.parent()) {
        sync_dir(parent);
    }
    Ok(())
}

/// Writes two slices one after the other, in one system call if it can.
pub(crate) fn write_both(file: &mut File, parts: [&[u8]; 2]) -> io::Result<()> {
    let mut slices = parts.map(IoSlice::new);
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        match file.write_vectored(rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => IoSlice::advance_slices(&mut rest, written),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Makes the renames in a directory durable, on the platforms that can open one.
pub(crate) fn sync_dir(path: &Path) {
    let _ = File::open(path).and_then(|dir| dir.sync_all());
}

/// Removes a file that may already be gone.
pub fn remove(path: &Path) -> Result<()> {
    optional(fs::remove_file(path))
        .map(drop)
        .cannot("remove", path)
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The names and paths in a directory, sorted by name. A missing directory is empty.
pub fn list(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    let entries = optional(fs::read_dir(dir))
        .cannot("read", dir)?
        .into_iter()
        .flatten()
        .flatten();
    let mut named: Vec<_> = entries
        .filter_map(|e| Some((e.file_name().into_string().ok()?, e.path())))
        .collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(named)
}

/// The bytes of all files below a directory.
pub fn size_below(dir: &Path) -> u64 {
    let size = |(_, path): (String, PathBuf)| match fs::symlink_metadata(&path) {
        Ok(metadata) if metadata.is_dir() => size_below(&path),
        other => other.map_or(0, |metadata| metadata.len()),
    };
    list(dir).unwrap_or_default().into_iter().map(size).sum()
}

/// The time since a file last changed.
pub(crate) fn age(path: &Path) -> Option<Duration> {
    fs::metadata(path)
        .and_then(|metadata| metadata.modified())
        .ok()?
        .elapsed()
        .ok()
}

/// What to do when another process holds a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contention {
    /// Wait for it.
    Wait,
    /// Leave the work to the holder.
    Yield,
}

/// Takes an exclusive lock that lasts until the file is dropped or the process dies. `None` means it is taken.
pub fn lock_file(path: &Path, contention: Contention) -> Result<Option<File>> {
    let file = private().open(path).cannot("open", path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) if contention == Contention::Yield => Ok(None),
        Err(TryLockError::WouldBlock) => file.lock().cannot("lock", path).map(|()| Some(file)),
        Err(TryLockError::Error(error)) => Err(error).cannot("lock", path),
    }
}

/// Whether a living process holds the lock. Probes are shared, so they do not mistake each other for the holder.
pub fn is_locked(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
