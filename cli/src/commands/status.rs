//! `status`.

use mcp_trace_core::error::Result;
use mcp_trace_core::units::size_text;
use mcp_trace_exporter::files::{self};
use mcp_trace_exporter::journal::WriterStatus;
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::text::{Style, Tone, clean, count};
use serde_json::json;

use super::read;
use crate::Exit;
use crate::flags::Format;
use crate::output::Output;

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
    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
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
