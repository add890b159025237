//! `prune`.

use std::collections::BTreeMap;
use std::time::Duration;

use mcp_trace_core::error::Result;
use mcp_trace_core::units::size_text;
use mcp_trace_exporter::files::Contention;
use mcp_trace_exporter::store::{Retention, StoreDir};
use mcp_trace_reconstruct::text::count;

use crate::Exit;
use crate::flags::{self};
use crate::output::{self};

#[derive(clap::Args)]
pub(super) struct Care {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Care {
    /// Shows what is to go, and returns whether to go on.
    pub(super) fn agrees(&self, listing: &str) -> Result<bool> {
        output::print(format_args!(
            "{} remove:\n{listing}",
            if self.dry_run { "Would" } else { "About to" }
        ))?;
        if !self.dry_run && !self.yes {
            output::confirm("This cannot be undone. Remove it?")?;
        }
        Ok(!self.dry_run)
    }
}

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
    care: Care,
}

impl Prune {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        output::warn(store.recover(Contention::Wait));
        let retention = Retention {
            max_age: self.older_than,
            max_bytes: self.max_size,
        };
        let plan = store.prune(&retention, true)?;
        output::warn(&plan.problems);
        let mut days = BTreeMap::<_, (u64, u64)>::new();
        for (day, bytes) in &plan.files {
            let (files, total) = days.entry(day).or_default();
            (*files, *total) = (*files + 1, *total + bytes);
        }
        let listing: Vec<_> = days
            .iter()
            .map(|(day, (files, bytes))| {
                format!(
                    "  {day}  {}, {}\n",
                    count(*files, "file"),
                    size_text(*bytes)
                )
            })
            .collect();
        if listing.is_empty() {
            output::print(format_args!(
                "Nothing to remove in {}.\n",
                store.dir().display()
            ))?;
        } else if self.care.agrees(&listing.concat())? {
            let removed = store.prune(&retention, false)?.files;
            output::print(format_args!(
                "Removed {}, {}.\n",
                count(removed.len(), "file"),
                size_text(removed.iter().map(|(_, bytes)| bytes).sum())
            ))?;
        }
        Ok(Exit::Success)
    }
}
