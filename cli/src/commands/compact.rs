//! `compact`: merges each day's small files.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::pipeline;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::count;

use crate::exit::Exit;
use crate::output::{self, Progress};

pub(crate) fn compact(store: &StoreDir) -> Result<Exit> {
    output::warn(pipeline::recover(store));

    let progress = Progress::new();
    let compacted = store.compact(|day, files| {
        progress.show(format_args!("merging {files} files of {day}"));
    })?;
    progress.finish();
    output::warn(&compacted.problems);

    if compacted.files_before == 0 {
        let dir = store.dir().display();
        output::print(format_args!("Nothing to merge in {dir}.\n"))?;
    } else {
        let before = count(compacted.files_before, "file");
        let after = compacted.files_after;
        output::print(format_args!("Merged {before} into {after}.\n"))?;
    }
    Ok(Exit::Success)
}
