//! A view of the store in which every row appears exactly once, whatever writers do meanwhile.

#[cfg(feature = "arrow")]
mod batches;
mod bucket;
mod calls;
mod conversations;
mod doubles;
mod prefixes;
mod summaries;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};

#[cfg(feature = "arrow")]
pub use batches::BatchReader;

use super::StoreDir;
use super::columns::Projection;
use super::day::{DataFile, FilePlace};
use super::index::{self, BuiltIndex, Index, session_key, trace_key};
use super::listing::{FileListing, Reach, list_files};
use crate::encryption::{StoreKey, StoreKeys};
use crate::files::{self, Contention, DiskSpace};
use crate::journal::{Listing, UnstoredRows};
use doubles::Doubles;

/// A time shortly before the year 10000, from which on dates do not sort as text.
const LATEST_SORTABLE_TIME: Micros = 2_900_000 * units::DAY;

/// The store's rows at one moment. On a disk, no file is removed while a snapshot exists. In a
/// bucket one may be, so work there goes through [`StoreDir::read`].
///
/// A file or a journal that cannot be read does not fail a question. It is left out of the answer,
/// and named in [`problems`](Self::problems).
pub struct Snapshot {
    store: StoreDir,
    /// The oldest day first.
    pub(super) files: Vec<DataFile>,
    /// Copies of those under other prefixes, which do not count.
    pub(super) copies: Vec<DataFile>,
    journals: Vec<UnstoredRows>,
    /// For each key that some rows need and that was not given, the error that says so.
    missing_keys: Vec<Error>,
    problems: RefCell<BTreeSet<String>>,
    /// A Parquet file that is in no day's folder, if one was seen.
    stray: Option<PathBuf>,
    /// The days of a bucket whose missing indexes have been made.
    indexed_days: RefCell<BTreeSet<String>>,
    doubles: OnceCell<Doubles>,
    _readers_lock: Option<File>,
}

/// Parquet files that are read in the same way.
pub struct FileGroup<'a> {
    /// What they are encrypted with.
    pub key: Option<&'a StoreKey>,
    /// Their paths.
    pub paths: Vec<&'a Path>,
}

impl StoreDir {
    /// Opens the store for reading. A missing one is empty.
    pub fn snapshot(&self) -> Result<Snapshot> {
        self.open_snapshot(Contention::Wait, Reach::EveryPrefix, UnstoredRows::of_store)
    }

    /// Does some work on a snapshot, and in a bucket on a new one if files were replaced meanwhile.
    pub fn read<T>(&self, mut work: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        self.until_undisturbed(|| {
            let snapshot = self.snapshot()?;
            snapshot.check_prefixes();
            work(&snapshot)
        })
    }

    /// The same for a request that a server is answering, which must wait for no other process. If
    /// files are being removed just then, one that goes while it is read becomes a problem.
    pub fn snapshot_at_once(&self) -> Result<Snapshot> {
        self.open_snapshot(Contention::Yield, Reach::Own, UnstoredRows::of_store)
    }

    /// All the Parquet files, and no journal.
    pub(super) fn snapshot_of_files(&self) -> Result<Snapshot> {
        self.open_snapshot(Contention::Wait, Reach::Own, |_, _| Ok(Listing::empty()))
    }

    fn open_snapshot(
        &self,
        contention: Contention,
        reach: Reach,
        open_journals: impl FnOnce(&Path, &StoreKeys) -> Result<Listing<UnstoredRows>>,
    ) -> Result<Snapshot> {
        let holder = "another process to finish replacing files";
        let mut readers_lock = None;
        if self.has_spans_dir() {
            readers_lock = files::lock_shared(&self.readers_lock_path(), contention, holder);
        }

        // Journals come first. Rows only move from journals to files, so none slips through.
        let journals = open_journals(self.dir(), self.keys())?;
        let FileListing {
            found: mut files,
            copies,
            mut locked,
            problems: unread_folders,
            stray,
        } = list_files(self, reach)?;
        for journal in &journals.found {
            files.retain(|file| !journal.repeats_file(&file.stem));
        }

        locked.extend(journals.locked);
        let missing_keys: Vec<Error> = locked.iter().map(|key| self.keys().explain(key)).collect();
        let problems = journals
            .problems
            .iter()
            .chain(&unread_folders)
            .chain(&missing_keys)
            .map(Error::to_string)
            .collect();
        Ok(Snapshot {
            store: self.clone(),
            files,
            copies,
            journals: journals.found,
            missing_keys,
            problems: RefCell::new(problems),
            stray,
            indexed_days: RefCell::default(),
            doubles: OnceCell::new(),
            _readers_lock: readers_lock,
        })
    }
}

impl Snapshot {
    /// The store that it is a view of.
    pub fn store(&self) -> &StoreDir {
        &self.store
    }

    /// The size of all that is in the store's directory, or of the Parquet files in its bucket.
    pub fn store_bytes(&self) -> u64 {
        if self.store.is_in_bucket() {
            return self.files.iter().map(DataFile::bytes).sum();
        }
        files::size_below(self.store.dir())
    }

    /// The number of Parquet files under other prefixes of a directory, which are only read.
    pub fn files_of_other_machines(&self) -> usize {
        let is_theirs = |file: &&DataFile| matches!(file.place, FilePlace::OtherPrefix);
        self.files.iter().filter(is_theirs).count()
    }

    /// What could not be read so far, each named once.
    pub fn problems(&self) -> Vec<String> {
        self.problems.borrow().iter().cloned().collect()
    }

    /// Fails if a key is missing for some rows. What rewrites the store or vouches for it asks this.
    pub fn check_all_keys(&self) -> Result<()> {
        match self.missing_keys.first() {
            Some(error) => Err(error.clone()),
            None => Ok(()),
        }
    }

    /// Fails if a key is missing for all rows. The store would otherwise pass for empty.
    pub fn check_some_key(&self) -> Result<()> {
        if self.files.is_empty() && self.journals.is_empty() {
            return self.check_all_keys();
        }
        Ok(())
    }

    /// Fails if there is something here, and none of it could be read. That is no empty store. It is
    /// asked after the work, which finds the problems.
    pub fn check_some_readable(&self) -> Result<()> {
        let has_problems = !self.problems.borrow().is_empty();
        let has_only_strays = self.files.is_empty() && self.stray.is_some();
        if !(has_problems || has_only_strays) || !self.journals.is_empty() {
            return Ok(());
        }
        let has_rows = |file: &DataFile| {
            self.ask(file, Index::summaries)
                .is_some_and(|all| !all.is_empty())
        };
        if self.files.iter().any(has_rows) {
            return Ok(());
        }

        let store = self.store.name();
        match &self.stray {
            Some(stray) if !has_problems => bail!(
                "{store} has no Parquet file in a folder named date=DAY, but it has {}; \
                 `mcp-trace import` takes such a file from a disk",
                stray.display()
            ),
            _ => bail!("nothing in {store} could be read"),
        }
    }

    fn note_problem(&self, problem: &Error) {
        self.problems.borrow_mut().insert(problem.to_string());
    }

    fn ok_or_note<T>(&self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(problem) => {
                self.note_problem(&problem);
                None
            }
        }
    }

    /// How many of the Parquet files are encrypted.
    pub fn encrypted_files(&self) -> usize {
        self.files.iter().filter(|file| file.key.is_some()).count()
    }

    /// The day of each Parquet file, the oldest first.
    pub fn file_days(&self) -> Vec<&str> {
        self.files.iter().map(|file| file.day.as_str()).collect()
    }

    /// The Parquet files that pass their checksums, by their key, for a reader that knows nothing of
    /// those. The others become problems, and `visit_rescued` is given the rows that are sound in
    /// them.
    pub fn sound_files(&self, mut visit_rescued: impl FnMut(Record)) -> Vec<FileGroup<'_>> {
        let mut sound = Vec::new();
        for file in &self.files {
            let Some(parquet) = self.ok_or_note(file.open()) else {
                continue;
            };
            if self.ok_or_note(parquet.verify()).is_some() {
                sound.push(file);
            } else {
                self.ok_or_note(parquet.scan(Projection::All, |_, row| visit_rescued(row)));
            }
        }
        group_by_key(sound)
    }

    /// The Parquet files that are ours by their names, by their key and without a look into any.
    pub fn unchecked_files(&self) -> Vec<FileGroup<'_>> {
        group_by_key(self.files.iter().filter(|file| file.has_name_of_ours()))
    }

    /// Gives `visit` every row, in no order. Before each file, `progress` is given its day.
    pub fn visit_all(&self, mut progress: impl FnMut(&str), mut visit: impl FnMut(Record)) {
        for file in &self.files {
            progress(&file.day);
            if let Some(parquet) = self.ok_or_note(file.open()) {
                self.ok_or_note(parquet.scan(Projection::All, |_, record| visit(record)));
            }
        }
        self.visit_journal_rows(visit);
    }

    /// Whether a writer has a journal here, in which its open sessions may yet go on or end.
    pub fn has_journal_of(&self, writer_id: &str) -> bool {
        let mut journals = self.journals.iter();
        journals.any(|journal| journal.writer_id() == writer_id)
    }

    /// Gives `visit` the rows that are still in journals.
    pub fn visit_journal_rows(&self, mut visit: impl FnMut(Record)) {
        for journal in &self.journals {
            for problem in journal.visit(&mut visit) {
                self.note_problem(&problem);
            }
        }
    }

    /// Answers a question from a file's index, which is made first if it is missing or damaged.
    pub(super) fn ask<T>(
        &self,
        file: &DataFile,
        mut question: impl FnMut(&mut Index) -> Option<T>,
    ) -> Option<T> {
        if self.store.is_in_bucket() {
            self.index_day_of_bucket(&file.day);
        }
        let file_bytes = self.ok_or_note(file.exact_bytes())?;
        let index_path = file.index_path(&self.store);
        if let Some(mut index) = Index::open(&index_path, file.key.as_ref(), file_bytes)
            && let Some(answer) = question(&mut index)
        {
            return Some(answer);
        }

        let built = self.ok_or_note(make_index(&self.store, file))?;
        if let Some(damage) = &built.damage {
            self.note_problem(damage);
        }
        question(&mut Index::from_bytes(built.bytes, file_bytes)?)
    }

    /// Gives `visit` the rows of each row group that may hold one of the keys, and all rows of the
    /// journals. The caller picks the ones that it wants. Returns whether any such group was damaged.
    fn visit_candidates(
        &self,
        keys: RangeInclusive<u64>,
        projection: Projection,
        mut visit: impl FnMut(Record),
    ) -> bool {
        let mut met_damage = false;
        for file in &self.files {
            let groups = self.ask(file, |index| index.groups(&keys));
            let groups = groups.unwrap_or_default();
            if groups.is_empty() {
                continue;
            }
            let Some(parquet) = self.ok_or_note(file.open()) else {
                met_damage = true;
                continue;
            };
            for group in groups.into_iter().filter(|&group| group < parquet.groups()) {
                let records = self.ok_or_note(parquet.read_group(group, projection));
                met_damage |= records.is_none();
                for record in records.unwrap_or_default() {
                    visit(record);
                }
            }
        }
        self.visit_journal_rows(visit);
        met_damage
    }

    /// The traces in a range of ids, each with the sessions that it passes through.
    pub fn traces(&self, ids: RangeInclusive<TraceId>) -> BTreeMap<TraceId, BTreeSet<String>> {
        let keys = trace_key(*ids.start())..=trace_key(*ids.end());
        let projection = Projection::Only(&["trace_id", "session_id"]);
        let mut traces = BTreeMap::<TraceId, BTreeSet<String>>::new();
        self.visit_candidates(keys, projection, |record| {
            if ids.contains(&record.key.trace) {
                let sessions = traces.entry(record.key.trace).or_default();
                sessions.insert(record.session().to_owned());
            }
        });
        traces
    }

    /// Gives `visit` the rows of a session, in no order. The projection must include `session_id`.
    /// Returns whether a part of a file that holds some of them could not be read.
    pub fn visit_session(
        &self,
        id: &str,
        projection: Projection,
        mut visit: impl FnMut(Record),
    ) -> bool {
        let key = session_key(id);
        self.visit_candidates(key..=key, projection, |record| {
            if record.session() == id {
                visit(record);
            }
        })
    }

    /// The rows of a session, in no order.
    pub fn session(&self, id: &str) -> Vec<Record> {
        let mut rows = Vec::new();
        self.visit_session(id, Projection::All, |row| rows.push(row));
        rows
    }

    /// A number that is another once rows of a session have come, changed or gone. It takes no
    /// look into a Parquet file, since one that is rewritten gets another name or size.
    pub fn session_stamp(&self, id: &str) -> u64 {
        let key = session_key(id);
        let mut hasher = DefaultHasher::new();
        for file in &self.files {
            let groups = self.ask(file, |index| index.groups(&(key..=key)));
            if groups.is_some_and(|groups| !groups.is_empty()) {
                file.path.hash(&mut hasher);
                file.bytes().hash(&mut hasher);
            }
        }

        // A journal gives its open calls in no fixed order, so their hashes are added up.
        let mut stamp = hasher.finish();
        self.visit_journal_rows(|row| {
            if row.session() == id {
                let mut hasher = DefaultHasher::new();
                row.key.hash(&mut hasher);
                row.status.hash(&mut hasher);
                row.weight().hash(&mut hasher);
                stamp = stamp.wrapping_add(hasher.finish());
            }
        });
        stamp
    }

    /// The files of the days that the times touch.
    fn files_within(&self, times: &RangeInclusive<Micros>) -> Vec<&DataFile> {
        let day_of = |time: Micros| units::day(time.clamp(0, LATEST_SORTABLE_TIME));
        let days = day_of(*times.start())..=day_of(*times.end());
        self.files
            .iter()
            .filter(|file| days.contains(&file.day))
            .collect()
    }
}

fn group_by_key<'a>(files: impl IntoIterator<Item = &'a DataFile>) -> Vec<FileGroup<'a>> {
    let mut groups = BTreeMap::new();
    for file in files {
        let key = file.key.as_ref();
        let paths = Vec::new();
        let group = groups
            .entry(key.map(StoreKey::id))
            .or_insert(FileGroup { key, paths });
        group.paths.push(&file.path);
    }
    groups.into_values().collect()
}

/// Makes a file's index, and saves it if it is whole and there is room.
fn make_index(store: &StoreDir, file: &DataFile) -> Result<BuiltIndex> {
    let built = index::build(&file.open()?, file.exact_bytes()?);
    let has_room = DiskSpace::at(store.dir()).above_reserve() > built.bytes.len() as u64;
    if built.damage.is_none() && has_room {
        // A reader that may not write here does without the cache.
        let _ = index::save(&file.index_path(store), &built.bytes, file.key.as_ref());
    }
    Ok(built)
}
