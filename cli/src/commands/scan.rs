//! `scan`: reports the secrets that a store or a file holds in the clear, and masks them on request.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::store::{Snapshot, StoreDir};
use mcp_trace_exporter::{pipeline, system};
use mcp_trace_reconstruct::query::secrets::{SecretScan, whole_states_for_pairs};
use mcp_trace_reconstruct::sources::stored_session::read_session;
use mcp_trace_reconstruct::sources::{import, reference};
use mcp_trace_reconstruct::text::{clean, count};
use serde_json::json;

use crate::exit::Exit;
use crate::flags::store::inspect;
use crate::flags::{Format, Widening};
use crate::output::{self, Output, Progress};
use crate::{manager, render};

#[derive(clap::Args)]
#[command(mut_arg("conversation", |flag| flag.requires("reference")))]
pub(crate) struct Scan {
    /// A session, an export, or any other text file [default: the whole store]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    #[command(flatten)]
    widening: Widening,
    /// Look for these too: KEY, dotted.PATH or /PATTERN/; !NAME exempts a key or a default rule
    #[arg(long, value_name = "RULES")]
    redact: Vec<String>,
    /// Rewrite the store without the secrets, for good
    #[arg(long)]
    mask: bool,
    /// Do not ask
    #[arg(short, long, requires = "mask")]
    yes: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

impl Scan {
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let redactor = self.redactor()?;
        let mut scan = SecretScan::new(&redactor);
        let mut is_all_read = true;
        match self.reference.as_deref().and_then(reference::file_of) {
            Some(path) => self.scan_file(path, &mut scan)?,
            None => {
                check_store(store)?;
                is_all_read = inspect(store, |snapshot| {
                    scan = SecretScan::new(&redactor);
                    self.scan_store(store, snapshot, &mut scan)
                })?;
            }
        }

        self.print(store, &scan, is_all_read)?;
        if self.mask && !scan.found.is_empty() {
            self.mask_store(store, &scan, &redactor)?;
        }
        if !is_all_read {
            bail!("what could not be read was not scanned, and may hold secrets");
        }
        if self.mask || scan.found.is_empty() {
            return Ok(Exit::Success);
        }
        Ok(Exit::Difference)
    }

    /// Masking that is turned off for recording must not make a scan pass.
    fn redactor(&self) -> Result<Redactor> {
        let mut redactor = system::masking_rules()?;
        redactor.add_defaults();
        for rules in &self.redact {
            redactor.add_rules(rules)?;
        }
        Ok(redactor)
    }

    fn scan_file(&self, path: &Path, scan: &mut SecretScan<'_>) -> Result<()> {
        if self.mask {
            bail!(
                "--mask rewrites the store; for a masked copy of an export, run `mcp-trace export FILE -o COPY`"
            );
        }
        if import::is_parquet(path) {
            for row in import::read_file(path)? {
                scan.add_row(row);
            }
            return Ok(());
        }
        let text = import::read_text(path)?;
        match import::read(&text) {
            Ok(rows) => {
                for row in rows {
                    scan.add_row(row);
                }
            }
            // A routine and a page hold no rows.
            Err(_) => scan.add_text(&path.display().to_string(), &text),
        }
        Ok(())
    }

    /// Returns whether all could be read.
    fn scan_store(
        &self,
        store: &StoreDir,
        snapshot: &Snapshot,
        scan: &mut SecretScan<'_>,
    ) -> Result<bool> {
        if let Some(name) = &self.reference {
            let found = self.widening.find_in(snapshot, name)?;
            for row in found
                .sessions
                .into_iter()
                .flat_map(|session| session.into_rows())
            {
                scan.add_row(row);
            }
            return Ok(snapshot.problems().is_empty());
        }

        let progress = Progress::new();
        snapshot.visit_all(
            |day| progress.show(format_args!("scanning {day}")),
            |row| scan.add_row(row),
        );
        progress.finish();
        // With Parquet off, or after a prune, these rows are nowhere else.
        let problems = pipeline::visit_backlogs(store, |row| scan.add_row(row))?;
        output::warn(&problems);
        for report in manager::exit_reports(store)? {
            scan.add_text(&report.path.display().to_string(), &report.text);
        }
        Ok(problems.is_empty() && snapshot.problems().is_empty())
    }

    fn print(&self, store: &StoreDir, scan: &SecretScan<'_>, is_all_read: bool) -> Result<()> {
        if let Format::Json = self.format {
            let report = json!({"format": 1, "complete": is_all_read, "findings": scan.found});
            return self.output.print_json(&report);
        }

        let store_name = store.name();
        let subject = clean(self.reference.as_ref().unwrap_or(&store_name));
        if scan.found.is_empty() {
            return self
                .output
                .print(format_args!("No secret found in {subject}.\n"));
        }
        let list = render::secrets::list(&scan.found);
        let places = count(scan.found.len(), "place");
        self.output
            .print(format_args!("{list}\nFound secrets in {places}.\n"))
    }

    fn mask_store(
        &self,
        store: &StoreDir,
        scan: &SecretScan<'_>,
        redactor: &Redactor,
    ) -> Result<()> {
        let sessions = scan.sessions();
        pipeline::refuse_live(store, &sessions)?;
        // In a script, `--mask` is consent enough: no row is removed.
        if !self.yes && std::io::stdin().is_terminal() {
            output::confirm("This cannot be undone. Mask them?")?;
        }

        let mut whole_states = HashMap::new();
        for id in &scan.with_secret_state {
            let session = store.read(|snapshot| Ok(read_session(snapshot, id)))?;
            whole_states.extend(whole_states_for_pairs(session, redactor));
        }
        let rewritten = pipeline::mask(store, &sessions, |row| match whole_states.get(&row.key) {
            Some(whole) => *row = whole.clone(),
            None => {
                redactor.mask_row(row);
            }
        })?;
        manager::remove_exit_reports(store, |report| {
            !redactor.lines_with_secrets(report).is_empty()
        })?;
        output::tell(format_args!(
            "Masked {} in {}.",
            count(sessions.len(), "session"),
            count(rewritten.files.len(), "file")
        ));

        output::warn(&rewritten.problems);
        if !rewritten.problems.is_empty() {
            bail!("what could not be read may still hold secrets; remove those files by hand");
        }
        Ok(())
    }
}

/// A scan of nothing, or of a part, must not pass.
fn check_store(store: &StoreDir) -> Result<()> {
    let snapshot = store.snapshot()?;
    if !store.exists() && snapshot.file_days().is_empty() {
        snapshot.check_some_readable()?;
        bail!(
            "there is no store in {}; --dir or MCP_TRACE_DIR chooses another",
            store.name()
        );
    }
    snapshot.check_all_keys()
}
