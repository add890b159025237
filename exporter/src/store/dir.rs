//! Where a store is, and what lies in its directory.
//!
//! | Name | Holds |
//! |---|---|
//! | `spans/date=DAY/` | the Parquet files of one UTC day |
//! | `index/DAY/` | an index for each of them, which is only a cache |
//! | `journal/` | a journal for each writer that has not finished |
//! | `uploads/` | for each bucket, which files have yet to go up |
//! | `losses/` | what finished writers could not deliver, for `status` |
//! | `announced/` | for each service, the last notice that it gave on stderr |
//! | `retention/` | for each service, what it has asked to keep |
//! | `traces/` | for each recent conversation whose traces are grouped, which trace it has now |
//! | `proxies/` | what each proxied server calls itself, and the recordings under way behind a proxy |
//! | `readers.lock` | a lock that readers share, and that whoever removes files holds alone |
//! | `upkeep.lock`, `upkeep.tmp/` | the right to rewrite or import files, which locks `spans/` too, and the holder's files in the making |
//! | `session.key` | the secret from which session ids are derived |
//!
//! A store in a bucket has such a directory too, in the user's cache, for its indexes and scratch files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;
use mcp_trace_core::units;

use super::compact::{self, Compacted};
use super::day;
use super::file::{Effort, FileWriter};
use super::in_bucket;
use super::tidy::{self, MergeBudget};
use super::upkeep::Upkeep;
use crate::bucket::{self, Bucket};
use crate::encryption::StoreKeys;
use crate::files::{self, BoundedFile, Contention};
use crate::journal::{JournalDir, Listing};
use crate::system;

/// How much [`StoreDir::add`] holds before it writes.
const MAX_GATHERED_BYTES: usize = 32 << 20;

/// A file of [`StoreDir::add`] that is not yet in the store.
struct WrittenFile {
    day: String,
    path: PathBuf,
    stem: String,
}

// After a failure, such as a full disk, it must not go on taking room. After a success it has been
// moved into the store, and there is nothing to remove.
impl Drop for WrittenFile {
    fn drop(&mut self) {
        let _ = files::remove(&self.path);
    }
}

/// A store's directory. Nothing is created or opened until it is needed.
#[derive(Clone, Debug)]
pub struct StoreDir {
    pub(super) dir: PathBuf,
    keys: StoreKeys,
    /// Where the Parquet files are, if not in the directory.
    bucket: Option<Arc<Bucket>>,
}

impl StoreDir {
    /// The store in this directory, with the keys that the environment gives.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        Self::with_keys(dir, StoreKeys::from_env())
    }

    /// The store in this directory, with these keys.
    pub fn with_keys(dir: impl Into<PathBuf>, keys: StoreKeys) -> Self {
        let dir = dir.into();
        // A server may change its working directory while it runs.
        Self {
            dir: std::path::absolute(&dir).unwrap_or(dir),
            keys,
            bucket: None,
        }
    }

    /// The store in a directory or at a bucket's URL, with the keys that the environment gives.
    pub fn at(place: PathBuf) -> Result<Self> {
        if !bucket::is_url(&place) {
            return Ok(Self::new(place));
        }
        let bucket = Bucket::at(&place.to_string_lossy(), &system::variable)?;
        let cache = dirs::cache_dir()
            .ok_or("this user has no home directory")
            .context("cannot place the cache for a bucket")?;
        let mut store = Self::new(cache.join("mcp-trace").join("buckets").join(bucket.id()));
        store.bucket = Some(Arc::new(bucket));
        Ok(store)
    }

    /// The store at the place given, else in `MCP_TRACE_DIR`, else the default one. Fails if
    /// a key was given that cannot be used.
    pub fn chosen(dir: Option<PathBuf>) -> Result<Self> {
        let store = Self::at(Self::chosen_place(dir)?)?;
        store.keys.check()?;
        Ok(store)
    }

    /// The directory or the URL of that store.
    pub fn chosen_place(dir: Option<PathBuf>) -> Result<PathBuf> {
        match dir.or_else(dir_from_environment) {
            Some(dir) => Ok(files::expand_home(dir)),
            None => Self::default_dir(),
        }
    }

    /// `mcp-trace` in the platform's data directory.
    pub fn default_dir() -> Result<PathBuf> {
        let data_dir = dirs::data_local_dir()
            .ok_or("this user has no home directory; set MCP_TRACE_DIR")
            .context("cannot place the store")?;
        Ok(data_dir.join("mcp-trace"))
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What messages call the store: its directory, or its bucket's URL.
    pub fn name(&self) -> String {
        match &self.bucket {
            Some(bucket) => bucket.url(),
            None => self.dir.display().to_string(),
        }
    }

    /// Whether its files are in a bucket.
    pub fn is_in_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    pub(super) fn bucket(&self) -> Option<&Arc<Bucket>> {
        self.bucket.as_ref()
    }

    /// Does some work on the store. In a bucket, where nobody can hold a lock, it is done again if
    /// another process has replaced files under it, and fails if an outage kept it from reading some.
    pub fn until_undisturbed<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        match &self.bucket {
            Some(bucket) => bucket.until_undisturbed(work),
            None => work(),
        }
    }

    /// The keys for its files.
    pub fn keys(&self) -> &StoreKeys {
        &self.keys
    }

    /// Whether what is written from here is encrypted.
    pub fn is_encrypting(&self) -> bool {
        self.keys.current().is_some()
    }

    pub(crate) fn journals(&self) -> Result<Listing<JournalDir>> {
        JournalDir::find_all(&self.dir, &self.keys)
    }

    pub(super) fn spans_dir(&self) -> PathBuf {
        self.dir.join("spans")
    }

    pub(super) fn index_dir(&self) -> PathBuf {
        self.dir.join("index")
    }

    /// Readers share this lock, and whoever removes files holds it alone.
    pub(super) fn readers_lock_path(&self) -> PathBuf {
        self.dir.join("readers.lock")
    }

    pub(super) fn upkeep_lock_path(&self) -> PathBuf {
        self.dir.join("upkeep.lock")
    }

    /// Keeps readers away for as long as the file is held. `None` means that there are some.
    pub(super) fn lock_readers_out(&self, contention: Contention) -> Result<Option<File>> {
        let holder = "a query or another reader of the store to end";
        files::lock_file(&self.readers_lock_path(), contention, holder)
    }

    /// Whether anything has ever been recorded here. A store that cannot be looked at may have rows.
    pub fn exists(&self) -> bool {
        self.is_in_bucket() || self.has_spans_dir()
    }

    pub(super) fn has_spans_dir(&self) -> bool {
        files::is_dir(&self.spans_dir()).unwrap_or(true)
    }

    /// Creates the store if it is missing.
    pub(crate) fn create(&self) -> Result<()> {
        let is_new = !self.has_spans_dir();
        files::create_dir(&self.spans_dir())?;
        if is_new {
            // A reader that may not write, or `prune` on a full disk, could not create these.
            let _ = files::private().open(self.readers_lock_path());
            let _ = files::private().open(self.upkeep_lock_path());
        }
        Ok(())
    }

    /// The secret from which session ids are derived. A store that has none yet keeps `fresh` as
    /// its own.
    ///
    /// A request may be waiting, so no lock is taken. Processes that come at once each append their
    /// own, and all go by the first.
    pub fn session_key(&self, fresh: [u8; 16]) -> Result<[u8; 16]> {
        let path = self.dir.join("session.key");
        let stored = || -> Result<_> {
            Ok(files::read(&path)?.and_then(|bytes| bytes.first_chunk().copied()))
        };
        if let Some(key) = stored()? {
            return Ok(key);
        }

        let file = files::private().append(true).open(&path);
        let mut file = BoundedFile::new(file.cannot("open", &path)?);
        file.write_all(&fresh).cannot("write", &path)?;
        Ok(stored()?.unwrap_or(fresh))
    }

    /// Writes finished rows straight to Parquet, in files of their days. Returns their
    /// number.
    pub fn add(&self, records: impl IntoIterator<Item = Record>) -> Result<u64> {
        self.create()?;
        let mut days = BTreeMap::<i64, Vec<Record>>::new();
        let mut gathered_bytes = 0;
        let mut written = Vec::new();
        let mut count = 0;
        for mut record in records {
            record.make_storable();
            gathered_bytes += record.weight();
            let day_number = record.start_time.div_euclid(units::DAY);
            days.entry(day_number).or_default().push(record);
            count += 1;

            if gathered_bytes > MAX_GATHERED_BYTES {
                written.extend(self.write_days(std::mem::take(&mut days))?);
                gathered_bytes = 0;
            }
        }
        written.extend(self.write_days(days)?);

        // None goes in before all are written, so that a failure leaves no half of a session.
        for file in written {
            self.take_in(&file.day, &file.path, &file.stem)?;
        }
        Ok(count)
    }

    fn write_days(&self, days: BTreeMap<i64, Vec<Record>>) -> Result<Vec<WrittenFile>> {
        // One file is open at a time, since there may be more days than a process may open files.
        let key = self.keys.current();
        let name = unique_name();
        let stem = day::stem_with_key(&format!("i{name}"), key);
        let mut written = Vec::new();
        for (day_number, rows) in days {
            let day = units::day(day_number * units::DAY);
            let temporary = self.spans_dir().join(format!(".{day}_{name}.tmp"));
            let mut writer = FileWriter::create(temporary, Effort::Usual, key)?;
            for row in rows {
                writer.push(row)?;
            }
            written.push(WrittenFile {
                day,
                path: writer.finish()?,
                stem: stem.clone(),
            });
        }
        Ok(written)
    }

    fn take_in(&self, day: &str, finished: &Path, stem: &str) -> Result<()> {
        let Some(bucket) = &self.bucket else {
            return day::move_in(self, day, finished, stem);
        };
        let bytes = std::fs::read(finished).cannot("read", finished);
        files::remove(finished)?;
        Ok(in_bucket::upload(bucket, day, stem, bytes?.into())?)
    }

    /// Runs `work` while no other process imports, merges or removes files. What it finds missing
    /// is then still missing when it adds it. For a bucket that holds only among the processes of
    /// this machine.
    pub fn exclusively<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.create()?;
        let _upkeep = Upkeep::begin(self, Contention::Wait)?;
        work()
    }

    /// Merges every day's files, today's too, and gives them all the current key. Before each merge, `progress` is given the day and
    /// the number of files.
    pub fn compact(&self, mut progress: impl FnMut(&str, usize)) -> Result<Compacted> {
        let mut compacted = Compacted::default();
        self.with_upkeep(|upkeep| {
            // An earlier attempt may have met files that were only being replaced.
            compacted.problems.clear();
            compact::merge_all_files(upkeep, &mut progress, &mut compacted)
        })?;
        Ok(compacted)
    }

    /// Finishes the swaps in a bucket that were interrupted. Readers no longer see the files that
    /// those replace, but the rows are there until then.
    pub fn finish_swaps_in_bucket(&self) -> Result<()> {
        if self.is_in_bucket() {
            self.with_upkeep(|_| Ok(()))?;
        }
        Ok(())
    }

    /// Runs a command's work with the right to rewrite and remove files, unless there is no store.
    /// In a bucket it may be run several times.
    pub(crate) fn with_upkeep<T: Default>(
        &self,
        mut work: impl FnMut(&Upkeep<'_>) -> Result<T>,
    ) -> Result<T> {
        if !self.exists() {
            return Ok(T::default());
        }
        self.create()?;
        self.until_undisturbed(|| match Upkeep::begin(self, Contention::Wait)? {
            Some(upkeep) => work(&upkeep),
            None => Ok(T::default()),
        })
    }

    /// Merges small files where many have gathered, unless another process is at it.
    pub(crate) fn merge_small_files(&self) -> Result<()> {
        if let Some(upkeep) = Upkeep::begin(self, Contention::Yield)? {
            tidy::merge_small_files(&upkeep, MergeBudget::USUAL)?;
        }
        Ok(())
    }
}

fn dir_from_environment() -> Option<PathBuf> {
    let dir = std::env::var_os("MCP_TRACE_DIR")?;
    if dir.is_empty() {
        return None;
    }
    Some(dir.into())
}
