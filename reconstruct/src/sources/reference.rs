//! Finds the sessions that a `REF` names, however it was pasted.

use std::collections::BTreeSet;
use std::path::Path;

use mcp_trace_core::error::Result;
use mcp_trace_core::ids::{Key, TraceId};
use mcp_trace_core::record::Record;
use mcp_trace_core::{bail, names, units};
use mcp_trace_exporter::store::Snapshot;

use crate::Session;
use crate::session::trim::Selection;

const MIN_PREFIX: usize = 4;

/// What a reference names.
#[derive(Default)]
pub struct Found {
    /// Whole sessions. One trace can pass through several.
    pub sessions: Vec<Session>,
    /// The trace that was asked for.
    pub trace: Option<TraceId>,
    /// The id of the recording that was asked for.
    pub recording: Option<String>,
}

impl Found {
    /// Fills in the bounds that a selection leaves open with those of the recording, if one was asked for.
    pub fn narrow(&self, mut selection: Selection) -> Selection {
        let bound = |name: &str| {
            let is_it = |row: &Record| {
                row.is_event(name)
                    && row.recording_id.as_deref() == self.recording.as_deref()
                    && self.recording.is_some()
            };
            self.sessions
                .first()?
                .ordered_rows()
                .find(|(.., row)| is_it(row))
                .map(|(step, ..)| step.to_string())
        };
        selection.from = selection.from.or_else(|| bound(names::RECORDING_START));
        selection.to = selection.to.or_else(|| bound(names::RECORDING_STOP));
        selection
    }

    /// The sessions, cut down to the recording and the selection.
    pub fn select(self, selection: Selection) -> Result<Vec<Session>> {
        let selection = self.narrow(selection);
        self.sessions
            .into_iter()
            .map(|session| selection.apply(session))
            .collect()
    }

    /// The sessions, cut down to the recording.
    pub fn trimmed(self) -> Result<Vec<Session>> {
        self.select(Selection::default())
    }

    /// Fails unless there is exactly one session.
    pub fn single(self) -> Result<Self> {
        if let [_, _, ..] = &self.sessions[..] {
            let choices: Vec<_> = self
                .sessions
                .iter()
                .map(|session| format!("\n  {}  {}", session.id(), session.service()))
                .collect();
            bail!(
                "that names {} sessions, and this takes one; give its id:{}",
                choices.len(),
                choices.concat()
            );
        }
        Ok(self)
    }
}

fn unquoted(reference: &str) -> &str {
    reference.trim_matches(|c: char| c.is_whitespace() || "\"'`<>“”‘’\u{feff}".contains(c))
}

/// The lower-case hex digits of an id, a `traceparent` or a link to a trace.
fn hex_of(reference: &str) -> Option<String> {
    let text = unquoted(reference).to_ascii_lowercase();
    let text = unquoted(
        text.strip_prefix("traceparent")
            .map_or(&text, |rest| rest.trim_start_matches([':', '=', '"', ' '])),
    );
    if let Some(key) = Key::from_traceparent(text) {
        return Some(key.trace.to_string());
    }
    if text.contains("://") {
        // Jaeger drops leading zeros. In other links the id is the one run of 32 digits, perhaps behind a `%22`.
        let after = text.split_once("/trace/").map(|(_, rest)| {
            rest.split(|c: char| !c.is_ascii_hexdigit())
                .next()
                .unwrap_or_default()
        });
        let decoded = text.replace("%22", "\"");
        let run = || {
            decoded
                .split(|c: char| !c.is_ascii_hexdigit())
                .find(|run| run.len() == 32)
        };
        return after
            .filter(|id| (1..=32).contains(&id.len()))
            .or_else(run)
            .map(|id| format!("{id:0>32}"));
    }
    let digits = text.trim_start_matches("0x").replace('-', "");
    Some(digits).filter(|digits| {
        (1..=32).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
    })
}

/// The whole trace id in a reference.
pub fn trace_id_of(reference: &str) -> Option<TraceId> {
    TraceId::parse(&format!(
        "{:0>32}",
        hex_of(reference).filter(|hex| hex.len() >= 16)?
    ))
}

/// One thing that a reference may mean.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Meaning {
    sessions: BTreeSet<String>,
    trace: Option<TraceId>,
    recording: Option<String>,
    description: String,
}

impl Meaning {
    fn session(id: &str, description: String) -> Self {
        Self {
            sessions: [id.into()].into(),
            trace: None,
            recording: None,
            description,
        }
    }
}

fn traces(snapshot: &Snapshot, prefix: &str) -> Vec<Meaning> {
    let bound = |fill: &str| {
        TraceId(
            u128::from_str_radix(&format!("{prefix}{}", fill.repeat(32 - prefix.len())), 16)
                .unwrap_or(0),
        )
    };
    let meaning = |(trace, sessions)| Meaning {
        description: format!("trace {trace}"),
        sessions,
        trace: Some(trace),
        recording: None,
    };
    snapshot
        .traces(bound("0")..=bound("f"))
        .into_iter()
        .map(meaning)
        .collect()
}

fn meanings(snapshot: &Snapshot, name: &str, hex: Option<&str>) -> Vec<Meaning> {
    let summaries = snapshot.summaries();
    let when = |time| {
        units::utc(time)
            .naive_utc()
            .to_string()
            .chars()
            .take(19)
            .collect::<String>()
    };
    if name.eq_ignore_ascii_case("last") {
        // A replay is about another session, and must not take that one's place as the last.
        let latest = |with_work: bool| {
            summaries.iter().find(|summary| {
                !summary.metadata.contains_key("replay_of")
                    && (if with_work {
                        summary.work
                    } else {
                        summary.requests
                    }) > 0
            })
        };
        return latest(true)
            .or(latest(false))
            .map(|summary| Meaning::session(&summary.id, String::new()))
            .into_iter()
            .collect();
    }
    let (mut exact, mut partial) = (Vec::new(), Vec::new());
    let begins = |id: &str| {
        let by_digits = hex.is_some_and(|hex| {
            hex.len() >= MIN_PREFIX && id.replace('-', "").to_ascii_lowercase().starts_with(hex)
        });
        by_digits
            || (name.len() >= MIN_PREFIX
                && id
                    .get(..name.len())
                    .is_some_and(|start| start.eq_ignore_ascii_case(name)))
    };
    for summary in &summaries {
        let describe = |what: String| {
            Meaning::session(
                &summary.id,
                format!("{what} ({}, {})", summary.service, when(summary.first)),
            )
        };
        if summary.id.eq_ignore_ascii_case(name) {
            exact.push(describe(format!("session {}", summary.id)));
        } else if begins(&summary.id) {
            partial.push(describe(format!("session {}", summary.id)));
        }
        for recording in &summary.recordings {
            let meaning = || Meaning {
                recording: Some(recording.id.clone()),
                ..describe(format!("recording {}", recording.id))
            };
            if recording
                .name
                .as_deref()
                .is_some_and(|own| own.eq_ignore_ascii_case(name))
                || Some(recording.id.as_str()) == hex
            {
                exact.push(meaning());
            } else if begins(&recording.id) {
                partial.push(meaning());
            }
        }
    }
    if !exact.is_empty() {
        return exact;
    }
    partial.extend(
        hex.filter(|hex| hex.len() >= MIN_PREFIX)
            .map(|hex| traces(snapshot, hex))
            .unwrap_or_default(),
    );
    // Back ends drop an id's leading zeros.
    if let (true, Some(hex)) = (
        partial.is_empty(),
        hex.filter(|hex| (16..32).contains(&hex.len())),
    ) {
        return traces(snapshot, &format!("{hex:0>32}"));
    }
    partial
}

/// The file that a reference names, if it is one.
pub fn file_of(reference: &str) -> Option<&Path> {
    [reference, unquoted(reference)]
        .into_iter()
        .map(Path::new)
        .find(|path| path.is_file() && unquoted(reference) != "last")
}

/// Finds what a reference names. There is at least one session in the result.
pub fn resolve(snapshot: &Snapshot, reference: &str) -> Result<Found> {
    match file_of(reference) {
        Some(path) => Ok(Found {
            sessions: Session::group(super::import::read_file(path)?),
            ..Found::default()
        }),
        None => resolve_in_store(snapshot, reference),
    }
}

/// The same, but never a file.
pub fn resolve_in_store(snapshot: &Snapshot, reference: &str) -> Result<Found> {
    let (name, hex) = (unquoted(reference), hex_of(reference));
    let load = |rows: Vec<Record>| {
        let mut session = Session::new(rows);
        // What cannot be read may be a part of this session. Numbered steps tell, unless it is the end that is missing.
        if session.missing_steps > 0 || session.summary.ends == 0 {
            session.caveats = snapshot.problems();
        }
        session
    };
    // A whole id is found through the index alone, which keeps the usual case fast in a large store.
    let mut candidates = hex
        .as_deref()
        .filter(|hex| hex.len() == 32)
        .map(|hex| traces(snapshot, hex))
        .unwrap_or_default();
    if candidates.is_empty() {
        let by_id = hex
            .as_deref()
            .into_iter()
            .chain([name])
            .filter(|id| !id.is_empty())
            .map(|id| snapshot.session(id))
            .find(|rows| !rows.is_empty());
        if let Some(rows) = by_id {
            return Ok(Found {
                sessions: vec![load(rows)],
                ..Found::default()
            });
        }
        candidates = meanings(snapshot, name, hex.as_deref());
    }
    let dir = snapshot.dir().display();
    match &candidates[..] {
        [
            Meaning {
                sessions,
                trace,
                recording,
                ..
            },
        ] => {
            let mut sessions: Vec<_> = sessions
                .iter()
                .map(|id| load(snapshot.session(id)))
                .collect();
            sessions.sort_by_key(|session| session.summary.first);
            Ok(Found {
                sessions,
                trace: *trace,
                recording: recording.clone(),
            })
        }
        [] if name.eq_ignore_ascii_case("last") => {
            bail!(
                "there is no session with a call in {dir}; --dir or MCP_TRACE_DIR chooses another store"
            )
        }
        [] if hex.is_none() && Path::new(name).extension().is_some() => {
            bail!("there is no file {name}, and no session or recording of that name in {dir}")
        }
        [] if name.contains("://") => {
            bail!(
                "the trace of that link is not in {dir}; `mcp-trace reconstruct LINK --backend URL` fetches it from Jaeger or Tempo"
            )
        }
        [] => bail!(
            "no session, trace or recording in {dir} matches {name:?}; `mcp-trace list` shows what is there, and a prefix needs {MIN_PREFIX} characters"
        ),
        _ => {
            let shown: Vec<_> = candidates
                .iter()
                .take(10)
                .map(|meaning| format!("\n  {}", meaning.description))
                .collect();
            bail!(
                "{name:?} is ambiguous; give one of these {} ids:{}",
                candidates.len(),
                shown.concat()
            )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_id_is_found_however_it_was_pasted() {
        let id = "0bf92f3577b34da6a3ce929d0e0e4736";
        let pasted = [
            format!(" \"{}\"\r\n", id.to_uppercase()),
            "0bf92f35-77b3-4da6-a3ce-929d0e0e4736".into(),
            format!("traceparent: 00-{id}-00f067aa0ba902b7-01"),
            format!(
                "http://localhost:16686/trace/{}?uiFind=00f067aa0ba902b7",
                &id[1..]
            ),
            format!("https://grafana.example/explore?left=%7B%22query%22:%22{id}%22%7D"),
        ];
        for text in pasted {
            assert_eq!(trace_id_of(&text), TraceId::parse(id), "{text}");
        }
        assert_eq!(trace_id_of("checkout"), None);
    }
}
