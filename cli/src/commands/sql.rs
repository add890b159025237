//! `sql`.

use std::io::Write;
use std::process::{Command, Stdio};

use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Result};
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_reconstruct::sql;

use super::read;
use crate::Exit;
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct Sql {
    /// A query on the views spans, sessions, interactions, tool_calls, state_changes and events
    query: Option<String>,
    #[arg(long, default_value = "text", value_parser = ["text", "json", "jsonl", "csv"])]
    format: String,
    #[command(flatten)]
    output: Output,
}

impl Sql {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        read(store, |snapshot| {
            let Some(query) = &self.query else {
                if snapshot.files().next().is_none() {
                    output::tell(format_args!(
                        "There is no Parquet file in {} yet; DuckDB needs one to create these views.",
                        store.dir().display()
                    ));
                }
                return self
                    .output
                    .print(sql::views_of_store(store.dir()))
                    .map(|()| Exit::Success);
            };
            self.query(snapshot, query)
        })
    }

    /// The snapshot keeps its files in place while DuckDB reads them.
    fn query(&self, snapshot: &Snapshot, query: &str) -> Result<Exit> {
        let Ok(duckdb) = which::which("duckdb") else {
            bail!(
                "there is no `duckdb` on the PATH; install it with `pip install duckdb-cli`, `brew install duckdb` or `winget install DuckDB.cli`"
            );
        };
        let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
        let live = StoreDir::new(scratch.path());
        let (mut rows, mut bytes, mut added) = (Vec::new(), 0, Ok(0));
        snapshot.journal_rows(|row, _| {
            bytes += row.weight();
            rows.push(row);
            if bytes > 64 << 20 {
                (bytes, added) = (0, added.clone().and(live.add(rows.drain(..))));
            }
        });
        added.and(live.add(rows))?;
        let live = live.snapshot()?;
        let files: Vec<_> = snapshot
            .sound_files()
            .into_iter()
            .chain(live.sound_files())
            .collect();
        if files.is_empty() {
            bail!("nothing has been recorded in {}", snapshot.dir().display());
        }

        let mode = if self.format == "text" {
            "duckbox"
        } else {
            &self.format.replace("jsonl", "jsonlines")
        };
        let script = format!(
            ".mode {mode}\n{}\n{query}\n;\n",
            sql::views_of_files(files.into_iter())
        );
        let mut child = Command::new(&duckdb)
            .args(["-batch", "-bail"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .cannot("run", &duckdb)?;
        let (stdin, stdout) = (child.stdin.take(), child.stdout.take());
        std::thread::spawn(move || stdin.map(|mut stdin| stdin.write_all(script.as_bytes())));
        let mut was_read = false;
        self.output.write(|out| {
            let lines = stdout
                .into_iter()
                .flat_map(|stdout| std::io::BufRead::split(std::io::BufReader::new(stdout), b'\n'));
            for line in lines {
                let line = line?;
                match self.format == "text" {
                    true => writeln!(
                        out,
                        "{}",
                        mcp_trace_reconstruct::text::clean(
                            String::from_utf8_lossy(&line).trim_end()
                        )
                    )?,
                    false if line.is_empty() && self.format == "jsonl" => {}
                    false => out.write_all(&line).and_then(|()| writeln!(out))?,
                }
            }
            was_read = true;
            Ok(())
        })?;
        let status = child.wait().cannot("wait for", &duckdb)?;
        Ok(if status.success() || !was_read {
            Exit::Success
        } else {
            Exit::Code(2)
        })
    }
}
