//! The store: a directory of daily Parquet files, journals and a cache for look-ups, shared by any number of processes.

pub mod columns;
mod compact;
mod day;
pub mod file;
pub mod index;
mod remove;
pub mod snapshot;
mod sort;
pub mod summary;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use columns::Projection;
pub use compact::Compacted;
pub(crate) use day::move_in;
pub(crate) use file::{DayFiles, Effort};
pub use index::CallFacts;
pub use remove::{Removal, Retention};
pub use snapshot::Snapshot;
pub use summary::{RecordingSummary, SessionStatus, Summary};

use crate::files::{self, Contention};
use crate::journal::{JournalDir, Output, Position, WriterStatus};
use crate::pipeline::publish;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;

/// How long spans wait for a collector before they are given up.
pub(crate) const BACKLOG_LIFETIME: Duration = Duration::from_secs(7 * 86_400);

/// A store's directory. Nothing is created or opened until it is needed.
#[derive(Clone, Debug)]
pub struct StoreDir {
    dir: PathBuf,
}

impl StoreDir {
    /// The store in this directory.
    pub fn new(dir: impl Into<PathBuf>) -> Self {
        let dir = dir.into();
        // A server may change its working directory while it runs.
        Self {
            dir: std::path::absolute(&dir).unwrap_or(dir),
        }
    }

    /// `mcp-trace` in the platform's data directory.
    pub fn default_dir() -> Result<PathBuf> {
        let data =
            dirs::data_local_dir().ok_or("this user has no home directory; set MCP_TRACE_DIR");
        Ok(data.context("cannot place the store")?.join("mcp-trace"))
    }

    /// The store in the directory given, else in `MCP_TRACE_DIR`, else the default one.
    pub fn chosen(dir: Option<PathBuf>) -> Result<Self> {
        let dir = dir.or(std::env::var_os("MCP_TRACE_DIR")
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from));
        dir.map(Self::expand_home)
            .map_or_else(Self::default_dir, Ok)
            .map(Self::new)
    }

    /// The directory that a setting names. Clients pass `~` on to a server unexpanded.
    pub fn expand_home(dir: PathBuf) -> PathBuf {
        dir.strip_prefix("~")
            .ok()
            .and_then(|rest| Some(dirs::home_dir()?.join(rest)))
            .unwrap_or(dir)
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Returns whether this call is the one that created it.
    pub(crate) fn create(&self) -> Result<bool> {
        let spans = self.dir.join("spans");
        let is_new = !spans.is_dir();
        files::create_dir(&spans)?;
        if is_new {
            // Without this file a reader that may not write could not take the lock.
            let _ = files::private().open(self.lock_path());
        }
        Ok(is_new)
    }

    /// Readers share this lock, and whoever removes files holds it alone.
    fn lock_path(&self) -> PathBuf {
        self.dir.join("readers.lock")
    }

    /// Takes the right to rewrite files, which one process has at a time, and clears up after the last holder.
    fn begin_upkeep(&self, contention: Contention) -> Result<Option<Upkeep<'_>>> {
        let Some(lock) = files::lock_file(&self.dir.join("upkeep.lock"), contention)? else {
            return Ok(None);
        };
        let upkeep = Upkeep {
            store: self,
            contention,
            scratch: self.dir.join("upkeep.tmp"),
            _lock: lock,
        };
        files::optional(std::fs::remove_dir_all(&upkeep.scratch))
            .cannot("remove", &upkeep.scratch)?;
        Ok(upkeep.finish_swaps()?.then_some(upkeep))
    }

    /// The secret from which session ids are derived, made on first use.
    pub fn session_key(&self, fresh: [u8; 16]) -> Result<[u8; 16]> {
        let path = self.dir.join("session.key");
        let mut file = files::lock_file(&path, Contention::Wait)?
            .ok_or("it is locked")
            .cannot("open", &path)?;
        let mut key = [0; 16];
        if std::io::Read::read_exact(&mut file, &mut key).is_err() {
            key = fresh;
            let rewound = std::io::Seek::rewind(&mut file);
            rewound
                .and_then(|()| file.write_all(&key))
                .cannot("write", &path)?;
        }
        Ok(key)
    }

    /// Finishes the journals of dead processes. Returns what went wrong; readers see those journals all the same.
    pub fn recover(&self, contention: Contention) -> Vec<Error> {
        let (journals, mut problems) =
            JournalDir::list(&self.dir).unwrap_or_else(|error| (Vec::new(), vec![error]));
        for journal in journals.iter().filter(|journal| !journal.writer_lives()) {
            match self.finish_journal(journal, contention) {
                Ok(damage) => problems.extend(damage),
                // Another process has finished and removed it meanwhile.
                Err(_) if !journal.exists() => {}
                Err(error) => problems.push(error),
            }
        }
        JournalDir::sweep_headless(&self.dir);
        problems
    }

    /// Stores the rest of a dead writer's rows, and removes its journal unless spans still wait for a collector.
    pub(crate) fn finish_journal(
        &self,
        journal: &JournalDir,
        contention: Contention,
    ) -> Result<Vec<Error>> {
        let mut damage = Vec::new();
        let Some(_storing) = journal.claim(Output::Parquet, contention)? else {
            return Ok(damage);
        };
        while journal.awaits(Output::Parquet)? {
            damage.extend(publish(&self.dir, journal, Position::FINISHED)?.damage);
        }
        let Some(_sending) = journal.claim(Output::Otlp, Contention::Yield)? else {
            return Ok(damage);
        };
        if journal.has_backlog()? {
            if journal.idle_for() < Some(BACKLOG_LIFETIME) {
                return Ok(damage);
            }
            let status = journal.status()?;
            damage.push(Error::new(format_args!(
                "gave up {} spans that waited 7 days for {}",
                status.backlog_spans,
                status.endpoint.unwrap_or_default()
            )));
        }
        journal.remove()?;
        Ok(damage)
    }

    /// Each writer that has a journal, and the reasons why any others cannot be read.
    pub fn writers(&self) -> Result<(Vec<WriterStatus>, Vec<Error>)> {
        let (mut journals, mut problems) = JournalDir::list(&self.dir)?;
        journals.sort_by_key(|journal| journal.header.started);
        let statuses = journals
            .iter()
            .filter_map(|journal| journal.status().map_err(|e| problems.push(e)).ok());
        Ok((statuses.collect(), problems))
    }

    /// Writes finished rows straight to Parquet, one file for each of their days.
    pub fn add(&self, records: impl IntoIterator<Item = Record>) -> Result<u64> {
        self.create()?;
        let name = unique_name();
        let mut staged = DayFiles::new(Effort::Usual, |day| {
            self.dir.join("spans").join(format!(".{day}_{name}.tmp"))
        });
        for mut record in records {
            record.make_storable();
            staged.push(record)?;
        }
        let (rows, written) = staged.finish()?;
        for (day, path) in written {
            day::move_in(&self.dir, &day, &path, &format!("i{name}"))?;
        }
        Ok(rows)
    }

    /// What a server does for the store in the background, unless another process is at it.
    pub(crate) fn tidy(&self, retention: &Retention) -> Result<()> {
        let Some(upkeep) = self.begin_upkeep(Contention::Yield)? else {
            return Ok(());
        };
        upkeep.merge_small_files()?;
        if *retention == Retention::default() {
            Ok(())
        } else {
            upkeep.prune(retention, false).map(drop)
        }
    }
}

/// The right to rewrite and remove the store's files.
struct Upkeep<'a> {
    store: &'a StoreDir,
    contention: Contention,
    /// For files in the making. The next holder empties it.
    scratch: PathBuf,
    _lock: File,
}

impl Drop for Upkeep<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.scratch);
    }
}
