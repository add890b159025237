//! `mcp-trace sql`: prints DuckDB views over the store, or has DuckDB run a query on them.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::Record;
use mcp_trace_exporter::encryption::StoreKey;
use mcp_trace_exporter::store::{FileGroup, Snapshot, StoreDir, encrypted_names};
use mcp_trace_reconstruct::sql::{self, FileSource};
use mcp_trace_reconstruct::text;
use tempfile::TempDir;

use crate::exit::{ERROR_STATUS, Exit};
use crate::flags::store::read;
use crate::output::{self, Output};

/// The most memory that rows from journals take while they are copied for DuckDB.
const COPY_BYTES: usize = 64 << 20;
const PLAIN_NAMES: &str = "*.parquet";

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
    /// A query on views such as sessions, tool_calls and state_changes; without one, all views are printed
    query: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: ResultFormat,
    #[command(flatten)]
    output: Output,
}

impl Sql {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let Some(query) = &self.query else {
            self.output
                .print(read(store, |snapshot| Ok(views_of(snapshot)))?)?;
            return Ok(Exit::Success);
        };
        let Ok(duckdb) = which::which("duckdb") else {
            bail!(
                "there is no `duckdb` on the PATH; install it with `pip install duckdb-cli`, \
                 `brew install duckdb` or `winget install DuckDB.cli`"
            );
        };

        let name = store.name();
        let run_query = |snapshot: &Snapshot| self.run_query(&duckdb, snapshot, &name, query);
        if !store.is_in_bucket() {
            return read(store, run_query);
        }
        // DuckDB would need an extension and credentials of its own, and check no checksum.
        let copy = read(store, download)?;
        read(&StoreDir::new(copy.path()), run_query)
    }

    /// The snapshot keeps its files in place while DuckDB reads them.
    fn run_query(
        &self,
        duckdb: &Path,
        snapshot: &Snapshot,
        store_name: &str,
        query: &str,
    ) -> Result<Exit> {
        // DuckDB cannot read journals, and would not notice damage. So the rows of journals, and
        // the sound ones of damaged files, go to Parquet files in a temporary store.
        let scratch_dir = temporary_dir()?;
        let scratch_store = StoreDir::new(scratch_dir.path());
        let mut copier = RowCopier::new(&scratch_store);
        let mut groups = snapshot.sound_files(|row| copier.push(row));
        snapshot.visit_journal_rows(|row| copier.push(row));
        copier.finish()?;

        let copies = scratch_store.snapshot()?;
        groups.extend(copies.sound_files(|_| {}));
        if groups.is_empty() {
            bail!("nothing has been recorded in {store_name}");
        }

        // DuckDB gets the script on its stdin, so no argument list shows a key.
        // Giving it one has a result, which is not to be printed.
        let mut script = ".mode trash\n".to_owned();
        let mut sources = Vec::new();
        for FileGroup { key, paths } in groups {
            sources.push(FileSource::listed(&paths, key.map(key_name)));
            if let Some(key) = key {
                script += &format!(
                    "PRAGMA add_parquet_key('{}', '{}');\n",
                    key_name(key),
                    key.to_base64()
                );
                // A query that outgrows the memory would put rows on the disk in the clear.
                script += "SET temp_directory = '';\n";
            }
        }
        let views = sql::views(&sources);
        let mode = self.format.duckdb_mode();
        script += &format!(".mode {mode}\n.maxrows -1\n{views}\n{query}\n;\n");

        // The user's `~/.duckdbrc` could change the output, so an empty file takes its place.
        let no_settings = scratch_dir.path().join("empty.sql");
        std::fs::write(&no_settings, "").cannot("write", &no_settings)?;
        self.run_script(duckdb, &no_settings, script)
    }

    fn run_script(&self, duckdb: &Path, settings: &Path, script: String) -> Result<Exit> {
        let mut child = Command::new(duckdb)
            .args(["-batch", "-bail", "-init"])
            .arg(settings)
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

/// The script that makes the views over whatever files the store has when they are queried.
fn views_of(snapshot: &Snapshot) -> String {
    let store = snapshot.store();
    // Checking a bucket's files would mean reading all of them.
    let groups = if store.is_in_bucket() {
        snapshot.unchecked_files()
    } else {
        snapshot.sound_files(|_| {})
    };

    let mut script = String::new();
    let mut sources = Vec::new();
    for FileGroup { key, paths } in groups {
        let pattern = key.map_or(PLAIN_NAMES.into(), encrypted_names);
        for folder in BTreeSet::from_iter(paths.into_iter().map(sql::folder_of_days)) {
            sources.push(FileSource::matching(folder, &pattern, key.map(key_name)));
        }
        if let Some(key) = key {
            // This script is printed and saved, so the key stays out of it.
            let name = key_name(key);
            script += &format!("-- First give the key: PRAGMA add_parquet_key('{name}', 'KEY');\n");
        }
    }

    if sources.is_empty() {
        let name = store.name();
        output::tell(format_args!(
            "There is no Parquet file in {name} yet; DuckDB needs one to create these views."
        ));
        let folder = format!("{name}/spans");
        sources.push(FileSource::matching(Path::new(&folder), PLAIN_NAMES, None));
    }
    script + &sql::views(&sources)
}

/// A temporary store with the files of a bucket.
fn download(snapshot: &Snapshot) -> Result<TempDir> {
    let dir = temporary_dir()?;
    snapshot.download_into(&StoreDir::new(dir.path()));
    Ok(dir)
}

fn temporary_dir() -> Result<TempDir> {
    tempfile::tempdir().context("cannot make a temporary directory")
}

/// What DuckDB is to call a key.
fn key_name(key: &StoreKey) -> String {
    format!("key_{}", key.id())
}

/// Adds any number of rows to a store, a batch at a time.
struct RowCopier<'a> {
    destination: &'a StoreDir,
    rows: Vec<Record>,
    bytes: usize,
    failure: Option<Error>,
}

impl<'a> RowCopier<'a> {
    fn new(destination: &'a StoreDir) -> Self {
        Self {
            destination,
            rows: Vec::new(),
            bytes: 0,
            failure: None,
        }
    }

    fn push(&mut self, row: Record) {
        if self.failure.is_some() {
            return;
        }
        self.bytes += row.weight();
        self.rows.push(row);
        if self.bytes > COPY_BYTES {
            self.failure = self.destination.add(self.rows.drain(..)).err();
            self.bytes = 0;
        }
    }

    fn finish(self) -> Result<()> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        self.destination.add(self.rows)?;
        Ok(())
    }
}
