//! What a snapshot does for many files of a bucket at once, since each request is mostly waiting.

use std::sync::Mutex;
use std::thread;

use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::stable_hash;

use super::{Snapshot, make_index};
use crate::files::{self, Durability};
use crate::store::StoreDir;
use crate::store::day::{self, DataFile, FilePlace};
use crate::system::{lock, waiting_for};

const PARALLEL_REQUESTS: usize = 8;

impl Snapshot {
    /// Makes the indexes that a day's files lack. What fails here fails again when the index is asked,
    /// and is reported then.
    pub(super) fn index_day_of_bucket(&self, day: &str) {
        if !self.indexed_days.borrow_mut().insert(day.into()) {
            return;
        }
        let store = &self.store;
        let mut missing: Vec<&DataFile> =
            self.files.iter().filter(|file| file.day == day).collect();
        missing.retain(|file| !file.index_path(store).exists());
        if missing.is_empty() {
            return;
        }

        let what = format!("the index of {day}, which is made once on each machine");
        waiting_for(what, || {
            in_parallel(&missing, |file| make_index(store, file).map(drop));
        });
    }

    /// Copies the files of a bucket into a store on the disk, for a reader that knows only those.
    pub fn download_into(&self, copy: &StoreDir) {
        let download = |file: &&DataFile| {
            let FilePlace::Bucket(object) = &file.place else {
                return Ok(());
            };
            let bytes = object.read(0..object.facts.bytes)?;

            // Two prefixes may each have a file of this name.
            let hash = stable_hash(object.facts.key.as_bytes());
            let prefix = StoreDir::new(copy.dir().join(format!("{hash:016x}")));
            let is_name_unique = file.has_name_of_ours();
            let place = if is_name_unique { copy } else { &prefix };

            files::create_dir(&day::day_dir(place, &file.day))?;
            files::replace(
                &day::file_path(place, &file.day, &file.stem),
                &bytes,
                Durability::Process,
            )
        };

        let files = Vec::from_iter(&self.files);
        let what = format!("a copy of {} files from {}", files.len(), self.store.name());
        for problem in waiting_for(what, || in_parallel(&files, download)) {
            self.note_problem(&problem);
        }
    }
}

/// Does some work for each item, and returns the failures.
fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Vec<Error> {
    let waiting = Mutex::new(items.iter());
    let failures = Mutex::new(Vec::new());
    let next_item = || lock(&waiting).next();
    let work_through = || {
        while let Some(item) = next_item() {
            let failure = work(item).err();
            lock(&failures).extend(failure);
        }
    };

    thread::scope(|scope| {
        for _ in 1..PARALLEL_REQUESTS.min(items.len()) {
            // With fewer threads it only takes longer.
            let _ = thread::Builder::new().spawn_scoped(scope, work_through);
        }
        work_through();
    });
    std::mem::take(&mut lock(&failures))
}
