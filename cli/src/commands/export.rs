//! `export`.

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::record::{Change, Record};
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::otlp::mapping;
use mcp_trace_exporter::otlp::{Endpoint, Protocol};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::document::{self, Detail};
use mcp_trace_reconstruct::routine::{RoutineOptions, write_routine};
use mcp_trace_reconstruct::text::count;

use crate::Exit;
use crate::flags::{Headers, Steps};
use crate::output::{self, Output};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ExportFormat {
    Json,
    Jsonl,

    Otlp,
    Routine,
    Html,
}

#[derive(clap::Args)]
#[command(mut_arg("header", |header| header.requires("otlp")))]
pub(crate) struct Export {
    /// [default: last]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    /// [default: by the ending of --output, else json]
    #[arg(long, value_enum)]
    format: Option<ExportFormat>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    steps: Steps,
    /// Mask credential keys, and these too: KEY, dotted.PATH or /PATTERN/
    #[arg(long, value_name = "RULES", num_args = 0..=1, default_missing_value = "")]
    redact: Vec<String>,
    /// Leave failed calls out of a routine
    #[arg(long)]
    skip_failed: bool,
    /// Leave read-only calls out of a routine
    #[arg(long)]
    skip_read_only: bool,
    /// Send the session to this OTLP receiver instead
    #[arg(long, value_name = "URL", conflicts_with_all = ["format", "output"])]
    otlp: Option<String>,
    /// http/protobuf, http/json or grpc [default: OTEL_EXPORTER_OTLP_PROTOCOL, else http/protobuf]
    #[arg(long, requires = "otlp", value_parser = |text: &str| text.parse::<Protocol>())]
    protocol: Option<Protocol>,
    #[command(flatten)]
    headers: Headers,
}

impl Export {
    fn format(&self) -> ExportFormat {
        self.format.unwrap_or(
            match self
                .output
                .output
                .as_ref()
                .and_then(|path| path.extension()?.to_str())
            {
                Some("jsonl" | "ndjson") => ExportFormat::Jsonl,
                Some("yaml" | "yml") => ExportFormat::Routine,
                Some("html") => ExportFormat::Html,
                _ => ExportFormat::Json,
            },
        )
    }

    pub(crate) fn run(self, store: &StoreDir) -> Result<Exit> {
        let format = self.format();
        if (self.skip_failed || self.skip_read_only) && format != ExportFormat::Routine {
            bail!(
                "--skip-failed and --skip-read-only are for --format routine; --skip takes tools out of any export"
            );
        }
        // `--redact` takes its rules from the next word, which may have been meant as the session.
        if self.reference.is_none() && self.redact.iter().any(|rules| !rules.is_empty()) {
            bail!(
                "with rules after --redact, name the session first: mcp-trace export REF --redact RULES"
            );
        }
        let mut found = super::find(store, self.reference.as_deref().unwrap_or("last"))?;
        if matches!(format, ExportFormat::Routine | ExportFormat::Html) {
            found = found.single()?;
        }
        self.steps
            .selection()
            .check_against(found.sessions.iter())?;
        let (trace, all_calls) = (
            found.trace,
            found
                .sessions
                .iter()
                .map(|session| session.summary().calls)
                .collect::<Vec<_>>(),
        );
        // Masking comes first, so that the state that a part starts from is made of masked values.
        if !self.redact.is_empty() {
            let mut redactor = Redactor::default();
            self.redact
                .iter()
                .try_for_each(|rules| redactor.add_rules(rules))?;
            found.sessions = found
                .sessions
                .into_iter()
                .map(|session| {
                    session
                        .with_whole_states()
                        .map_rows(|row| redactor.mask_row(row))
                })
                .collect();
        }
        let sessions = found.select(self.steps.selection())?;
        let rows = || {
            sessions
                .iter()
                .flat_map(Session::rows)
                .cloned()
                .collect::<Vec<Record>>()
        };
        let options = RoutineOptions {
            skip_failed: self.skip_failed,
            skip_read_only: self.skip_read_only,
        };
        let routine = sessions
            .first()
            .filter(|_| format == ExportFormat::Routine)
            .map(|session| write_routine(session, options));
        if self.skip_read_only
            && !sessions
                .iter()
                .flat_map(Session::rows)
                .any(|row| row.is_request_for("tools/list"))
        {
            output::warn(["the session has no tools/list, so no call is known to be read-only"]);
        }
        let is_other_work = |row: &Record| {
            row.is_request_for("resources/read") || row.is_request_for("prompts/get")
        };
        if routine.is_some() && sessions.iter().flat_map(Session::rows).any(is_other_work) {
            output::warn([
                "a routine has only tool calls; an export as JSON replays resources and prompts too",
            ]);
        }
        match &self.otlp {
            Some(url) => self.send(url, rows())?,
            None => self.output.write(|out| match format {
                ExportFormat::Json => document::write_json(out, &sessions, Detail::Export),
                ExportFormat::Jsonl => document::write_json_lines(out, &sessions, Detail::Export),
                ExportFormat::Otlp => writeln!(
                    out,
                    "{}",
                    mapping::write_otlp_json(&mapping::to_resource_spans(&rows()))
                ),
                ExportFormat::Routine => {
                    out.write_all(routine.as_deref().unwrap_or_default().as_bytes())
                }
                ExportFormat::Html => sessions.iter().try_for_each(|session| {
                    out.write_all(crate::viewer::standalone(session, trace).as_bytes())
                }),
            })?,
        }
        for (session, all_calls) in sessions.iter().zip(all_calls) {
            let calls = routine.as_ref().map_or(session.summary().calls, |text| {
                text.matches("\n  - call: ").count() as u64
            });
            let masked = count(session.count(Change::Masked), "row");
            output::tell(format_args!(
                "Exported session {}: {calls} of {}, {masked} masked.",
                session.id(),
                count(all_calls, "call")
            ));
            output::warn(session.incomplete_reasons());
        }
        Ok(Exit::Success)
    }

    fn send(&self, url: &str, rows: Vec<Record>) -> Result<()> {
        let mut endpoint = Endpoint::default();
        // Credentials in the environment are for the endpoint named there.
        let is_same = [
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "OTEL_EXPORTER_OTLP_ENDPOINT",
        ]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|other| !other.is_empty()))
        .is_none_or(|other| other == url || other == format!("{url}/v1/traces"));
        endpoint.apply_env(&|name| {
            std::env::var(name)
                .ok()
                .filter(|value| !value.is_empty() && (is_same || !name.ends_with("HEADERS")))
        })?;
        (endpoint.url, endpoint.url_is_exact, endpoint.protocol) = (
            Some(url.into()),
            false,
            self.protocol.unwrap_or(endpoint.protocol),
        );
        endpoint.headers.extend(self.headers.pairs()?);
        mcp_trace_exporter::pipeline::send_now(endpoint.connect()?, rows)
            .map(|sent| output::tell(format_args!("Sent {}.", count(sent, "span"))))
    }
}
