//! `mcp-trace sql`: prints DuckDB views over the store, or has DuckDB run a query on them.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_reconstruct::{sql, text};

use crate::exit::Exit;
use crate::flags::store::read;
use crate::output::{self, Output};

/// The most memory that rows from journals take while they are copied for DuckDB.
const COPY_BYTES: usize = 64 << 20;
/// The exit status of any error.
const ERROR_STATUS: u8 = 2;

#[derive(Clone, Copy, clap::ValueEnum)]
enum ResultFormat {
    Text,
    Json,
    Jsonl,
    Csv,
}

impl ResultFormat {
    fn duckdb_mode(self) -> &'static str {
        match self {
            Self::Text => "duckbox",
            Self::Json => "json",
            Self::Jsonl => "jsonlines",
            Self::Csv => "csv",
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Sql {
    /// A query on the views spans, sessions, interactions, tool_calls, state_changes and events
    query: Option<String>,
    #[arg(long, value_enum, default_value = "text")]
    format: ResultFormat,
    #[command(flatten)]
    output: Output,
}

impl Sql {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        read(store, |snapshot| match &self.query {
            Some(query) => self.run_query(snapshot, query),
            None => self.print_views(snapshot),
        })
    }

    fn print_views(&self, snapshot: &Snapshot) -> Result<Exit> {
        if snapshot.file_days().is_empty() {
            output::tell(format_args!(
                "There is no Parquet file in {} yet; DuckDB needs one to create these views.",
                snapshot.dir().display()
            ));
        }
        self.output.print(sql::views_of_store(snapshot.dir()))?;
        Ok(Exit::Success)
    }

    /// The snapshot keeps its files in place while DuckDB reads them.
    fn run_query(&self, snapshot: &Snapshot, query: &str) -> Result<Exit> {
        let Ok(duckdb) = which::which("duckdb") else {
            bail!(
                "there is no `duckdb` on the PATH; install it with `pip install duckdb-cli`, \
                 `brew install duckdb` or `winget install DuckDB.cli`"
            );
        };

        // DuckDB cannot read journals, so their rows go to Parquet files in a temporary store.
        let scratch_dir = tempfile::tempdir().context("cannot make a temporary directory")?;
        let scratch_store = StoreDir::new(scratch_dir.path());
        copy_journal_rows(snapshot, &scratch_store)?;
        let copies = scratch_store.snapshot()?;

        let mut files = snapshot.sound_files();
        files.extend(copies.sound_files());
        if files.is_empty() {
            bail!("nothing has been recorded in {}", snapshot.dir().display());
        }

        let mode = self.format.duckdb_mode();
        let views = sql::views_of_files(&files);
        self.run_script(&duckdb, format!(".mode {mode}\n{views}\n{query}\n;\n"))
    }

    fn run_script(&self, duckdb: &Path, script: String) -> Result<Exit> {
        let mut child = Command::new(duckdb)
            .args(["-batch", "-bail"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .cannot("run", duckdb)?;
        if let Some(mut stdin) = child.stdin.take() {
            // DuckDB may fill its output before it has read all of its input.
            std::thread::spawn(move || stdin.write_all(script.as_bytes()));
        }

        let mut is_copied = false;
        if let Some(stdout) = child.stdout.take() {
            self.output.write(|out| {
                self.copy_result(stdout, out)?;
                is_copied = true;
                Ok(())
            })?;
        }

        // If our own reader has closed the pipe, DuckDB fails because of that, which is no error.
        let status = child.wait().cannot("wait for", duckdb)?;
        if is_copied && !status.success() {
            return Ok(Exit::Code(ERROR_STATUS));
        }
        Ok(Exit::Success)
    }

    fn copy_result(&self, result: ChildStdout, out: &mut dyn Write) -> io::Result<()> {
        for line in BufReader::new(result).split(b'\n') {
            let line = line?;
            match self.format {
                ResultFormat::Text => {
                    let line = String::from_utf8_lossy(&line);
                    writeln!(out, "{}", text::clean(line.trim_end()))?;
                }
                ResultFormat::Jsonl if line.is_empty() => {}
                ResultFormat::Json | ResultFormat::Jsonl | ResultFormat::Csv => {
                    out.write_all(&line)?;
                    writeln!(out)?;
                }
            }
        }
        Ok(())
    }
}

fn copy_journal_rows(snapshot: &Snapshot, destination: &StoreDir) -> Result<()> {
    let mut rows = Vec::new();
    let mut bytes = 0;
    let mut failure = None;
    snapshot.visit_journal_rows(|row| {
        if failure.is_some() {
            return;
        }
        bytes += row.weight();
        rows.push(row);
        if bytes > COPY_BYTES {
            failure = destination.add(rows.drain(..)).err();
            bytes = 0;
        }
    });

    if let Some(error) = failure {
        return Err(error);
    }
    destination.add(rows)?;
    Ok(())
}
