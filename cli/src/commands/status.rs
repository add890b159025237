//! `status`: the store's size, and each writer's backlog and last error.

use mcp_trace_core::error::Result;
use mcp_trace_exporter::pipeline::{self, WriterStatus};
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use serde_json::{Value, json};

use crate::exit::Exit;
use crate::flags::Format;
use crate::flags::store::inspect;
use crate::output::Output;
use crate::render::writers::StoreStatus;

#[derive(clap::Args)]
pub(crate) struct Status {
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let status = status_of(store)?;
        match self.format {
            Format::Json => self.output.print_json(&to_json(&status))?,
            Format::Text => self.output.print(status.render(self.output.style()))?,
        }
        Ok(Exit::Success)
    }
}

fn status_of(store: &StoreDir) -> Result<StoreStatus> {
    // Reading a store removes the journals of dead writers that have nothing left to do. Their last
    // error may be the very answer that is sought, so the writers are listed before and after.
    let writers_before = pipeline::writers(store)?;
    let mut status = inspect(store, |snapshot| Ok(status_of_files(snapshot)))?;
    status.writers = merge_writers(writers_before, pipeline::writers(store)?);
    status.uploads = store.upload_statuses()?;
    Ok(status)
}

fn status_of_files(snapshot: &Snapshot) -> StoreStatus {
    let store = snapshot.store();
    StoreStatus {
        name: store.name(),
        is_in_bucket: store.is_in_bucket(),
        exists: store.is_in_bucket() || store.dir().is_dir(),
        bytes: snapshot.store_bytes(),
        parquet_files: snapshot.file_days().len(),
        encrypted_files: snapshot.encrypted_files(),
        writers: Vec::new(),
        uploads: Vec::new(),
    }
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

fn to_json(status: &StoreStatus) -> Value {
    json!({
        "format": 1,
        "dir": status.name,
        "bytes": status.bytes,
        "files": status.parquet_files,
        "encrypted_files": status.encrypted_files,
        "writers": status.writers,
        "uploads": status.uploads,
    })
}
