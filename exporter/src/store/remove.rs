//! Retention and deletion: taking days, files or sessions out of the store for good.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use super::compact::Compacted;
use super::day::DataFile;
use super::file::ParquetFile;
use super::index::Index;
use super::{StoreDir, Upkeep};
use crate::files::{self, Contention, Durability};
use crate::journal::{Entry, Header, JournalDir, Op, Output};
use crate::system;
use mcp_trace_core::bail;
use mcp_trace_core::error::{Error, Result};
use mcp_trace_core::ids::unique_name;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};

/// How much a store keeps. With neither limit it keeps everything.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Retention {
    /// A UTC day goes once all of it is older than this.
    pub max_age: Option<Duration>,
    /// The oldest files go while the Parquet files together are larger than this.
    pub max_bytes: Option<u64>,
}

impl Retention {
    /// What the default directory keeps.
    pub const DEFAULT: Self = Self {
        max_age: Some(Duration::from_secs(30 * 86_400)),
        max_bytes: Some(5 << 30),
    };

    /// Reads `30d`, `5GiB`, both with a comma, or `off`.
    pub fn parse(text: &str) -> Result<Self> {
        let mut retention = Self::default();
        for part in text
            .split(',')
            .filter(|_| !text.trim().eq_ignore_ascii_case("off"))
        {
            match (units::parse_duration(part), units::parse_size(part)) {
                (Some(age), _) if !age.is_zero() => retention.max_age = Some(age),
                (_, Some(bytes @ 1..)) => retention.max_bytes = Some(bytes),
                _ => bail!(
                    "{part:?} is neither an age nor a size; write it like 30d,5GiB, or off to keep everything"
                ),
            }
        }
        Ok(retention)
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let age = self
            .max_age
            .map(|age| format!("{} days", (age.as_secs_f64() / 864.0).round() / 100.0));
        match (age, self.max_bytes.map(units::size_text)) {
            (Some(age), Some(size)) => write!(f, "{age}, at most {size}"),
            (Some(age), None) => f.write_str(&age),
            (None, Some(size)) => write!(f, "at most {size}"),
            (None, None) => f.write_str("no limit"),
        }
    }
}

/// What is, or would be, removed.
#[derive(Default, Debug)]
pub struct Removal {
    /// The day and size of each file that goes or is rewritten.
    pub files: Vec<(String, u64)>,
    /// The files that were left alone, and why.
    pub problems: Vec<Error>,
}

impl StoreDir {
    /// Removes what the retention does not keep. With `dry_run` it only says what that is.
    pub fn prune(&self, retention: &Retention, dry_run: bool) -> Result<Removal> {
        if !self.dir.join("spans").is_dir() {
            return Ok(Removal::default());
        }
        self.begin_upkeep(Contention::Wait)?
            .map_or(Ok(Removal::default()), |upkeep| {
                upkeep.prune(retention, dry_run)
            })
    }

    /// Fails if a living process still writes one of the sessions, or holds its spans for a collector.
    pub fn refuse_live(&self, sessions: &BTreeSet<String>) -> Result<()> {
        for journal in JournalDir::list(&self.dir)?
            .0
            .iter()
            .filter(|journal| journal.writer_lives())
        {
            if let Some(session) = journal.sessions_held()?.intersection(sessions).next() {
                let Header {
                    service_name, pid, ..
                } = &journal.header;
                bail!(
                    "session {session} is held by the running server {service_name} (pid {pid}); end it, then delete"
                );
            }
        }
        Ok(())
    }

    /// Removes every row of the sessions from the files, the index and the journals of dead processes.
    pub fn delete(&self, sessions: &BTreeSet<String>) -> Result<Removal> {
        self.refuse_live(sessions)?;
        let Some(upkeep) = self.begin_upkeep(Contention::Wait)? else {
            return Ok(Removal::default());
        };
        let keep = |record: &Record| !sessions.contains(record.session());
        let mut removal = Removal {
            files: Vec::new(),
            problems: self.recover(Contention::Wait),
        };
        self.filter_backlogs(keep, Contention::Wait)?;

        let snapshot = self.snapshot()?;
        let holds_one = |file: &&DataFile| {
            snapshot
                .ask(file, Index::summaries)
                .is_some_and(|found| found.iter().any(|s| sessions.contains(&s.id)))
        };
        let affected: Vec<_> = snapshot.files.iter().filter(holds_one).cloned().collect();
        removal
            .problems
            .extend(snapshot.problems().iter().map(Error::new));
        drop(snapshot);
        let mut done = Compacted::default();
        for file in affected {
            removal.files.push((file.day.clone(), file.bytes()));
            upkeep.rewrite(vec![file], keep, &mut done)?;
        }
        removal.problems.extend(done.problems);
        upkeep.sweep()?;
        Ok(removal)
    }

    /// Moves the spans to `keep` of each dead writer's backlog to a new journal, and removes the old one with all else
    /// that it held. A kill in between sends some spans twice, which OTLP allows.
    fn filter_backlogs(
        &self,
        keep: impl Fn(&Record) -> bool,
        contention: Contention,
    ) -> Result<()> {
        for old in JournalDir::list(&self.dir)?
            .0
            .iter()
            .filter(|journal| !journal.writer_lives())
        {
            let claims = (
                old.claim(Output::Parquet, contention)?,
                old.claim(Output::Otlp, contention)?,
            );
            if claims.0.is_none()
                || claims.1.is_none()
                || old.awaits(Output::Parquet)?
                || old.holds_only(&keep)?
            {
                continue;
            }
            let name = unique_name();
            let header = Header {
                parquet: false,
                ..old.header.clone()
            };
            let new = JournalDir {
                path: self.dir.join("journal").join(name),
                header,
            };
            new.create(|| {
                let (mut buffer, mut number, mut written) = (Vec::new(), 0, Ok(()));
                let mut spill = |buffer: &mut Vec<u8>| {
                    number += 1;
                    files::replace(
                        &new.segment_path(number),
                        &std::mem::take(buffer),
                        Durability::PowerCut,
                    )
                };
                old.backlog(|record| {
                    if keep(&record) {
                        Entry::of(Op::Whole, &record).write_to(&mut buffer);
                    }
                    if buffer.len() > 16 << 20 {
                        written = written.clone().and(spill(&mut buffer));
                    }
                })?;
                written.and(spill(&mut buffer))
            })?;
            old.remove()?;
        }
        Ok(())
    }
}

impl Upkeep<'_> {
    pub(super) fn prune(&self, retention: &Retention, dry_run: bool) -> Result<Removal> {
        let cutoff = retention
            .max_age
            .map_or(0, |age| (system::now() - age.as_micros() as Micros).max(0));
        let (first_kept_day, days) = (units::day(cutoff), self.files_by_day()?);
        let total: u64 = days.iter().flatten().map(|(_, size)| size).sum();
        let mut excess = total.saturating_sub(retention.max_bytes.unwrap_or(u64::MAX));
        let mut removal = Removal::default();
        for mut day in days {
            let expired = day[0].0.day < first_kept_day;
            if !expired && excess == 0 {
                break;
            }
            day.sort_by_cached_key(|(file, _)| std::cmp::Reverse(files::age(&file.path)));
            let mut doomed = Vec::new();
            for (file, size) in day {
                if (expired || excess > 0)
                    && ParquetFile::open(&file.path)
                        .map_err(|e| removal.problems.push(e))
                        .is_ok()
                {
                    excess = excess.saturating_sub(size);
                    removal.files.push((file.day.clone(), size));
                    doomed.push(file);
                }
            }
            if !dry_run && !self.swap(&doomed, None)? {
                break;
            }
        }
        if !dry_run && !removal.files.is_empty() {
            let day_start = cutoff - cutoff % units::DAY;
            self.store
                .filter_backlogs(|record| record.start_time >= day_start, self.contention)?;
            self.sweep()?;
        }
        Ok(removal)
    }
}
