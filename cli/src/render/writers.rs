//! The text of `status`: the store, and each process that writes to it.

use mcp_trace_core::units::size_text;
use mcp_trace_exporter::pipeline::{BacklogWait, WriterStatus};
use mcp_trace_exporter::store::UploadStatus;
use mcp_trace_reconstruct::text::{Style, Tone, clean, count};

/// What `status` has found out.
pub(crate) struct StoreStatus {
    /// Its directory, or its bucket's URL.
    pub(crate) name: String,
    pub(crate) is_in_bucket: bool,
    pub(crate) exists: bool,
    /// The size of everything in the directory, journals included.
    pub(crate) bytes: u64,
    pub(crate) parquet_files: usize,
    /// How many of those are encrypted.
    pub(crate) encrypted_files: usize,
    pub(crate) writers: Vec<WriterStatus>,
    pub(crate) uploads: Vec<UploadStatus>,
}

impl StoreStatus {
    pub(crate) fn render(&self, style: Style) -> String {
        let contents = if self.exists {
            let mut files = count(self.parquet_files, "Parquet file");
            if self.encrypted_files > 0 {
                files += &format!(", {} of them encrypted", self.encrypted_files);
            }
            format!("{} in {files}", size_text(self.bytes))
        } else {
            "it does not exist yet".into()
        };
        let mut text = format!("store  {}\n       {contents}\n", clean(&self.name));

        for upload in &self.uploads {
            text.push('\n');
            text += &render_upload(upload, style);
        }
        for writer in &self.writers {
            text.push('\n');
            text += &render_writer(writer, style);
        }
        if self.writers.is_empty() && self.uploads.is_empty() && !self.is_in_bucket {
            text += "\nNo server is writing here, and nothing waits to be sent.\n";
        }
        text
    }
}

fn render_upload(upload: &UploadStatus, style: Style) -> String {
    let files = count(upload.waiting_files, "file");
    let mut text = format!("bucket  {}\n", clean(&upload.bucket));
    text += &field(
        "waiting",
        &format!("{files}, {}", size_text(upload.waiting_bytes)),
    );
    if upload.dropped_files > 0 {
        let dropped = format!(
            "{} removed before going up",
            count(upload.dropped_files, "file")
        );
        text += &field("lost", &style.paint(Tone::Bad, &dropped));
    }
    text
}

fn render_writer(writer: &WriterStatus, style: Style) -> String {
    let counters = &writer.counters;
    let mut text = heading(writer, style);
    text += &field("journal", &size_text(writer.journal_bytes));

    if writer.parquet {
        let rows = count(counters.rows_stored, "row");
        text += &field("parquet", &format!("{rows} stored"));
    } else {
        text += &field("parquet", "off");
    }
    if let Some(id) = &writer.key_id {
        text += &field("key id", &clean(id));
    }
    text += &delivery_fields(writer);

    if counters.dropped > 0 || counters.content_dropped > 0 {
        let lost = format!(
            "{} records, and the content of {} more",
            counters.dropped, counters.content_dropped
        );
        text += &field("lost", &lost);
    }
    if let Some(error) = &counters.last_error {
        let error = style.paint(Tone::Bad, error);
        let total = counters.errors;
        text += &field("last error", &format!("{error} ({total} in all)"));
    }
    text
}

fn heading(writer: &WriterStatus, style: Style) -> String {
    let state = if writer.live {
        style.paint(Tone::Good, "live")
    } else {
        style.paint(Tone::Warning, "dead")
    };
    let service = style.paint(Tone::Strong, &writer.service);
    let pid = writer.pid;
    let started = clean(&writer.started);
    format!("{state} writer  {service}  pid {pid}, started {started}\n")
}

/// Where the writer sends its spans, and how that is going.
fn delivery_fields(writer: &WriterStatus) -> String {
    let Some(endpoint) = &writer.endpoint else {
        let reason = "none: OTEL_EXPORTER_OTLP_ENDPOINT is not set in this server's environment";
        return field("endpoint", reason);
    };

    let mut backlog = count(writer.backlog_spans, "span");
    if let Some(wait) = writer.backlog_waits_for {
        backlog += &why_it_waits(writer, wait);
    }
    let counters = &writer.counters;
    let spans = format!(
        "{} sent, {} refused, {} dropped",
        counters.spans_exported, counters.spans_rejected, counters.backlog_dropped
    );

    let fields = [
        field("endpoint", &clean(endpoint)),
        field("backlog", &backlog),
        field("spans", &spans),
    ];
    fields.concat()
}

fn why_it_waits(writer: &WriterStatus, wait: BacklogWait) -> String {
    let next_server = format!("the next {} with this endpoint", clean(&writer.service));
    let condition = match wait {
        BacklogWait::AnyCredentials => return format!("; released, so {next_server} sends them"),
        BacklogWait::SameCredentials => "and the same credentials",
        BacklogWait::NoCredentials => {
            "and no credentials, since release 0.1.0 did not note its own"
        }
    };
    let advice = format!(
        "if other credentials are for the same account: mcp-trace release {}",
        clean(&writer.id)
    );
    format!(
        "; they wait for {next_server} {condition}\n{}",
        field("", &advice).trim_end()
    )
}

/// One indented line, with the values of all lines beneath each other.
fn field(label: &str, value: &str) -> String {
    format!("  {label:<12}{value}\n")
}
