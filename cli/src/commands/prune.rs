//! `prune`: removes old days, or shrinks the store to a size.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::units::size_text;
use mcp_trace_exporter::pipeline::{self, Removal};
use mcp_trace_exporter::store::{Retention, StoreDir};
use mcp_trace_reconstruct::text::count;

use crate::exit::Exit;
use crate::{flags, output};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
pub(crate) struct Prune {
    /// Remove each UTC day that is wholly older than this, such as 30d
    #[arg(long, value_name = "AGE", value_parser = flags::age, group = "limit")]
    older_than: Option<Duration>,
    /// Remove the oldest files until the Parquet files fit this size, such as 5GiB
    #[arg(long, value_name = "SIZE", value_parser = flags::size, group = "limit")]
    max_size: Option<u64>,
    #[command(flatten)]
    confirmation: RemovalConfirmation,
}

impl Prune {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        flags::store::check_for_upkeep(store)?;
        output::warn(pipeline::recover(store));
        let retention = Retention {
            max_age: self.older_than,
            max_bytes: self.max_size,
        };

        let plan = pipeline::plan_prune(store, &retention)?;
        output::warn(&plan.problems);
        if plan.files.is_empty() {
            let dir = store.name();
            output::print(format_args!("Nothing to remove in {dir}.\n"))?;
            return Ok(Exit::Success);
        }
        let waiting = plan.files.iter().filter(|file| file.is_waiting).count();
        if waiting > 0 {
            let files = count(waiting, "file");
            output::warn([format!(
                "this takes {files} that the bucket does not have yet; `mcp-trace flush` uploads them"
            )]);
        }
        if !self.confirmation.allows(&list_days(&plan))? {
            return Ok(Exit::Success);
        }

        let removal = pipeline::prune(store, &retention)?;
        let mut removed = FileTotals::default();
        for file in &removal.files {
            removed.add(file.bytes);
        }
        output::print(format_args!("Removed {removed}.\n"))?;
        Ok(Exit::Success)
    }
}

/// A line for each day that loses files.
fn list_days(plan: &Removal) -> String {
    let mut days = BTreeMap::<&str, FileTotals>::new();
    for file in &plan.files {
        days.entry(&file.day).or_default().add(file.bytes);
    }
    days.iter()
        .map(|(day, totals)| format!("  {day}  {totals}\n"))
        .collect()
}

#[derive(Default)]
struct FileTotals {
    files: u64,
    bytes: u64,
}

impl FileTotals {
    fn add(&mut self, file_bytes: u64) {
        self.files += 1;
        self.bytes += file_bytes;
    }
}

impl fmt::Display for FileTotals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, {}",
            count(self.files, "file"),
            size_text(self.bytes)
        )
    }
}

/// The flags with which `prune` and `delete` guard against a removal by mistake.
#[derive(clap::Args)]
pub(super) struct RemovalConfirmation {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl RemovalConfirmation {
    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    /// Shows what is to go, and returns whether to go on. An answer of no is an error.
    pub(super) fn allows(&self, listing: &str) -> Result<bool> {
        if self.dry_run {
            output::print(format_args!("Would remove:\n{listing}"))?;
            return Ok(false);
        }
        output::print(format_args!("About to remove:\n{listing}"))?;
        if !self.yes {
            output::confirm("This cannot be undone. Remove it?")?;
        }
        Ok(true)
    }
}
