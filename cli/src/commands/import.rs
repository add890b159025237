//! `import`: adds the sessions in files to the store.

use std::path::{Path, PathBuf};

use mcp_trace_core::error::{Context, Result};
use mcp_trace_core::record::Record;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::system;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::sources::foreign;
use mcp_trace_reconstruct::sources::import::{self, ImportedSession, TextLimit};
use mcp_trace_reconstruct::text::{clean, count};

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Import {
    /// Exports, our Parquet files, OTLP/JSON or Jaeger's JSON; - is stdin
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Import {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        // Rows that cannot be read cannot be told from new ones, and would be added again.
        store.snapshot()?.check_all_keys()?;

        // Every file is read first, so that a bad one leaves the store as it was.
        let mut rows = Vec::new();
        for path in &self.files {
            rows.append(&mut read_rows(path)?);
        }
        // A client's spans and its server's may be in different files.
        foreign::join_spans(&mut rows);

        let redactor = system::masking_rules()?;
        let sessions = Session::group(rows).into_iter();
        let rows = sessions.flat_map(|session| session.masked(&redactor).into_rows());

        let imported = import::add_to(store, rows.collect())?;
        let lines: String = imported.iter().map(describe).collect();
        output::print(lines)?;
        Ok(Exit::Success)
    }
}

fn read_rows(path: &Path) -> Result<Vec<Record>> {
    if path.as_os_str() == "-" {
        let text = output::read_stdin(TextLimit::USUAL)?;
        return import::read(&text).context("cannot read stdin");
    }
    import::read_file(path)
}

fn describe(session: &ImportedSession) -> String {
    let id = clean(&session.id);
    match session.new_rows {
        0 => format!("session {id} was there already\n"),
        rows => format!("session {id} imported, {}\n", count(rows, "new row")),
    }
}
