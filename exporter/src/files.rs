//! File-system steps shared by the journal and the store: private, atomic and durable where it
//! matters.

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

/// The path that a setting names. Clients pass `~` on to a server unexpanded.
pub fn expand_home(path: PathBuf) -> PathBuf {
    if let Ok(below_home) = path.strip_prefix("~")
        && let Some(home) = dirs::home_dir()
    {
        return home.join(below_home);
    }
    path
}

/// Options for writing a file that this user alone can read.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create(true);
    options
}

/// Creates a [`private`] file, or empties the one that is there.
pub(crate) fn create_empty(path: &Path) -> io::Result<File> {
    private().truncate(true).open(path)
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
    let replaced =
        write_new(&temporary, content, durability).and_then(|()| fs::rename(&temporary, path));
    if let Err(error) = replaced {
        let _ = fs::remove_file(&temporary);
        return Err(error).cannot("write", path);
    }

    if durability == Durability::PowerCut
        && let Some(parent) = path.parent()
    {
        sync_dir(parent);
    }
    Ok(())
}

fn write_new(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    let mut file = private().open(path)?;
    file.write_all(content)?;
    if durability == Durability::PowerCut {
        file.sync_data()?;
    }
    Ok(())
}

/// Writes two slices one after the other, in one system call if it can.
pub(crate) fn write_both(file: &mut File, first: &[u8], second: &[u8]) -> io::Result<()> {
    let mut slices = [IoSlice::new(first), IoSlice::new(second)];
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
    if let Ok(dir) = File::open(path) {
        let _ = dir.sync_all();
    }
}

/// Removes a file that may already be gone.
pub fn remove(path: &Path) -> Result<()> {
    optional(fs::remove_file(path)).cannot("remove", path)?;
    Ok(())
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// The name and the path of everything in a directory, sorted by name. A missing directory is
/// empty.
pub fn list(dir: &Path) -> Result<Vec<(String, PathBuf)>> {
    let Some(entries) = optional(fs::read_dir(dir)).cannot("read", dir)? else {
        return Ok(Vec::new());
    };

    let mut named = Vec::new();
    for entry in entries.flatten() {
        // A name that is not Unicode is none of ours.
        if let Ok(name) = entry.file_name().into_string() {
            named.push((name, entry.path()));
        }
    }
    named.sort();
    Ok(named)
}

/// The bytes of all files below a directory.
pub fn size_below(dir: &Path) -> u64 {
    let mut bytes = 0;
    for (_, path) in list(dir).unwrap_or_default() {
        let Ok(metadata) = fs::symlink_metadata(&path) else {
            continue;
        };
        if metadata.is_dir() {
            bytes += size_below(&path);
        } else {
            bytes += metadata.len();
        }
    }
    bytes
}

/// The time since a file last changed.
pub(crate) fn age(path: &Path) -> Option<Duration> {
    let modified = fs::metadata(path).ok()?.modified().ok()?;
    modified.elapsed().ok()
}

/// Whether a file is known to have been unchanged for longer than this.
pub(crate) fn is_older_than(path: &Path, limit: Duration) -> bool {
    age(path).is_some_and(|age| age > limit)
}

/// What to do when another process holds a lock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contention {
    /// Wait for it.
    Wait,
    /// Leave the work to the holder.
    Yield,
}

/// Takes an exclusive lock that lasts until the file is dropped or the process dies. `None` means
/// it is taken.
pub fn lock_file(path: &Path, contention: Contention) -> Result<Option<File>> {
    let file = private().open(path).cannot("open", path)?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => match contention {
            Contention::Wait => file.lock().cannot("lock", path)?,
            Contention::Yield => return Ok(None),
        },
        Err(TryLockError::Error(error)) => return Err(error).cannot("lock", path),
    }
    Ok(Some(file))
}

/// Whether a living process holds the lock.
pub fn is_locked(path: &Path) -> bool {
    let Ok(file) = File::open(path) else {
        return false;
    };
    // A shared lock is tried, so that two processes that ask at once do not take each other for the
    // holder.
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}
