//! What a living writer keeps in place around its segments: the directory, its lock, the marks and
//! the header. Whatever of these someone removes is made again.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;

use super::dir::JournalDir;
use super::marks::MarksFile;
use super::unwritten::Unwritten;
use crate::files::{DirLock, DiskSpace};

/// Runs before a journal's directory is created: at the start, and again if someone removes it.
pub(crate) type BeforeCreate = Box<dyn Fn() -> Result<()> + Send>;

pub(super) struct Presence {
    dir: JournalDir,
    before_create: BeforeCreate,
    /// Shows other processes that this one lives.
    lock: Option<DirLock>,
    marks: Option<MarksFile>,
    /// Whether other processes have ever been able to see the journal.
    was_visible: bool,
}

impl Presence {
    pub(super) fn new(dir: JournalDir, before_create: BeforeCreate) -> Self {
        Self {
            dir,
            before_create,
            lock: None,
            marks: None,
            was_visible: false,
        }
    }

    /// Puts in place whatever is missing, and has `add_segment` run before the journal is visible.
    pub(super) fn restore<T>(&mut self, add_segment: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.marks.is_some() && self.dir.has_writers_files() {
            return add_segment();
        }

        (self.before_create)()?;
        let store = self.dir.store_path();
        if !DiskSpace::at(store).allows_new_journal() {
            bail!("the disk of {} is too full for a journal", store.display());
        }
        if self.lock.is_none() || !self.dir.is_locked() {
            self.lock = Some(self.dir.create_locked()?);
        }
        self.marks = Some(MarksFile::create(&self.dir.path)?);
        // Later it is for the Parquet thread to say where the cursor stands.
        if !self.was_visible {
            self.dir.save_first_cursor()?;
        }
        let segment = add_segment()?;

        // Nobody looks at a journal without a header, so it comes last.
        self.dir.header.write(&self.dir.path)?;
        self.was_visible = true;
        Ok(segment)
    }

    /// Has the marks say what is lost if the process dies now.
    pub(super) fn save_marks(&mut self, unwritten: &Unwritten) {
        let Some(marks) = &mut self.marks else {
            return;
        };
        if marks.save(&unwritten.marks(marks.capacity())).is_err() {
            self.marks = None;
        }
    }

    /// Lets the writer count as dead.
    pub(super) fn leave(&mut self) {
        self.marks = None;
        if let Some(lock) = self.lock.take() {
            lock.release();
        }
    }

    /// Closes this process's copy of the lock, which leaves it with the parent of a forked one.
    pub(super) fn leave_to_parent(&mut self) {
        self.lock = None;
    }
}
