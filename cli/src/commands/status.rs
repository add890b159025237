//! `status`: the store's size, and each writer's backlog and last error.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::files;
use mcp_trace_exporter::pipeline::{self, WriterStatus};
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::flags::Format;
use crate::flags::store::read;
use crate::output::Output;
use crate::render::writers::StoreStatus;

#[derive(clap::Args)]
pub(crate) struct Status {
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let status = inspect(store)?;
        match self.format {
            Format::Json => self.output.print_json(&to_json(&status))?,
            Format::Text => self.output.print(status.render(self.output.style()))?,
        }
        Ok(Exit::Success)
    }
}

fn inspect(store: &StoreDir) -> Result<StoreStatus<'_>> {
    // Reading a store removes the journals of dead writers that have nothing left to do. Their last
    // error may be the very answer that is sought, so the writers are listed before and after.
    let writers_before = pipeline::writers(store)?;
    let count_files =
        |snapshot: &Snapshot| Ok([snapshot.file_days().len(), snapshot.encrypted_files()]);
    let [parquet_files, encrypted_files] = read(store, count_files)?;
    let writers_after = pipeline::writers(store)?;

    Ok(StoreStatus {
        dir: store.dir(),
        exists: store.dir().is_dir(),
        bytes: files::size_below(store.dir()),
        parquet_files,
        encrypted_files,
        writers: merge_writers(writers_before, writers_after),
    })
}

/// The dead writers that have just been removed, followed by those that remain.
fn merge_writers(before: Vec<WriterStatus>, after: Vec<WriterStatus>) -> Vec<WriterStatus> {
    let mut writers = Vec::new();
    for writer in before {
        let remains = after.iter().any(|other| other.id == writer.id);
        if !writer.live && !remains {
            writers.push(writer);
        }
    }
    writers.extend(after);
    writers
}

fn to_json(status: &StoreStatus<'_>) -> Value {
    json!({
        "format": 1,
        "dir": status.dir.display().to_string(),
        "bytes": status.bytes,
        "files": status.parquet_files,
        "encrypted_files": status.encrypted_files,
        "writers": status.writers,
    })
}
