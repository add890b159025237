//! Which sessions are one conversation: those that claim the same, and those that share a trace.

use std::collections::HashMap;
use std::hash::Hash;

use mcp_trace_core::conversation::{Claim, UNCLAIMED_PREFIX};
use mcp_trace_core::ids::{TraceId, stable_hash};
use mcp_trace_core::units::Micros;

use super::summary::{SessionStatus, Summary};

/// That a session has a row in a trace.
#[derive(Clone, Copy)]
pub struct TraceVisit {
    pub(super) trace: u64,
    pub(super) session: u64,
}

impl TraceVisit {
    /// Both ids are kept as hashes, since a store may have millions.
    pub fn new(trace: TraceId, session: &str) -> Self {
        Self {
            trace: stable_hash(&trace.0.to_le_bytes()),
            session: stable_hash(session.as_bytes()),
        }
    }
}

/// A conversation in figures.
#[derive(Clone, Debug)]
pub struct ConversationSummary {
    /// That of the claim, else one made from the first session's.
    pub id: String,
    /// The best that any of its sessions has, and of equal ones the earliest.
    pub claim: Option<Claim>,
    /// The earliest first. There is at least one.
    pub sessions: Vec<Summary>,
}

impl ConversationSummary {
    /// Takes these sessions for one conversation.
    pub fn of(mut sessions: Vec<Summary>) -> Self {
        sessions.sort_by(|a, b| a.first.cmp(&b.first).then_with(|| a.id.cmp(&b.id)));

        let claims = sessions.iter().filter_map(|session| session.claim.as_ref());
        let claim = claims.min_by_key(|claim| claim.rule).cloned();
        let id = match sessions.iter().find(|session| session.claim == claim) {
            Some(session) => session.own_conversation(),
            None => UNCLAIMED_PREFIX.to_owned(),
        };
        for session in &mut sessions {
            session.conversation = Some(id.clone());
        }
        Self {
            id,
            claim,
            sessions,
        }
    }

    /// Puts conversations in the order of a listing.
    pub fn sort_latest_first(conversations: &mut [Self]) {
        conversations.sort_by_cached_key(|one| std::cmp::Reverse((one.last(), one.id.clone())));
    }

    /// What it was called, if that is stored.
    pub fn name(&self) -> Option<&str> {
        self.claim.as_ref()?.name.as_deref()
    }

    /// The name of the rule that made it one.
    pub fn rule(&self) -> &'static str {
        match &self.claim {
            Some(claim) => claim.rule.as_str(),
            None if self.sessions.len() > 1 => "trace",
            None => "session",
        }
    }

    /// Whether one of its sessions has this id.
    pub fn has_session(&self, id: &str) -> bool {
        self.sessions.iter().any(|session| session.id == id)
    }

    /// When its first session began.
    pub fn first(&self) -> Micros {
        self.sessions.first().map_or(0, |session| session.first)
    }

    /// When its latest row ended.
    pub fn last(&self) -> Micros {
        let lasts = self.sessions.iter().map(|session| session.last);
        lasts.max().unwrap_or(0)
    }

    /// The sum of a figure over its sessions.
    pub fn total(&self, figure: impl Fn(&Summary) -> u64) -> u64 {
        self.sessions.iter().map(figure).sum()
    }

    /// Killed if any session was, else active if any is.
    pub fn status(&self) -> SessionStatus {
        for status in [SessionStatus::Killed, SessionStatus::Active] {
            if self
                .sessions
                .iter()
                .any(|session| session.status() == status)
            {
                return status;
            }
        }
        SessionStatus::Ended
    }

    /// The services of its sessions, each once, in the order in which they began.
    pub fn services(&self) -> Vec<&str> {
        let mut services = Vec::new();
        for session in &self.sessions {
            if !services.contains(&session.service.as_str()) {
                services.push(session.service.as_str());
            }
        }
        services
    }
}

/// Sorts sessions into conversations, the one with the latest activity first. `visits` need only
/// cover the traces that may be shared.
pub fn group(sessions: Vec<Summary>, visits: &[TraceVisit]) -> Vec<ConversationSummary> {
    let mut groups = Groups::of_singles(sessions.len());
    let mut position_by_id = HashMap::new();
    let mut first_by_claim = HashMap::new();
    for (position, session) in sessions.iter().enumerate() {
        position_by_id.insert(stable_hash(session.id.as_bytes()), position);
        if let Some(claim) = &session.claim {
            groups.join_first(&mut first_by_claim, claim.id, position);
        }
    }

    let mut first_by_trace = HashMap::new();
    for visit in visits {
        if let Some(&position) = position_by_id.get(&visit.session) {
            groups.join_first(&mut first_by_trace, visit.trace, position);
        }
    }

    let mut members = HashMap::<usize, Vec<Summary>>::new();
    for (position, session) in sessions.into_iter().enumerate() {
        members
            .entry(groups.leader(position))
            .or_default()
            .push(session);
    }
    let mut conversations: Vec<_> = members.into_values().map(ConversationSummary::of).collect();
    ConversationSummary::sort_latest_first(&mut conversations);
    conversations
}

/// Groups of positions that can be joined. Each position points to another of its group, and the
/// group's *leader* to itself.
struct Groups {
    next: Vec<usize>,
}

impl Groups {
    fn of_singles(count: usize) -> Self {
        Self {
            next: (0..count).collect(),
        }
    }

    fn leader(&mut self, mut position: usize) -> usize {
        while self.next[position] != position {
            // Skipping one makes the way shorter for the next time.
            self.next[position] = self.next[self.next[position]];
            position = self.next[position];
        }
        position
    }

    /// Joins a position with the first one that had the same key.
    fn join_first<K: Hash + Eq>(
        &mut self,
        firsts: &mut HashMap<K, usize>,
        key: K,
        position: usize,
    ) {
        let first = *firsts.entry(key).or_insert(position);
        let leader = self.leader(position);
        self.next[leader] = self.leader(first);
    }
}

#[cfg(test)]
mod tests {
    use mcp_trace_core::conversation::Rule;

    use super::*;

    fn session(id: &str, first: Micros, claim: Option<Claim>) -> Summary {
        Summary {
            id: id.into(),
            first,
            last: first,
            claim,
            ..Summary::default()
        }
    }

    #[test]
    fn claims_and_traces_join_sessions_in_a_chain_and_the_best_claim_names_it() {
        let named = Claim::by_name(Rule::Baggage, "chat");
        let sessions = vec![
            session("a", 1, Some(Claim::by_process("agent"))),
            session("b", 2, Some(Claim::by_process("agent"))),
            session("c", 3, None),
            session("d", 4, Some(named.clone())),
            session("e", 6, None),
            session("f", 5, None),
            session("g", 7, None),
        ];
        let visits = [
            (1, "b"),
            (1, "c"),
            (2, "d"),
            (2, "c"),
            (3, "e"),
            (3, "f"),
            (4, "g"),
        ];
        let visits = visits.map(|(trace, session)| TraceVisit::new(TraceId(trace), session));

        let found: Vec<_> = group(sessions, &visits)
            .iter()
            .map(|one| (one.id.clone(), one.rule(), one.sessions.len()))
            .collect();
        let expected = [
            ("of-g".to_owned(), "session", 1),
            ("of-f".to_owned(), "trace", 2),
            (named.id.to_string(), "baggage", 4),
        ];
        assert_eq!(found, expected);
    }
}
