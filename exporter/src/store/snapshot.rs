//! A view of the store in which every row appears exactly once, whatever writers do meanwhile.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;

use bytes::Bytes;

use super::StoreDir;
use super::columns::Projection;
use super::day::{DataFile, list_files};
use super::file::ParquetFile;
use super::index::{self, CallFacts, Index, session_key};
use super::summary::Summary;
use crate::files::{self, Durability};
use crate::journal::{Cursor, JournalDir, Output, Position, Segment};
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};

/// The rows of one journal that are not yet in Parquet.
struct JournalView {
    dir: JournalDir,
    lives: bool,
    cursor: Bytes,
    /// Files from this batch on hold rows that the segments here hold too.
    batch: u64,
    segments: Vec<Segment>,
}

impl JournalView {
    fn open(dir: JournalDir) -> Result<Self> {
        let lives = dir.writer_lives();
        let mut cursor = dir.cursor(Output::Parquet)?;
        loop {
            let mut segments = dir.segments(cursor.position, Position::FINISHED)?;
            segments.iter_mut().try_for_each(Segment::pin)?;
            // If the cursor has moved, segments behind the old one may have gone before they were opened.
            let again = dir.cursor(Output::Parquet)?;
            if again.batch == cursor.batch {
                return Ok(Self {
                    lives,
                    cursor: cursor.encode(),
                    batch: cursor.batch,
                    segments,
                    dir,
                });
            }
            cursor = again;
        }
    }

    fn covers(&self, file: &DataFile) -> bool {
        let batch = file
            .stem
            .strip_prefix(&self.dir.header.writer_id)
            .and_then(|rest| rest.strip_prefix('-'));
        batch
            .and_then(|batch| batch.parse::<u64>().ok())
            .is_some_and(|batch| batch >= self.batch)
    }
}

/// The store's rows at one moment. No file is removed while a snapshot exists.
pub struct Snapshot {
    store: StoreDir,
    pub(super) files: Vec<DataFile>,
    journals: Vec<JournalView>,
    problems: RefCell<BTreeSet<String>>,
    _shared: Option<File>,
}

impl StoreDir {
    /// Opens the store for reading. A missing one is empty.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let shared = File::open(self.lock_path())
            .ok()
            .filter(|file| file.lock_shared().is_ok());
        let (dirs, mut problems) = JournalDir::list(&self.dir)?;
        let mut journals = Vec::new();
        for dir in dirs.into_iter().filter(|dir| dir.header.parquet) {
            match JournalView::open(dir) {
                // One that was finished and removed meanwhile has all its rows in the files listed below.
                Ok(view) => journals.extend(view.dir.exists().then_some(view)),
                Err(problem) => problems.push(problem),
            }
        }
        let mut files = list_files(self)?;
        files.retain(|file| !journals.iter().any(|journal| journal.covers(file)));
        let problems = RefCell::new(problems.iter().map(Error::to_string).collect());
        Ok(Snapshot {
            store: self.clone(),
            files,
            journals,
            problems,
            _shared: shared,
        })
    }
}

impl Snapshot {
    /// The store's directory.
    pub fn dir(&self) -> &Path {
        self.store.dir()
    }

    /// What could not be read so far, each named once.
    pub fn problems(&self) -> Vec<String> {
        self.problems.borrow().iter().cloned().collect()
    }

    fn noting<T>(&self, result: Result<T>) -> Option<T> {
        result
            .map_err(|problem| self.problems.borrow_mut().insert(problem.to_string()))
            .ok()
    }

    /// The day, path and size of each Parquet file.
    pub fn files(&self) -> impl Iterator<Item = (&str, &Path, u64)> {
        self.files
            .iter()
            .map(|file| (file.day.as_str(), file.path.as_path(), file.bytes()))
    }

    /// The paths of the files that can be opened. The others become problems.
    pub fn sound_files(&self) -> Vec<&Path> {
        self.files
            .iter()
            .map(|file| file.path.as_path())
            .filter(|p| self.noting(ParquetFile::open(p)).is_some())
            .collect()
    }

    /// Gives `visit` the rows that are still in journals, and whether their writer lives.
    pub fn journal_rows(&self, mut visit: impl FnMut(Record, bool)) {
        for view in &self.journals {
            let Some(mut cursor) = Cursor::decode(&view.dir.header, view.cursor.clone()) else {
                continue;
            };
            self.noting(cursor.drain(&view.segments, view.lives, |record| {
                visit(record, view.lives)
            }));
            self.problems
                .borrow_mut()
                .extend(cursor.damage.iter().map(Error::to_string));
        }
    }

    /// Answers a question from a file's index, making the index first if it is missing or damaged.
    pub(super) fn ask<T>(
        &self,
        file: &DataFile,
        mut question: impl FnMut(&mut Index) -> Option<T>,
    ) -> Option<T> {
        let (path, bytes) = (file.index_path(&self.store), file.bytes());
        Index::open(&path, bytes)
            .and_then(|mut index| question(&mut index))
            .or_else(|| {
                let built = self.noting(index::build(&file.path, bytes))?;
                // A reader that may not write here does without the cache.
                let _ = files::create_dir(path.parent()?)
                    .and_then(|()| files::replace(&path, &built, Durability::Process));
                question(&mut Index::of_bytes(built, bytes)?)
            })
    }

    fn find(
        &self,
        keys: RangeInclusive<u64>,
        projection: Projection,
        mut visit: impl FnMut(Record),
    ) {
        for file in &self.files {
            let groups = self
                .ask(file, |index| index.groups(&keys))
                .unwrap_or_default();
            let Some(parquet) = groups
                .first()
                .and_then(|_| self.noting(ParquetFile::open(&file.path)))
            else {
                continue;
            };
            for group in groups.into_iter().filter(|&group| group < parquet.groups()) {
                self.noting(parquet.read_group(group, projection))
                    .into_iter()
                    .flatten()
                    .for_each(&mut visit);
            }
        }
        self.journal_rows(|record, _| visit(record));
    }

    /// The traces in a range of ids, each with the sessions that it passes through.
    pub fn traces(&self, ids: RangeInclusive<TraceId>) -> BTreeMap<TraceId, BTreeSet<String>> {
        let mut found = BTreeMap::<_, BTreeSet<_>>::new();
        let keys = (ids.start().0 >> 64) as u64..=(ids.end().0 >> 64) as u64;
        self.find(
            keys,
            Projection::Only(&["trace_id", "session_id"]),
            |record| {
                if ids.contains(&record.key.trace) {
                    found
                        .entry(record.key.trace)
                        .or_default()
                        .insert(record.session().to_owned());
                }
            },
        );
        found
    }

    /// Gives `visit` the rows of a session, in no order.
    pub fn visit_session(&self, id: &str, projection: Projection, mut visit: impl FnMut(Record)) {
        self.find(session_key(id)..=session_key(id), projection, |record| {
            if record.session() == id {
                visit(record);
            }
        });
    }

    /// The rows of a session, in no order.
    pub fn session(&self, id: &str) -> Vec<Record> {
        let mut rows = Vec::new();
        self.visit_session(id, Projection::All, |record| rows.push(record));
        rows
    }

    /// Every session, the one with the latest activity first.
    pub fn summaries(&self) -> Vec<Summary> {
        let (mut sessions, mut places) = (Vec::<Summary>::new(), HashMap::<String, usize>::new());
        let mut place_of = |id: &str, sessions: &mut Vec<Summary>| {
            places.get(id).copied().unwrap_or_else(|| {
                places.insert(id.into(), sessions.len());
                sessions.push(Summary::default());
                sessions.len() - 1
            })
        };
        for part in self
            .files
            .iter()
            .filter_map(|file| self.ask(file, Index::summaries))
            .flatten()
        {
            let place = place_of(&part.id, &mut sessions);
            sessions[place].merge(part);
        }
        self.journal_rows(|record, _| {
            let place = place_of(record.session(), &mut sessions);
            sessions[place].add(&record);
        });
        sessions.sort_unstable_by(|a, b| (b.last, &b.id).cmp(&(a.last, &a.id)));
        sessions
    }

    fn files_within(
        &self,
        times: &RangeInclusive<Micros>,
    ) -> impl DoubleEndedIterator<Item = &DataFile> {
        // Outside these years a date does not sort as text.
        let day = |time: Micros| units::day(time.clamp(0, 2_900_000 * units::DAY));
        let days = day(*times.start())..=day(*times.end());
        self.files
            .iter()
            .filter(move |file| days.contains(&file.day))
    }

    /// Gives `visit` each tool call that started within the times, oldest day first.
    pub fn calls(&self, times: RangeInclusive<Micros>, mut visit: impl FnMut(CallFacts<'_>)) {
        for calls in self
            .files_within(&times)
            .filter_map(|file| self.ask(file, Index::calls))
        {
            calls
                .iter()
                .filter(|call| times.contains(&call.start_time))
                .for_each(&mut visit);
        }
        self.journal_rows(|record, _| {
            CallFacts::of(&record)
                .filter(|call| times.contains(&call.start_time))
                .map(&mut visit);
        });
    }

    /// Gives `visit` the calls that started within the times: those in journals, then day by day backwards. It returns the
    /// earliest time that it still wants. Files for which `may_match` accepts no call are not read.
    pub fn scan_calls(
        &self,
        times: RangeInclusive<Micros>,
        may_match: impl Fn(&CallFacts<'_>) -> bool,
        mut visit: impl FnMut(Record) -> Micros,
    ) {
        let earliest = std::cell::Cell::new(*times.start());
        let wanted = |call: CallFacts<'_>| {
            (earliest.get()..=*times.end()).contains(&call.start_time) && may_match(&call)
        };
        let mut offer = |record: Record| {
            if CallFacts::of(&record).is_some_and(wanted) {
                earliest.set(earliest.get().max(visit(record)));
            }
        };
        self.journal_rows(|record, _| offer(record));
        for file in self.files_within(&times).rev() {
            if file.day < units::day(earliest.get().max(0)) {
                break;
            }
            if self
                .ask(file, Index::calls)
                .is_some_and(|calls| calls.iter().any(wanted))
            {
                let read = |parquet: ParquetFile| {
                    parquet.for_each(Projection::All, |_, record| {
                        offer(record);
                        Ok(())
                    })
                };
                self.noting(ParquetFile::open(&file.path).and_then(read));
            }
        }
    }
}
