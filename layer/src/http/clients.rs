//! The HTTP clients that have a session open, in a table of bounded size.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mcp_trace_exporter::system::lock;

use crate::recorder::Core;
use crate::session::Ending;
use crate::wire::{Channel, Recent};

/// The most clients at once. Past it, the tenth that has been idle longest is let go.
const MAX_CLIENTS: usize = 10_000;
pub(super) const IDLE_LIMIT: Duration = Duration::from_secs(30 * 60);

pub(super) struct Client {
    pub(super) channel: Channel,
    /// The ids of the events that were sent, which a resumed stream sends again.
    pub(super) sent_events: Mutex<Recent<()>>,
}

impl Client {
    pub(super) fn new(channel: Channel) -> Arc<Self> {
        Arc::new(Self {
            channel,
            sent_events: Mutex::default(),
        })
    }

    pub(super) fn end(&self, reason: &str) {
        self.channel.close(Ending {
            reason,
            died: false,
        });
    }
}

pub(super) struct Clients {
    pub(super) core: Arc<Core>,
    table: Mutex<Table>,
}

struct Table {
    /// By a keyed hash of the session header or of the caller, with the time of the last request.
    clients: HashMap<u64, (Arc<Client>, Instant)>,
    swept: Instant,
}

impl Table {
    /// There is no timer, which an idle server would pay for, so each request clears up.
    fn take_stale(&mut self, now: Instant) -> Vec<(Arc<Client>, &'static str)> {
        let (cutoff, reason) = if self.clients.len() >= MAX_CLIENTS {
            let mut times: Vec<_> = self.clients.values().map(|(_, used)| *used).collect();
            (
                Some(*times.select_nth_unstable(MAX_CLIENTS / 10).1),
                "too many sessions were open",
            )
        } else if now - self.swept > Duration::from_secs(60) {
            (now.checked_sub(IDLE_LIMIT), "idle for 30 minutes")
        } else {
            return Vec::new();
        };
        self.swept = now;
        // An exchange that is under way holds its client, and open connections are the server's to bound.
        let is_stale = |_: &u64, (client, used): &mut (Arc<Client>, Instant)| {
            Some(*used) <= cutoff && Arc::strong_count(client) == 1
        };
        self.clients
            .extract_if(is_stale)
            .map(|(_, (client, _))| (client, reason))
            .collect()
    }
}

impl Clients {
    pub(super) fn new(core: Arc<Core>) -> Arc<Self> {
        core.ambient.serve_many();
        Arc::new(Self {
            core,
            table: Mutex::new(Table {
                clients: HashMap::new(),
                swept: Instant::now(),
            }),
        })
    }

    pub(super) fn find(&self, key: u64, create: impl FnOnce() -> Channel) -> Arc<Client> {
        let (mut table, now) = (lock(&self.table), Instant::now());
        let stale = table.take_stale(now);
        let (client, used) = table
            .clients
            .entry(key)
            .or_insert_with(|| (Client::new(create()), now));
        *used = now;
        let client = client.clone();
        drop(table);
        stale
            .into_iter()
            .for_each(|(client, reason)| client.end(reason));
        client
    }

    /// Files a client that has just shaken hands, in place of any earlier one under the same key.
    pub(super) fn replace(&self, key: u64, client: Arc<Client>) {
        let (mut table, now) = (lock(&self.table), Instant::now());
        let stale = table.take_stale(now);
        // The earlier one ends when it is dropped, which an exchange under way delays.
        let _earlier = table.clients.insert(key, (client, now));
        drop(table);
        stale
            .into_iter()
            .for_each(|(client, reason)| client.end(reason));
    }

    pub(super) fn end(&self, key: u64, reason: &str) {
        let removed = lock(&self.table).clients.remove(&key);
        removed.inspect(|(client, _)| client.end(reason));
    }

    pub(super) fn end_all(&self, reason: &str) {
        let clients = std::mem::take(&mut lock(&self.table).clients);
        clients.values().for_each(|(client, _)| client.end(reason));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end("the client started anew");
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.end_all("the server stopped");
        self.core.sink.pipeline.flush();
    }
}
