//! `compact`.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::files::Contention;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::count;

use crate::Exit;
use crate::output::{self};

pub(crate) fn compact(store: &StoreDir) -> Result<Exit> {
    output::warn(store.recover(Contention::Wait));
    let done = store
        .compact(|day, files| output::progress(format_args!("merging {files} files of {day}")));
    output::progress("");
    let done = done?;
    output::warn(&done.problems);
    output::print(match done.files_before {
        0 => format!("Nothing to merge in {}.\n", store.dir().display()),
        before => format!(
            "Merged {} into {}.\n",
            count(before, "file"),
            done.files_after
        ),
    })?;
    Ok(Exit::Success)
}
