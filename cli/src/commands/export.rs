//! `export`: writes a session or a conversation in one of several formats, or sends it to an OTLP receiver.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use mcp_trace_core::bail;
use mcp_trace_core::environment::Environment;
use mcp_trace_core::error::Result;
use mcp_trace_core::ids::TraceId;
use mcp_trace_core::mcp::methods;
use mcp_trace_core::record::Change;
use mcp_trace_core::redact::Redactor;
use mcp_trace_exporter::otlp::{Endpoint, Protocol, SpanLimits, mapping};
use mcp_trace_exporter::store::StoreDir;
use mcp_trace_exporter::{pipeline, system};
use mcp_trace_reconstruct::Session;
use mcp_trace_reconstruct::document::{self, Detail};
use mcp_trace_reconstruct::routine::{RoutineOptions, WrittenRoutine, write_conversation};
use mcp_trace_reconstruct::session::{Row, RowId};
use mcp_trace_reconstruct::text::count;

use crate::exit::Exit;
use crate::flags::store::select;
use crate::flags::{BackendHeaders, Lookup, Part};
use crate::output::{self, Output};
use crate::viewer::Standalone;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum ExportFormat {
    Json,
    Jsonl,
    Otlp,
    Routine,
    Html,
}

impl ExportFormat {
    /// The format that a file's ending stands for.
    fn of_file(path: &Path) -> Self {
        match path.extension().and_then(OsStr::to_str) {
            Some("jsonl" | "ndjson") => Self::Jsonl,
            Some("yaml" | "yml") => Self::Routine,
            Some("html") => Self::Html,
            _ => Self::Json,
        }
    }
}

#[derive(clap::Args)]
pub(crate) struct Export {
    /// A session, a conversation, or a file [default: last]
    #[arg(value_name = "REF")]
    reference: Option<String>,
    #[command(flatten)]
    lookup: Lookup,
    #[command(flatten)]
    backend_headers: BackendHeaders,
    /// What to write [default: by the ending of --output, else json]
    #[arg(long, value_enum)]
    format: Option<ExportFormat>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    part: Part,
    /// Mask these too: KEY, dotted.PATH or /PATTERN/; !NAME exempts a key or a default rule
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
}

/// What is exported: the chosen steps of some sessions, masked as asked.
struct Excerpt {
    sessions: Vec<Session>,
    /// How many calls each session has in all.
    total_calls: Vec<u64>,
    /// How many steps they have in all.
    total_steps: usize,
    /// The trace that the reference named, if it named one.
    trace: Option<TraceId>,
    /// What of the store could not be read, and may have held another of the sessions.
    unread: Vec<String>,
    /// Whether the sessions belong in one timeline.
    is_merged: bool,
}

impl Excerpt {
    fn rows(&self) -> impl Iterator<Item = Row> {
        self.sessions.iter().flat_map(Session::rows)
    }

    fn write_as_otlp(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut ids = Vec::new();
        for (session, rows) in self.sessions.iter().map(Session::rows).enumerate() {
            ids.extend((0..rows.len()).map(|row| RowId { session, row }));
        }
        mapping::write_rows_as_json(out, ids, |id| self.sessions[id.session].row(id.row))?;
        writeln!(out)
    }

    /// What a page says of itself if steps were left out.
    fn part_notice(&self) -> Option<String> {
        let steps = count_steps(&self.sessions);
        if steps == self.total_steps {
            return None;
        }
        let calls: u64 = self.sessions.iter().map(|one| one.summary().calls).sum();
        Some(format!(
            "This file is a part, with {calls} of {} and {steps} of {}. Its figures are those of the part.",
            count(self.total_calls.iter().sum::<u64>(), "call"),
            count(self.total_steps, "step"),
        ))
    }

    fn has_request_for(&self, method: &str) -> bool {
        self.rows().any(|row| row.holds_request_for(method))
    }
}

impl Export {
    pub(crate) fn run(mut self, store: &StoreDir) -> Result<Exit> {
        self.lookup
            .keep_headers_for(self.otlp.as_deref(), &self.backend_headers);
        self.check_flags()?;
        let excerpt = self.find_excerpt(store)?;
        let routine = self.routine_of(&excerpt);
        let routine = routine.as_ref();

        let mut page = String::new();
        if self.format() == ExportFormat::Html {
            page = self.page_of(&excerpt)?;
        }
        let text: &dyn Display = match routine {
            Some(routine) => routine,
            None => &page,
        };

        match &self.otlp {
            Some(url) => self.send(url, &excerpt)?,
            None => self.output.write(|out| self.write(out, &excerpt, text))?,
        }
        tell_what_was_exported(&excerpt, routine);
        Ok(Exit::Success)
    }

    fn format(&self) -> ExportFormat {
        match (self.format, &self.output.output) {
            (Some(format), _) => format,
            (None, Some(path)) => ExportFormat::of_file(path),
            (None, None) => ExportFormat::Json,
        }
    }

    fn check_flags(&self) -> Result<()> {
        let skips_calls = self.skip_failed || self.skip_read_only;
        if skips_calls && self.format() != ExportFormat::Routine {
            bail!(
                "--skip-failed and --skip-read-only are for --format routine; --skip takes tools out of any export"
            );
        }

        // `--redact` takes its rules from the next word, which may have been meant as the session.
        let has_rules = self.redact.iter().any(|rules| !rules.is_empty());
        if has_rules && self.reference.is_none() {
            bail!(
                "with rules after --redact, name the session first: mcp-trace export REF --redact RULES"
            );
        }
        Ok(())
    }

    fn find_excerpt(&self, store: &StoreDir) -> Result<Excerpt> {
        let reference = self.reference.as_deref().unwrap_or("last");
        let mut found = self.lookup.find(store, reference)?;
        let is_merged = found.subject().is_some();
        let holds_one_session = match self.format() {
            ExportFormat::Routine | ExportFormat::Html => !is_merged,
            ExportFormat::Json | ExportFormat::Jsonl | ExportFormat::Otlp => false,
        };
        if holds_one_session {
            found = found.single()?;
        }
        self.part.check(&found)?;

        let trace = found.trace;
        let unread = found.unread.clone();
        let total_steps = count_steps(&found.sessions);
        let total_calls = found
            .sessions
            .iter()
            .map(|session| session.summary().calls)
            .collect();

        // Masking comes first, so that the state that a part starts from is made of masked values.
        let redactor = self.redactor()?;
        let sessions = found.sessions.into_iter();
        found.sessions = sessions.map(|session| session.masked(&redactor)).collect();
        Ok(Excerpt {
            sessions: select(found, self.part.selection())?,
            total_calls,
            total_steps,
            unread,
            trace,
            is_merged,
        })
    }

    /// Rows may be older than today's rules, so even the default ones are applied again.
    fn redactor(&self) -> Result<Redactor> {
        let mut redactor = system::masking_rules()?;
        if !self.redact.is_empty() {
            redactor.add_defaults();
        }
        for rules in &self.redact {
            redactor.add_rules(rules)?;
        }
        Ok(redactor)
    }

    /// The text of the routine, if that is the format. Warns of what a routine cannot do.
    fn routine_of(&self, excerpt: &Excerpt) -> Option<WrittenRoutine> {
        if self.format() != ExportFormat::Routine {
            return None;
        }

        if self.skip_read_only && !excerpt.has_request_for(methods::TOOLS_LIST) {
            output::warn(["the session has no tools/list, so no call is known to be read-only"]);
        }
        if excerpt.has_request_for(methods::RESOURCES_READ)
            || excerpt.has_request_for(methods::PROMPTS_GET)
        {
            output::warn([
                "a routine has only tool calls; an export as JSON replays resources and prompts too",
            ]);
        }

        let options = RoutineOptions {
            skip_failed: self.skip_failed,
            skip_read_only: self.skip_read_only,
        };
        Some(write_conversation(&excerpt.sessions, options))
    }

    fn page_of(&self, excerpt: &Excerpt) -> Result<String> {
        let merged = self.part.merge(&excerpt.sessions);
        let page = Standalone {
            merged: &merged,
            is_conversation: excerpt.is_merged,
            trace: excerpt.trace,
            unread: &excerpt.unread,
            part_notice: excerpt.part_notice(),
        };
        page.to_html()
    }

    /// `text` is the routine or the page, which is made before any file is touched.
    fn write(&self, out: &mut dyn Write, excerpt: &Excerpt, text: &dyn Display) -> io::Result<()> {
        let sessions = &excerpt.sessions;
        match self.format() {
            ExportFormat::Json if excerpt.is_merged => {
                document::write_merged_json(out, &self.part.merge(sessions), Detail::Export)
            }
            ExportFormat::Json => document::write_json(out, sessions, Detail::Export),
            ExportFormat::Jsonl => document::write_json_lines(out, sessions, Detail::Export),
            ExportFormat::Otlp => excerpt.write_as_otlp(out),
            ExportFormat::Routine | ExportFormat::Html => write!(out, "{text}"),
        }
    }

    fn send(&self, url: &str, excerpt: &Excerpt) -> Result<()> {
        let mut env = Environment::new(&system::variable);
        let mut endpoint = Endpoint::at_url(url, &mut env);
        let mut limits = SpanLimits::default();
        limits.read_lengths(&mut env);
        output::warn(env.into_problems());

        if let Some(protocol) = self.protocol {
            endpoint.protocol = protocol;
        }
        endpoint.headers.extend(self.lookup.headers()?);

        let remote = endpoint.connect_with_standard_exporter()?.limited(limits);
        let sent = pipeline::send_now(remote, excerpt.rows().map(Arc::unwrap_or_clone))?;
        output::tell(format_args!("Sent {}.", count(sent, "span")));
        Ok(())
    }
}

fn count_steps(sessions: &[Session]) -> usize {
    sessions.iter().map(|session| session.steps().len()).sum()
}

fn tell_what_was_exported(excerpt: &Excerpt, routine: Option<&WrittenRoutine>) {
    for (index, session) in excerpt.sessions.iter().enumerate() {
        let calls = match routine {
            // A routine may leave out calls that the session has.
            Some(routine) => routine.calls[index],
            None => session.summary().calls,
        };
        output::tell(format_args!(
            "Exported session {}: {calls} of {}, {} masked.",
            session.id(),
            count(excerpt.total_calls[index], "call"),
            count(session.count_changed(Change::Masked), "row"),
        ));
        output::warn(session.incomplete_reasons());
    }
    if let Some(Err(error)) = routine.map(WrittenRoutine::check_size) {
        output::warn([format!("this routine cannot be replayed: {error}")]);
    }
}
