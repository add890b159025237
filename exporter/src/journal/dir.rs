//! One writer's directory under `journal/`: its header, locks, cursors and segments.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, Position};
use super::segment::Segment;
use crate::files::{self, Contention, Durability};
use mcp_trace_core::bail;
use mcp_trace_core::error::{Context, Error, Result};
use mcp_trace_core::record::{FORMAT, Record};
use mcp_trace_core::units::Micros;

/// What a journal is for. Whoever finishes it obeys this, not their own settings.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) format: u32,
    pub(crate) writer_id: String,
    pub(crate) pid: u32,
    pub(crate) started: Micros,
    pub(crate) service_name: String,
    pub(crate) resource: serde_json::Value,
    pub(crate) parquet: bool,
    pub(crate) otlp: Option<crate::otlp::Route>,
}

/// What a recorder has done so far.
#[derive(Clone, Default, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Counters {
    /// Rows written to Parquet.
    pub rows_stored: u64,
    /// Messages, states, markers, events and logs that could not be journaled at all.
    pub dropped: u64,
    /// Rows that were kept without their content, for lack of room.
    pub content_dropped: u64,
    /// Spans that the receiver or exporter accepted.
    pub spans_exported: u64,
    /// Spans that it refused for good.
    pub spans_rejected: u64,
    /// Spans given up because the backlog was too large or too old.
    pub backlog_dropped: u64,
    /// Failed writes, failed sends and bad settings.
    pub errors: u64,
    /// The latest of those errors.
    pub last_error: Option<String>,
}

/// A writer, living or dead, as `mcp-trace status` shows it.
#[derive(Serialize)]
#[allow(missing_docs, reason = "docs/commands.md describes the keys")]
pub struct WriterStatus {
    pub id: String,
    pub service: String,
    pub pid: u32,
    pub live: bool,
    pub started: String,
    pub parquet: bool,
    pub endpoint: Option<String>,
    pub journal_bytes: u64,
    pub backlog_spans: u64,
    pub counters: Counters,
}

/// Something that follows a journal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Output {
    Parquet,
    Otlp,
}

impl Output {
    fn name(self) -> &'static str {
        if self == Self::Parquet {
            "parquet"
        } else {
            "otlp"
        }
    }
}

#[derive(Clone)]
pub(crate) struct JournalDir {
    pub(crate) path: PathBuf,
    pub(crate) header: Header,
}

impl JournalDir {
    /// The journals of a store, and the reasons why any others cannot be read.
    pub(crate) fn list(store: &Path) -> Result<(Vec<Self>, Vec<Error>)> {
        let (mut journals, mut problems) = (Vec::new(), Vec::new());
        for (_, path) in files::list(&store.join("journal"))?
            .into_iter()
            .filter(|(_, path)| path.is_dir())
        {
            match Self::open(path) {
                Ok(journal) => journals.extend(journal),
                Err(problem) => problems.push(problem),
            }
        }
        Ok((journals, problems))
    }

    fn open(path: PathBuf) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let file = path.join("header.json");
        let Some(bytes) = files::optional(fs::read(&file)).cannot("read", &file)? else {
            return Ok(None);
        };
        let damaged = format!(
            "skipped the journal with the damaged header {}",
            file.display()
        );
        let Version { format } = serde_json::from_slice(&bytes).context(&damaged)?;
        if format > FORMAT {
            bail!(
                "left {} untouched: it has format {format}, so upgrade mcp-trace to read it",
                path.display()
            );
        }
        Ok(Some(Self {
            header: serde_json::from_slice(&bytes).context(&damaged)?,
            path,
        }))
    }

    /// Removes the directories that a kill left before their header was written or after it was removed.
    pub(crate) fn sweep_headless(store: &Path) {
        for (_, path) in files::list(&store.join("journal")).unwrap_or_default() {
            let only_ours = |names: Vec<(String, PathBuf)>| {
                names.iter().all(|(name, _)| {
                    [".lock", ".cursor", ".tmp", "counters.json"]
                        .iter()
                        .any(|e| name.ends_with(e))
                })
            };
            let abandoned = files::age(&path) > Some(Duration::from_secs(60))
                && !files::is_locked(&path.join("alive.lock"));
            if abandoned && files::list(&path).is_ok_and(only_ours) {
                let _ = fs::remove_dir_all(path);
            }
        }
    }

    /// Creates the directory. The writer counts as alive for as long as it holds the returned file.
    pub(crate) fn create(&self, fill: impl FnOnce() -> Result<()>) -> Result<Option<File>> {
        files::create_dir(&self.path)?;
        let alive = files::lock_file(&self.path.join("alive.lock"), Contention::Wait)?;
        fill()?;
        // Nobody looks at a journal without a header, so it comes last.
        let header =
            serde_json::to_vec(&self.header).context("cannot encode the journal's header")?;
        files::replace(&self.path.join("header.json"), &header, Durability::Process)?;
        Ok(alive)
    }

    pub(crate) fn exists(&self) -> bool {
        self.path.join("header.json").exists()
    }

    pub(crate) fn writer_lives(&self) -> bool {
        files::is_locked(&self.path.join("alive.lock"))
    }

    /// Takes the right to move a dead writer's cursor. `None` means that it is taken, or that the journal is gone.
    pub(crate) fn claim(&self, output: Output, contention: Contention) -> Result<Option<File>> {
        let claim = files::lock_file(
            &self.path.join(output.name()).with_extension("lock"),
            contention,
        );
        if self.exists() { claim } else { Ok(None) }
    }

    pub(crate) fn segment_path(&self, number: u64) -> PathBuf {
        self.path.join(format!("{number:010}.segment"))
    }

    fn segment_files(&self) -> Result<impl Iterator<Item = (u64, PathBuf)>> {
        let numbered =
            |(name, path): (String, _)| Some((name.strip_suffix(".segment")?.parse().ok()?, path));
        Ok(files::list(&self.path)?.into_iter().filter_map(numbered))
    }

    /// The segments between two positions.
    pub(crate) fn segments(&self, from: Position, to: Position) -> Result<Vec<Segment>> {
        let mut segments = Vec::new();
        for (number, path) in self
            .segment_files()?
            .filter(|(n, _)| (from.segment..=to.segment).contains(n))
        {
            if let Some(mut segment) = Segment::at(number, &path)? {
                if number == to.segment {
                    segment.length = segment.length.min(to.offset);
                }
                segments.push(segment);
            }
        }
        Ok(segments)
    }

    pub(crate) fn cursor_path(&self, output: Output) -> PathBuf {
        self.path.join(output.name()).with_extension("cursor")
    }

    pub(crate) fn cursor(&self, output: Output) -> Result<Cursor> {
        let path = self.cursor_path(output);
        let Some(bytes) = files::optional(fs::read(&path)).cannot("read", &path)? else {
            return Ok(Cursor::at_start(&self.header));
        };
        match Cursor::decode(&self.header, bytes.into()) {
            Some(cursor) => Ok(cursor),
            // OTLP is at least once, so it can start again. Parquet could store a row twice.
            None if output == Output::Otlp => Ok(Cursor::at_start(&self.header)),
            None => bail!(
                "skipped the journal with the damaged cursor {}",
                path.display()
            ),
        }
    }

    /// Whether an output still has work here.
    pub(crate) fn awaits(&self, output: Output) -> Result<bool> {
        let wanted = if output == Output::Parquet {
            self.header.parquet
        } else {
            self.header.otlp.is_some()
        };
        Ok(wanted && self.cursor(output)?.position != Position::FINISHED)
    }

    /// The spans that the OTLP output has yet to send.
    pub(crate) fn backlog(&self, mut visit: impl FnMut(Record)) -> Result<()> {
        let Some(route) = &self.header.otlp else {
            return Ok(());
        };
        let (lives, mut cursor) = (self.writer_lives(), self.cursor(Output::Otlp)?);
        let segments = self.segments(cursor.position, Position::FINISHED)?;
        cursor.drain(&segments, lives, |record| {
            if route.carries(&record) {
                visit(record);
            }
        })
    }

    /// Whether a dead writer left a span to send.
    pub(crate) fn has_backlog(&self) -> Result<bool> {
        let Some(route) = &self.header.otlp else {
            return Ok(false);
        };
        let mut cursor = self.cursor(Output::Otlp)?;
        let segments = self.segments(cursor.position, Position::FINISHED)?;
        let until_one = |record| {
            Ok(if route.carries(&record) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            })
        };
        Ok(!cursor.advance(&segments, until_one)?
            || cursor
                .finish(false)
                .iter()
                .any(|record| route.carries(record)))
    }

    /// Gives `visit` every row of which any part is in this directory, some more than once.
    fn remains(&self, mut visit: impl FnMut(Record)) -> Result<()> {
        let segments = self.segments(Position::default(), Position::FINISHED)?;
        for output in [Output::Parquet, Output::Otlp] {
            self.cursor(output)?
                .open_rows()
                .for_each(|record| visit(record.clone()));
        }
        for segment in &segments {
            let mut reader = segment.read_from(0);
            while let Some(entry) = reader.next_entry()? {
                visit(entry.record());
            }
        }
        Ok(())
    }

    /// The sessions of which any part is in this directory.
    pub(crate) fn sessions_held(&self) -> Result<BTreeSet<String>> {
        let mut sessions = BTreeSet::new();
        self.remains(|record| sessions.extend(record.session_id.map(String::from)))?;
        Ok(sessions)
    }

    /// Whether everything here is known to be part of a row to `keep`.
    pub(crate) fn holds_only(&self, keep: impl Fn(&Record) -> bool) -> Result<bool> {
        let (mut kept, mut unknown) = (HashSet::new(), HashSet::new());
        self.remains(|record| {
            let set = if record.session_id.is_some() && keep(&record) {
                &mut kept
            } else {
                &mut unknown
            };
            set.insert(record.key);
        })?;
        Ok(unknown.is_subset(&kept))
    }

    /// Removes a dead writer's journal. Its cursors go last: without them its segments would be stored again.
    pub(crate) fn remove(&self) -> Result<()> {
        self.segment_files()?
            .try_for_each(|(_, path)| files::remove(&path))?;
        files::remove(&self.path.join("header.json"))?;
        // Windows keeps a directory while one of its locks is open; `sweep_headless` comes back for it.
        let _ = fs::remove_dir_all(&self.path);
        Ok(())
    }

    pub(crate) fn counters(&self) -> Counters {
        let bytes = fs::read(self.path.join("counters.json")).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub(crate) fn save_counters(&self, counters: &Counters) {
        let bytes = serde_json::to_vec(counters).unwrap_or_default();
        let _ = files::replace(
            &self.path.join("counters.json"),
            &bytes,
            Durability::Process,
        );
    }

    /// The time since the writer last wrote.
    pub(crate) fn idle_for(&self) -> Option<Duration> {
        let newest = self
            .segment_files()
            .ok()?
            .last()
            .map_or(self.path.join("header.json"), |(_, path)| path);
        files::age(&newest)
    }

    pub(crate) fn status(&self) -> Result<WriterStatus> {
        let mut backlog_spans = 0;
        self.backlog(|_| backlog_spans += 1)?;
        Ok(WriterStatus {
            id: self.header.writer_id.clone(),
            service: self.header.service_name.clone(),
            pid: self.header.pid,
            live: self.writer_lives(),
            started: mcp_trace_core::units::rfc3339(self.header.started),
            parquet: self.header.parquet,
            endpoint: self.header.otlp.as_ref().map(|route| route.label.clone()),
            journal_bytes: files::size_below(&self.path),
            backlog_spans,
            counters: self.counters(),
        })
    }
}
