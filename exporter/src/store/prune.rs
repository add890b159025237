//! Removes the Parquet files that a retention does not keep.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::{self, Micros};

use super::day::DataFile;
use super::dir::StoreDir;
use super::remove::{Removal, RemovedFile};
use super::retention::Retention;
use super::rewrite::{RowOrder, rewrite};
use super::swap::SwapOutcome;
use super::upkeep::{FilesOfDay, Upkeep};
use super::wishes::Wishes;
use crate::system;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PruneMode {
    /// Only find out what would be removed.
    DryRun,
    Remove,
}

/// A retention, and whose rows it spares.
pub(crate) struct PruneRules {
    retention: Retention,
    now: Micros,
    /// Those of the services that keep more.
    wishes: Wishes,
    /// A file with both their rows and others is rewritten, if it is no larger than this
    /// uncompressed. A larger one stays until all of it may go.
    max_rewritten_bytes: u64,
    files_opened: Cell<usize>,
}

impl PruneRules {
    pub(crate) fn for_everyone(retention: &Retention) -> Self {
        Self {
            retention: *retention,
            now: system::now(),
            wishes: Wishes::default(),
            max_rewritten_bytes: 0,
            files_opened: Cell::new(0),
        }
    }

    pub(crate) fn among_services(
        store: &StoreDir,
        retention: &Retention,
        max_rewritten_bytes: u64,
    ) -> Result<Self> {
        Ok(Self {
            wishes: Wishes::beyond(store, retention)?,
            max_rewritten_bytes,
            ..Self::for_everyone(retention)
        })
    }

    /// How often applying the rules has had to look into a file.
    pub(crate) fn files_opened(&self) -> usize {
        self.files_opened.get()
    }

    pub(crate) fn oldest_day_kept(&self) -> Micros {
        self.retention.oldest_day_kept(self.now)
    }

    fn retention_of(&self, service: &str) -> &Retention {
        self.wishes.of(service).unwrap_or(&self.retention)
    }

    /// `default_service` is for a part of a row, which does not name its service.
    pub(crate) fn keeps_by_age(&self, row: &Record, default_service: &str) -> bool {
        let service = row.service_name.as_deref().unwrap_or(default_service);
        row.start_time >= self.retention_of(service).oldest_day_kept(self.now)
    }

    fn is_too_old(&self, service: &str, day: &str) -> bool {
        *day < *units::day(self.retention_of(service).oldest_day_kept(self.now))
    }

    /// Whether a service's files count towards our limit on size, and may go for its sake.
    fn limits_size_of(&self, service: &str) -> bool {
        self.retention_of(service).max_bytes == self.retention.max_bytes
    }

    fn counts_size_of(&self, services: &Result<BTreeSet<String>>) -> bool {
        match services {
            Ok(services) => services.iter().any(|service| self.limits_size_of(service)),
            Err(_) => true,
        }
    }

    /// The services with rows in a file, as far as that matters. Fails if the file does not open,
    /// for it may then be someone else's, or of a newer format.
    fn services_in(&self, file: &DataFile) -> Result<BTreeSet<String>> {
        self.files_opened.set(self.files_opened.get() + 1);
        let parquet = file.open()?;
        if self.wishes.is_empty() {
            return Ok(BTreeSet::from([String::new()]));
        }
        parquet.services()
    }

    /// The bytes by which the files are over the limit on size.
    fn excess_bytes(&self, days: &[FilesOfDay]) -> u64 {
        let Some(max_bytes) = self.retention.max_bytes else {
            return 0;
        };
        let all_files = || days.iter().flat_map(|of_day| &of_day.files);
        let mut total: u64 = all_files().map(DataFile::bytes).sum();

        // What others keep must not cost the remaining files their place.
        if total > max_bytes && !self.wishes.is_empty() {
            let counts = |file: &&DataFile| self.counts_size_of(&self.services_in(file));
            total = all_files().filter(counts).map(DataFile::bytes).sum();
        }
        total.saturating_sub(max_bytes)
    }
}

/// Removes the days that are too old, and then the oldest files while the store is too large.
pub(crate) fn prune_files(
    upkeep: &Upkeep<'_>,
    rules: &PruneRules,
    mode: PruneMode,
) -> Result<Removal> {
    let days = upkeep.files_by_day()?;
    let mut pruning = Pruning {
        upkeep,
        rules,
        excess_bytes: rules.excess_bytes(&days),
        rewritable_bytes: rules.max_rewritten_bytes,
        removal: Removal::default(),
    };

    for of_day in days {
        if !pruning.goes_on_in(&of_day.day) {
            break;
        }
        let counted_before = pruning.removal.files.len();
        let to_remove = pruning.choose(of_day);
        if mode == PruneMode::Remove && upkeep.prune(&to_remove)? != SwapOutcome::Done {
            pruning.removal.files.truncate(counted_before);
            break;
        }
    }
    Ok(pruning.removal)
}

enum Fate {
    Goes,
    /// Whole, or with fewer rows.
    Stays,
}

struct Pruning<'a> {
    upkeep: &'a Upkeep<'a>,
    rules: &'a PruneRules,
    excess_bytes: u64,
    /// What is left of the budget for files that only partly go.
    rewritable_bytes: u64,
    removal: Removal,
}

impl Pruning<'_> {
    fn goes_on_in(&self, day: &str) -> bool {
        self.excess_bytes > 0 || *day < *units::day(self.rules.oldest_day_kept())
    }

    /// The files of a day that go whole. Those that go in part are rewritten here.
    fn choose(&mut self, mut of_day: FilesOfDay) -> Vec<DataFile> {
        of_day.files.sort_by_cached_key(|file| Reverse(file.age()));

        let mut to_remove = Vec::new();
        for file in of_day.files {
            if !self.goes_on_in(&of_day.day) {
                break;
            }
            match self.apply_to(&file) {
                Ok(Fate::Goes) => {
                    self.removal.files.push(RemovedFile::of(self.upkeep, &file));
                    to_remove.push(file);
                }
                Ok(Fate::Stays) => {}
                Err(problem) => self.removal.problems.push(problem),
            }
        }
        to_remove
    }

    /// Counts a file against the excess, and thins it out if only some of its rows go.
    fn apply_to(&mut self, file: &DataFile) -> Result<Fate> {
        let rules = self.rules;
        let is_too_large = self.excess_bytes > 0;
        let services = rules.services_in(file);
        // Newer files must not go in the place of a damaged one. A foreign one just takes up room.
        let is_foreign = services.is_err() && !file.has_name_of_ours();
        if !is_foreign && rules.counts_size_of(&services) {
            self.excess_bytes = self.excess_bytes.saturating_sub(file.bytes());
        }

        let services = services?;
        let goes = |service: &str| {
            rules.is_too_old(service, &file.day) || (is_too_large && rules.limits_size_of(service))
        };
        let going = services.iter().filter(|service| goes(service)).count();
        if going == 0 || !self.upkeep.is_settled(file) {
            return Ok(Fate::Stays);
        }
        if going < services.len() {
            // Rows that have not gone up are lost only with a whole file, which can be counted.
            if !self.upkeep.is_waiting(file) {
                self.thin_out(file, goes)?;
            }
            return Ok(Fate::Stays);
        }
        Ok(Fate::Goes)
    }

    /// Takes the rows of some services out of a file, if the budget allows.
    fn thin_out(&mut self, file: &DataFile, goes: impl Fn(&str) -> bool) -> Result<()> {
        let bytes = file.open()?.uncompressed_bytes();
        let Some(bytes_left) = self.rewritable_bytes.checked_sub(bytes) else {
            return Ok(());
        };
        self.rewritable_bytes = bytes_left;
        self.removal.files.push(RemovedFile::of(self.upkeep, file));

        let keep = |row: &mut Record| !goes(row.service_name.as_deref().unwrap_or_default());
        let key = file.key.as_ref();
        let rewritten = rewrite(
            self.upkeep,
            vec![file.clone()],
            key,
            RowOrder::AsFound,
            keep,
        )?;
        self.removal.problems.extend(rewritten.problems);
        Ok(())
    }
}
