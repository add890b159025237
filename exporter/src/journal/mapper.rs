//! The thread that makes mapped segments and closes them, since both are slow.
//!
//! No request waits for it: until a mapped segment is ready, entries are appended to a plain file.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, thread};

use super::mapped::MappedSegment;
use crate::files;
use crate::system::lock;

/// Readers ignore a file of this name.
const SPARE_FILE: &str = "spare.tmp";
/// How long a segment that nobody takes is kept ready. It must outlast the pause between two rounds
/// of Parquet.
const SPARE_LIFETIME: Duration = Duration::from_secs(10);

enum MapperJob {
    Prepare { bytes: usize },
    Close(MappedSegment),
}

/// The handle of the thread, which ends when this is dropped.
pub(super) struct Mapper {
    jobs: Sender<MapperJob>,
    spare: Arc<SpareSegment>,
}

impl Mapper {
    /// Returns `None` if no thread can be started.
    pub(super) fn start(journal: &Path) -> Option<Self> {
        let (jobs, queue) = mpsc::channel();
        let spare = Arc::new(SpareSegment {
            path: journal.join(SPARE_FILE),
            segment: Mutex::new(None),
            is_ready: AtomicBool::new(false),
        });

        let thread_spare = spare.clone();
        thread::Builder::new()
            .name("mcp-trace-mapper".into())
            .spawn(move || run_jobs(&queue, &thread_spare))
            .ok()?;
        Some(Self { jobs, spare })
    }

    /// Has a segment made, unless one is ready.
    pub(super) fn prepare(&self, bytes: usize) {
        let _ = self.jobs.send(MapperJob::Prepare { bytes });
    }

    pub(super) fn is_ready(&self) -> bool {
        self.spare.is_ready()
    }

    /// Takes the segment that is ready, if there is one, and gives its file its final name.
    pub(super) fn take(&self, name: &Path) -> Option<MappedSegment> {
        self.spare.take(|path| fs::rename(path, name))
    }

    pub(super) fn close(&self, segment: MappedSegment) {
        let _ = self.jobs.send(MapperJob::Close(segment));
    }
}

fn run_jobs(queue: &Receiver<MapperJob>, spare: &SpareSegment) {
    loop {
        let timeout = if spare.is_ready() {
            SPARE_LIFETIME
        } else {
            Duration::MAX
        };
        match queue.recv_timeout(timeout) {
            Ok(MapperJob::Prepare { bytes }) => spare.prepare(bytes),
            Ok(MapperJob::Close(segment)) => segment.close(),
            Err(RecvTimeoutError::Timeout) => spare.discard(),
            Err(RecvTimeoutError::Disconnected) => {
                spare.discard();
                return;
            }
        }
    }
}

/// The segment that is to be written next.
struct SpareSegment {
    path: PathBuf,
    segment: Mutex<Option<MappedSegment>>,
    /// Whether there is one, which each entry can ask without taking the lock.
    is_ready: AtomicBool,
}

impl SpareSegment {
    fn is_ready(&self) -> bool {
        self.is_ready.load(Relaxed)
    }

    fn prepare(&self, bytes: usize) {
        if lock(&self.segment).is_some() {
            return;
        }
        let Ok(created) = MappedSegment::create(&self.path, bytes) else {
            // Plain files serve as well, and report what is wrong with the disk.
            let _ = files::remove(&self.path);
            return;
        };

        let mut slot = lock(&self.segment);
        *slot = Some(created);
        self.is_ready.store(true, Relaxed);
    }

    /// Takes the segment, and has its file moved away under the lock, so that no new spare replaces
    /// the file first.
    fn take(&self, move_away: impl FnOnce(&Path) -> io::Result<()>) -> Option<MappedSegment> {
        let mut slot = lock(&self.segment);
        self.is_ready.store(false, Relaxed);

        let segment = slot.take()?;
        move_away(&self.path).ok()?;
        Some(segment)
    }

    fn discard(&self) {
        self.take(|path| fs::remove_file(path));
    }
}
