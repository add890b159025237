//! `compact`: merges each day's small files, and encrypts them all if there is a key.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_exporter::pipeline;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::count;

use crate::exit::Exit;
use crate::flags::store::check_for_upkeep;
use crate::manager;
use crate::output::{self, Progress};

pub(crate) fn compact(store: &StoreDir) -> Result<Exit> {
    check_for_upkeep(store)?;
    output::warn(pipeline::recover(store));

    let progress = Progress::new();
    let compacted = pipeline::compact(store, |day, files| {
        progress.show(format_args!("merging {files} files of {day}"));
    })?;
    progress.finish();
    output::warn(&compacted.problems);

    if compacted.files_before == 0 {
        let dir = store.name();
        output::print(format_args!("Nothing to merge in {dir}.\n"))?;
    } else {
        let before = count(compacted.files_before, "file");
        let after = compacted.files_after;
        output::print(format_args!("Merged {before} into {after}.\n"))?;
    }

    if let Some(key) = store.keys().current()
        && store.exists()
    {
        // These quote stderr in the clear.
        manager::remove_exit_reports(store, |_| true)?;
        if !compacted.problems.is_empty() {
            bail!("not all of the store has the key yet; keep any earlier key until it has");
        }
        output::print(format_args!(
            "All of it is encrypted with the key whose id is {}.\n",
            key.id()
        ))?;
    }
    Ok(Exit::Success)
}
