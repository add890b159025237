//! `status`, `compact`, `prune` and `delete`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use mcp_trace_exporter::error::Result;
use mcp_trace_exporter::files::{self, Contention};
use mcp_trace_exporter::store::{Retention, Store};
use mcp_trace_exporter::units::size_text;
use mcp_trace_exporter::{WriterStatus, bail};
use mcp_trace_reconstruct::text::{Style, Tone, clean, count};
use mcp_trace_reconstruct::{listing, reference};
use serde_json::json;

use super::read;
use crate::Exit;
use crate::flags::{self, Format};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub(crate) struct Status {
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    output: Output,
}

fn describe(writer: &WriterStatus, style: Style) -> String {
    let WriterStatus {
        service,
        pid,
        started,
        counters,
        backlog_spans,
        ..
    } = writer;
    let life = if writer.live {
        style.paint(Tone::Good, "live")
    } else {
        style.paint(Tone::Warning, "dead")
    };
    let mut lines = vec![format!(
        "{life} writer  {}  pid {pid}, started {}",
        style.paint(Tone::Strong, service),
        clean(started)
    )];
    lines.push(format!("  journal     {}", size_text(writer.journal_bytes)));
    lines.push(format!(
        "  parquet     {}",
        if writer.parquet {
            count(counters.rows_stored, "row") + " stored"
        } else {
            "off".into()
        }
    ));
    match &writer.endpoint {
        None => {
            lines.push("  endpoint    none: OTEL_EXPORTER_OTLP_ENDPOINT is not set in this server's environment".into())
        }
        Some(endpoint) => {
            let next = if writer.live { "" } else { "; the next server with this endpoint sends them" };
            lines.push(format!("  endpoint    {}", clean(endpoint)));
            lines.push(format!("  backlog     {}{next}", count(*backlog_spans, "span")));
            lines.push(format!(
                "  spans       {} sent, {} refused, {} dropped",
                counters.spans_exported, counters.spans_rejected, counters.backlog_dropped
            ));
        }
    }
    if counters.dropped + counters.content_dropped > 0 {
        lines.push(format!(
            "  lost        {} records, and the content of {} more",
            counters.dropped, counters.content_dropped
        ));
    }
    lines.extend(counters.last_error.as_ref().map(|error| {
        format!(
            "  last error  {} ({} in all)",
            style.paint(Tone::Bad, error),
            counters.errors
        )
    }));
    format!("\n{}\n", lines.join("\n"))
}

impl Status {
    pub(crate) fn run(self, store: &Store) -> Result<Exit> {
        // Recovery removes the journals that have nothing left to do, whose last error may be the answer sought.
        let (mut writers, _) = store.writers()?;
        let file_count = read(store, |snapshot| Ok(snapshot.files().count()))?;
        let (current, _) = store.writers()?;
        writers.retain(|writer| !writer.live && !current.iter().any(|other| other.id == writer.id));
        writers.extend(current);
        let (dir, bytes) = (
            store.dir().display().to_string(),
            files::size_below(store.dir()),
        );
        if self.format == Format::Json {
            return self
                .output
                .print_json(&json!({"format": 1, "dir": dir, "bytes": bytes, "files": file_count, "writers": writers}))
                .map(|()| Exit::Success);
        }
        let holds = if store.dir().is_dir() {
            format!(
                "{} in {}",
                size_text(bytes),
                count(file_count, "Parquet file")
            )
        } else {
            "it does not exist yet".into()
        };
        let mut report = format!("store  {}\n       {holds}\n", clean(&dir));
        report.extend(
            writers
                .iter()
                .map(|writer| describe(writer, self.output.style())),
        );
        report.extend(
            writers
                .is_empty()
                .then_some("\nNo server is writing here, and nothing waits to be sent.\n"),
        );
        self.output.print(report).map(|()| Exit::Success)
    }
}

pub(crate) fn compact(store: &Store) -> Result<Exit> {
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

#[derive(clap::Args)]
struct Care {
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Care {
    /// Shows what is to go, and returns whether to go on.
    fn agrees(&self, listing: &str) -> Result<bool> {
        output::print(format_args!(
            "{} remove:\n{listing}",
            if self.dry_run { "Would" } else { "About to" }
        ))?;
        if !self.dry_run && !self.yes {
            output::confirm("This cannot be undone. Remove it?")?;
        }
        Ok(!self.dry_run)
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("limit").required(true).multiple(true))]
pub(crate) struct Prune {
    /// Remove each UTC day that is wholly older than this, such as 30d
    #[arg(long, value_name = "AGE", value_parser = flags::age, group = "limit")]
    older_than: Option<Duration>,
    /// Remove the oldest files until the Parquet files fit this size, such as 5GiB
    #[arg(long, value_name = "SIZE", value_parser = flags::size, group = "limit")]
    max_size: Option<u64>,
    #[command(flatten)]
    care: Care,
}

impl Prune {
    pub(crate) fn run(self, store: &Store) -> Result<Exit> {
        output::warn(store.recover(Contention::Wait));
        let retention = Retention {
            max_age: self.older_than,
            max_bytes: self.max_size,
        };
        let plan = store.prune(&retention, true)?;
        output::warn(&plan.problems);
        let mut days = BTreeMap::<_, (u64, u64)>::new();
        for (day, bytes) in &plan.files {
            let (files, total) = days.entry(day).or_default();
            (*files, *total) = (*files + 1, *total + bytes);
        }
        let listing: Vec<_> = days
            .iter()
            .map(|(day, (files, bytes))| {
                format!(
                    "  {day}  {}, {}\n",
                    count(*files, "file"),
                    size_text(*bytes)
                )
            })
            .collect();
        if listing.is_empty() {
            output::print(format_args!(
                "Nothing to remove in {}.\n",
                store.dir().display()
            ))?;
        } else if self.care.agrees(&listing.concat())? {
            let removed = store.prune(&retention, false)?.files;
            output::print(format_args!(
                "Removed {}, {}.\n",
                count(removed.len(), "file"),
                size_text(removed.iter().map(|(_, bytes)| bytes).sum())
            ))?;
        }
        Ok(Exit::Success)
    }
}

#[derive(clap::Args)]
pub(crate) struct Delete {
    #[arg(
        value_name = "REF",
        required_unless_present = "user",
        conflicts_with = "user"
    )]
    reference: Option<String>,
    /// Every session of this user
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    #[command(flatten)]
    care: Care,
}

impl Delete {
    pub(crate) fn run(self, store: &Store) -> Result<Exit> {
        let sessions = read(store, |snapshot| match (&self.reference, &self.user) {
            (Some(file), _) if reference::file_of(file).is_some() => {
                bail!("{file} is a file; give the id of a session in the store")
            }
            (Some(name), _) => Ok(reference::resolve(snapshot, name)?
                .sessions
                .iter()
                .map(|session| session.summary().clone())
                .collect()),
            (None, user) => Ok(Vec::from_iter(snapshot.summaries().into_iter().filter(
                |session| user.as_ref().is_some_and(|user| session.has_user(user)),
            ))),
        })?;
        if sessions.is_empty() {
            return output::print(format_args!(
                "No session of that user in {}.\n",
                store.dir().display()
            ))
            .map(|()| Exit::Success);
        }
        let ids: BTreeSet<_> = sessions.iter().map(|session| session.id.clone()).collect();
        store.refuse_live(&ids)?;
        if !self.care.agrees(&listing::session_table(
            &sessions,
            Output::default().style(),
        ))? {
            return Ok(Exit::Success);
        }
        let removal = store.delete(&ids)?;
        crate::manager::forget(store, &ids)?;
        output::print(format_args!(
            "Deleted {} from {}.\n",
            count(ids.len(), "session"),
            count(removal.files.len(), "file")
        ))?;
        output::warn(&removal.problems);
        if !removal.problems.is_empty() {
            bail!("what could not be read may still hold a part of it; remove those files by hand");
        }
        Ok(Exit::Success)
    }
}
