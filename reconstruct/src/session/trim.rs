//! Parts of sessions: a range of steps and a choice of tools, with what it takes for the part to stand alone.

use std::collections::{HashMap, HashSet};

use mcp_trace_core::error::Result;
use mcp_trace_core::json::Object;
use mcp_trace_core::record::{Change, Kind, Part, Record, Text};
use mcp_trace_core::{bail, names};

use super::state::{States, state_name};
use super::turn::is_client_request;
use crate::Session;

/// `--from`, `--to`, `--only` and `--skip`.
#[derive(Clone, Default, Debug)]
pub struct Selection {
    /// A step or a marker.
    pub from: Option<String>,
    /// A step or a marker.
    pub to: Option<String>,
    /// Tools or methods.
    pub only: Vec<String>,
    /// Tools or methods.
    pub skip: Vec<String>,
}

pub(crate) fn is_handshake(method: &str) -> bool {
    ["initialize", "notifications/initialized", "server/discover"].contains(&method)
}

impl Selection {
    /// Whether `--only` and `--skip` let a request through.
    pub(crate) fn admits(&self, method: &str, tool: Option<&str>) -> bool {
        let names = |list: &[String]| {
            list.iter()
                .any(|name| name == method || Some(name.as_str()) == tool)
        };
        (self.only.is_empty() || names(&self.only)) && !names(&self.skip)
    }

    /// Refuses a name that is neither a method nor a `known` tool. A misspelt `--skip` would let through what it was meant
    /// to stop, and a misspelt `--only` would leave nothing to differ.
    pub(crate) fn check_names(&self, known: impl Fn(&str) -> bool) -> Result<()> {
        let is_method = |name: &str| name.contains('/') || ["initialize", "ping"].contains(&name);
        let mut given = self
            .only
            .iter()
            .map(|name| ("--only", name))
            .chain(self.skip.iter().map(|name| ("--skip", name)));
        match given.find(|(_, name)| !is_method(name) && !known(name)) {
            Some((flag, name)) => {
                bail!(
                    "{flag} {name} names no tool that is called or listed here; check its spelling"
                )
            }
            None => Ok(()),
        }
    }

    /// The same for the tools that these sessions call or list.
    pub fn check_against<'a>(
        &self,
        sessions: impl Iterator<Item = &'a Session> + Clone,
    ) -> Result<()> {
        let has = |session: &Session, name: &str| {
            session.summary.tools.contains_key(name) || session.tools().contains_key(name)
        };
        self.check_names(|name| sessions.clone().any(|session| has(session, name)))
    }

    pub(crate) fn steps(
        &self,
        step_named: impl Fn(&str) -> Result<u64>,
    ) -> Result<std::ops::RangeInclusive<u64>> {
        let (from, to) = (
            self.from.as_deref().map_or(Ok(0), &step_named)?,
            self.to.as_deref().map_or(Ok(u64::MAX), &step_named)?,
        );
        if from > to {
            bail!("--from is step {from}, which comes after --to at step {to}");
        }
        Ok(from..=to)
    }

    /// The selected calls with all that happened inside them, the handshake, and the state that they started from.
    pub(crate) fn apply(&self, session: Session) -> Result<Session> {
        if self.from.is_none() && self.to.is_none() && self.only.is_empty() && self.skip.is_empty()
        {
            return Ok(session);
        }
        let range = self.steps(|name| session.step_named(name))?;
        let mut times = session
            .steps
            .iter()
            .filter(|step| range.contains(&step.number))
            .map(|step| step.time);
        let first_time = times.next().unwrap_or(i64::MAX);
        let times = first_time..=times.next_back().unwrap_or(first_time);
        let is_kept = |at: usize| {
            let (own, is_in_range) = (&session.rows[at], |number: u64| range.contains(&number));
            let root = std::iter::successors(Some(at), |&at| session.call_of(at))
                .last()
                .unwrap_or(at);
            let (call, number) = (&session.rows[root], session.numbers[root].0);
            let method = call.method.as_deref().unwrap_or_default();

            let is_frame = [
                names::SESSION_START,
                names::SESSION_END,
                names::SESSION_INFO,
            ]
            .iter()
            .any(|name| own.is_event(name));
            // A recording that a handler starts begins inside a call that is not part of it.
            let is_bound = own.is_event(names::RECORDING_START)
                && session.numbers[at].0.is_some_and(is_in_range);
            // The tool definitions say which calls are safe to replay.
            let is_definitions =
                method == "tools/list" && !self.skip.iter().any(|name| name == method);
            let is_preamble =
                (is_handshake(method) || is_definitions) && number <= Some(*range.end());
            let is_admitted = !is_client_request(call) || self.admits(method, call.tool.as_deref());
            is_frame
                || is_bound
                || is_preamble
                || (is_admitted && number.map_or(times.contains(&call.start_time), is_in_range))
        };
        let mut kept: Vec<_> = (0..session.rows.len())
            .map(|at| is_kept(at).then(|| session.rows[at].clone()))
            .collect();
        restate(&session, &mut kept, *range.start());

        if session
            .ordered_rows()
            .any(|(step, _, row)| row.seq != Some(step as i64))
        {
            let numbered = kept
                .iter_mut()
                .zip(&session.numbers)
                .filter(|(_, (step, _))| step.is_some());
            for (row, steps) in numbered.filter_map(|(row, steps)| Some((row.as_mut()?, steps))) {
                let mut attributes: serde_json::Map<_, _> =
                    mcp_trace_core::record::parse_or_default(&row.attributes);
                attributes.insert(names::STEPS.into(), serde_json::json!(steps));
                row.attributes = Some(serde_json::Value::from(attributes).to_string().into());
            }
        }

        let mut part = Session::new(kept.into_iter().flatten().collect());
        (part.missing_steps, part.caveats) = (session.missing_steps, session.caveats);
        // Leaving the fatal call out does not change how the session ended.
        part.summary.unanswered = session.summary.unanswered;
        Ok(part)
    }
}

fn whole(value: &serde_json::Value) -> Option<Text> {
    Some(Object::default().json("value", value).finish().into())
}

impl Session {
    /// The same session with a whole value in place of each patch. A patch whose base is lost is left out.
    #[doc(hidden)]
    pub fn with_whole_states(mut self) -> Self {
        let mut states = States::default();
        for step in self.steps.iter().filter(|step| !step.is_response) {
            let row = &mut self.rows[step.row];
            states.apply(row);
            if row.kind == Kind::State {
                row.data = states.value(state_name(row)).and_then(whole);
                row.data
                    .is_none()
                    .then(|| row.flags.set(Part::Data, Change::Omitted));
            }
        }
        self
    }

    /// The session of the changed rows.
    #[doc(hidden)]
    pub fn map_rows(mut self, change: impl FnMut(&mut Record)) -> Self {
        self.rows.iter_mut().for_each(change);
        Self {
            caveats: self.caveats,
            ..Self::new(self.rows)
        }
    }
}

/// Makes a whole value of each state's last row before the start, and of each kept patch whose base is not kept.
fn restate(session: &Session, kept: &mut [Option<Record>], start: u64) {
    let before_start = session
        .ordered_rows()
        .filter(|(step, _, row)| *step < start && row.kind == Kind::State);
    let starting: HashMap<_, _> = before_start
        .map(|(_, at, row)| (state_name(row), at))
        .collect();
    let (mut states, mut broken) = (States::default(), HashSet::new());
    for (_, at, row) in session.ordered_rows() {
        states.apply(row);
        let name = state_name(row);
        if row.kind != Kind::State {
            continue;
        } else if kept[at].is_none() && starting.get(name) != Some(&at) {
            broken.insert(name);
        } else if let Some(value) = states
            .value(name)
            .filter(|_| broken.remove(name) || kept[at].is_none())
        {
            kept[at] = Some(Record {
                data: whole(value),
                ..row.clone()
            });
        }
    }
}
