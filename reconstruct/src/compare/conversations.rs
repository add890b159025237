//! Compares two conversations: each session with the one that the other had with the same server.

use std::collections::{BTreeMap, VecDeque};

use mcp_trace_core::units::Micros;

use super::{AlignedStep, ComparedSession, Diff, Ignore, PairOrigin, TooDifferent};
use crate::session::{Interleaving, RowId, Session};
use crate::text;

/// One of the two conversations.
struct Side<'a> {
    merged: &'a Interleaving<'a>,
    labels: Vec<String>,
    /// For each server, the indices of the sessions with it that have yet to be compared.
    waiting: BTreeMap<&'a str, VecDeque<usize>>,
}

impl<'a> Side<'a> {
    fn new(merged: &'a Interleaving<'a>) -> Self {
        let mut waiting = BTreeMap::<_, VecDeque<_>>::new();
        for (index, session) in merged.sessions().iter().enumerate() {
            if merged.summary_of(index).requests > 0 {
                waiting
                    .entry(session.server_label())
                    .or_default()
                    .push_back(index);
            }
        }
        Self {
            merged,
            labels: merged.labels(),
            waiting,
        }
    }

    fn take_next(&mut self, server: &str) -> Option<usize> {
        self.waiting.get_mut(server)?.pop_front()
    }

    fn session(&self, index: Option<usize>) -> Option<&'a Session> {
        Some(&self.merged.sessions()[index?])
    }

    /// A session without its doubles. `empty` stands in where this side has none.
    fn compared(&self, index: Option<usize>, empty: &'a Session) -> ComparedSession<'a> {
        let Some(session) = index else {
            return ComparedSession::new(empty, |_| true);
        };
        let counts = |row| !self.merged.is_repeated(RowId { session, row });
        ComparedSession::new(&self.merged.sessions()[session], counts)
    }

    /// How long after its conversation's beginning a step came.
    fn time_of(&self, index: Option<usize>, step: Option<u64>) -> Option<Micros> {
        let beginning = self.merged.sessions().first()?.summary().first;
        Some(self.session(index)?.step(step?)?.time - beginning)
    }

    fn caveats(&self, name: &str) -> Vec<String> {
        let reasons = text::labelled_reasons(self.merged).into_iter();
        reasons.map(|reason| format!("{name}, {reason}")).collect()
    }
}

impl Diff {
    /// The calls of all servers are in one list, by their times, so the first that differs is the
    /// likely cause of the others. Which of two servers was called first is no difference.
    #[doc(hidden)]
    pub fn between_conversations(
        a: &Interleaving<'_>,
        b: &Interleaving<'_>,
        ignore: &Ignore,
    ) -> Result<Self, TooDifferent> {
        let empty = Session::new(Vec::new());
        let mut side_a = Side::new(a);
        let mut side_b = Side::new(b);
        let servers: Vec<_> = side_a
            .waiting
            .keys()
            .chain(side_b.waiting.keys())
            .copied()
            .collect();

        let mut timed = Vec::new();
        for server in servers {
            loop {
                let index_a = side_a.take_next(server);
                let index_b = side_b.take_next(server);
                let label = match (index_a, index_b) {
                    (Some(index), _) => &side_a.labels[index],
                    (None, Some(index)) => &side_b.labels[index],
                    (None, None) => break,
                };
                let origin = PairOrigin {
                    server: label.clone(),
                    session_a: side_a.session(index_a).map(|session| session.id().into()),
                    session_b: side_b.session(index_b).map(|session| session.id().into()),
                };

                let compared_a = side_a.compared(index_a, &empty);
                let compared_b = side_b.compared(index_b, &empty);
                let mut latest = 0;
                for step in super::compare_sessions(compared_a, compared_b, ignore)? {
                    let in_b = || side_b.time_of(index_b, step.step_b);
                    let time = side_a.time_of(index_a, step.step_a).or_else(in_b);
                    latest = latest.max(time.unwrap_or(0));
                    let origin = Some(Box::new(origin.clone()));
                    timed.push((latest, AlignedStep { origin, ..step }));
                }
            }
        }
        timed.sort_by_key(|&(time, _)| time);
        let steps: Vec<_> = timed.into_iter().map(|(_, step)| step).collect();

        Ok(Self {
            id_a: a.summary().id,
            id_b: b.summary().id,
            findings: super::survey(a.sessions(), b.sessions(), &steps, ignore),
            steps,
            caveats: [side_a.caveats("A"), side_b.caveats("B")].concat(),
        })
    }
}
