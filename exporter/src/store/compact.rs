//! Merges a day's small files into few large ones, sorted by session.

use std::time::Duration;

use super::columns::Projection;
use super::day::DataFile;
use super::file::{Effort, FileWriter, ParquetFile};
use super::sort::Sorter;
use super::{StoreDir, Upkeep, index};
use crate::files::{self, Contention};
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Record;

/// `compact` fills files up to this size.
const TARGET_BYTES: u64 = 128 << 20;
/// A server merges only within these classes of size, so that each row is rewritten a few times at most and a server
/// that lives for a moment has work that it can finish.
const SIZE_CLASSES: [u64; 3] = [32 << 10, 512 << 10, 8 << 20];
/// An outside reader can trip over a merge, so a server leaves new files alone until there are this many.
const CROWD: usize = 64;
/// The number of files older than `SETTLED` that is worth a merge.
const SETTLED_CROWD: usize = 8;
const SETTLED: Duration = Duration::from_secs(3600);

/// What a compaction did.
#[derive(Default, Debug)]
pub struct Compacted {
    /// The number of files that were merged.
    pub files_before: usize,
    /// The number of files that took their place.
    pub files_after: usize,
    /// The files that were left alone, and why.
    pub problems: Vec<Error>,
}

/// Splits files into batches that stay within a size and a count.
fn batches(files: Vec<(DataFile, u64)>, max_bytes: u64, max_files: usize) -> Vec<Vec<DataFile>> {
    let (mut batches, mut bytes) = (Vec::<Vec<_>>::new(), 0);
    for (file, size) in files {
        match batches
            .last_mut()
            .filter(|batch| bytes + size <= max_bytes && batch.len() < max_files)
        {
            Some(batch) => batch.push(file),
            None => {
                batches.push(vec![file]);
                bytes = 0;
            }
        }
        bytes += size;
    }
    batches
}

impl StoreDir {
    /// Merges every day's files, today's too. `progress` hears of each day before it is merged.
    pub fn compact(&self, mut progress: impl FnMut(&str, usize)) -> Result<Compacted> {
        let mut done = Compacted::default();
        if !self.dir.join("spans").is_dir() {
            return Ok(done);
        }
        let Some(upkeep) = self.begin_upkeep(Contention::Wait)? else {
            return Ok(done);
        };
        for mut day in upkeep.files_by_day()? {
            day.retain(|(_, size)| *size < TARGET_BYTES / 2);
            // One large file that was never merged is still to be sorted.
            let worth_it = |batch: &Vec<DataFile>| {
                batch.len() > 1 || (!batch[0].stem.starts_with('m') && batch[0].bytes() > 1 << 20)
            };
            for batch in batches(day, TARGET_BYTES, usize::MAX)
                .into_iter()
                .filter(worth_it)
            {
                progress(&batch[0].day, batch.len());
                upkeep.rewrite(batch, |_| true, &mut done)?;
            }
        }
        upkeep.sweep()?;
        Ok(done)
    }
}

impl Upkeep<'_> {
    pub(super) fn files_by_day(&self) -> Result<Vec<Vec<(DataFile, u64)>>> {
        let files = self.store.snapshot()?.files;
        let sized = |day: &[DataFile]| {
            day.iter()
                .map(|file| (file.clone(), file.bytes()))
                .collect()
        };
        Ok(files.chunk_by(|a, b| a.day == b.day).map(sized).collect())
    }

    pub(super) fn merge_small_files(&self) -> Result<()> {
        let mut done = Compacted::default();
        let mut days = self.files_by_day()?;
        for limit in SIZE_CLASSES {
            for day in days.iter_mut().rev() {
                let mut class: Vec<_> = day.extract_if(.., |(_, size)| *size < limit).collect();
                if (SETTLED_CROWD..CROWD).contains(&class.len()) {
                    class.retain(|(file, _)| files::age(&file.path) > Some(SETTLED));
                }
                for batch in batches(class, TARGET_BYTES / 2, CROWD)
                    .into_iter()
                    .filter(|b| b.len() >= SETTLED_CROWD)
                {
                    if !self.rewrite(batch, |_| true, &mut done)? {
                        return Ok(());
                    }
                }
            }
        }
        done.problems.into_iter().next().map_or(Ok(()), Err)
    }

    /// Replaces files of one day by one file with the rows to `keep`. `false` means that readers were in the way.
    pub(super) fn rewrite(
        &self,
        mut old: Vec<DataFile>,
        keep: impl Fn(&Record) -> bool,
        done: &mut Compacted,
    ) -> Result<bool> {
        files::create_dir(&self.scratch)?;
        // A command may take more memory and time than a thread in someone's server.
        let (budget, effort) = match self.contention {
            Contention::Wait => (48 << 20, Effort::Thorough),
            Contention::Yield => (8 << 20, Effort::Usual),
        };
        old.retain(|file| {
            ParquetFile::open(&file.path)
                .map_err(|problem| done.problems.push(problem))
                .is_ok()
        });
        let mut sorter = Sorter::new(&self.scratch, budget);
        for (at, file) in old.iter().enumerate() {
            let parquet = ParquetFile::open(&file.path)?;
            for group in 0..parquet.groups() {
                match parquet.read_group(group, Projection::All) {
                    Ok(rows) => rows
                        .into_iter()
                        .filter(&keep)
                        .try_for_each(|row| sorter.push(row))?,
                    Err(damage) => {
                        // Some of its rows are in the sorter already, so start again without it.
                        done.problems.push(damage);
                        old.remove(at);
                        drop(sorter);
                        return self.rewrite(old, keep, done);
                    }
                }
            }
        }

        let (mut writer, mut rows) = (
            FileWriter::create(self.scratch.join("merged.tmp"), effort)?,
            0,
        );
        sorter.finish(|record| {
            rows += 1;
            writer.push(record)
        })?;
        let new = writer.finish()?;
        // Making the index also proves that the new file reads back, before the old ones go.
        let index = index::build(&new, new.metadata().cannot("read", &new)?.len())?;
        files::replace(
            &new.with_extension("index"),
            &index,
            files::Durability::Process,
        )?;
        let swapped = self.swap(&old, (rows > 0).then_some(&new))?;
        if swapped {
            done.files_before += old.len();
            done.files_after += usize::from(rows > 0);
        }
        Ok(swapped)
    }
}
