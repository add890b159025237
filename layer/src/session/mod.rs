//! A session: the rows that share an id, their order, its beginning and end, and its known losses.

mod ambient;
mod notes;
mod state;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use mcp_trace_core::ids::{Key, SpanId};
use mcp_trace_core::json::Object;
use mcp_trace_core::names;
use mcp_trace_core::record::Kind;
use mcp_trace_core::units::{self, Micros};
use mcp_trace_exporter::journal::{Entry, Field, Op, Pressure};
use mcp_trace_exporter::system;
use mcp_trace_exporter::system::lock;

pub(crate) use ambient::Ambient;
pub use notes::Recording;
pub(crate) use notes::Scope;

use crate::recorder::Sink;

/// Which of a row's places in the session an entry takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// None, like a log line.
    Aside,
    /// `seq`.
    Start,
    /// `seq`, for a ping, which may never be exported.
    PingStart,
    /// `end_seq`.
    End,
}

/// How a session came to an end.
#[derive(Clone, Copy)]
pub(crate) struct Ending<'a> {
    pub(crate) reason: &'a str,
    /// Whether the server went away by itself, or was made to, rather than being let go by its client.
    pub(crate) died: bool,
}

impl Ending<'_> {
    fn data(self) -> String {
        Object::default()
            .text("reason", self.reason)
            .json("died", self.died)
            .finish()
    }
}

pub(crate) struct Session {
    pub(crate) sink: Arc<Sink>,
    /// The keys of the `session.start` and `session.end` rows. `None` if a proxy around this server writes them.
    bounds: Option<(Key, Key)>,
    progress: Mutex<Progress>,
    states: Mutex<BTreeMap<String, state::Tracked>>,
}

#[derive(Default)]
struct Progress {
    id: String,
    seq: i64,
    user: Option<String>,
    recording: Option<Recording>,
    metadata: serde_json::Map<String, serde_json::Value>,
    /// The number of entries lost since the last one that was kept, and when the first of them was.
    loss: Option<(u64, Micros)>,
    /// The places taken by successful pings, and how many of them an exported row has owned up to.
    ping_steps: (i64, i64),
    announced: bool,
    holders: usize,
    ended: bool,
}

pub(crate) fn random_id() -> String {
    SpanId::random().to_string()
}

impl Session {
    /// Opens a session with one holder. Its `session.start` row stays open until [`Self::announce`].
    pub(crate) fn open(sink: Arc<Sink>, id: String, rule: &str) -> Arc<Self> {
        let (start, end, now) = (Key::below(None), Key::below(None), system::now());
        let session = Self::new(sink, id, Some((start, end)));
        let origin = Object::default()
            .text("rule", rule)
            .json("pid", std::process::id())
            .finish();
        let will = Ending {
            reason: "the process exited or was killed",
            died: true,
        }
        .data();
        for (key, name, data, place) in [
            (start, names::SESSION_START, origin, Place::Start),
            (end, names::SESSION_END, will, Place::Aside),
        ] {
            session.write_essential(
                Entry::new(Op::Start, key, now)
                    .kind(Kind::Event)
                    .text(Field::Name, name)
                    .text(Field::Data, &data),
                place,
            );
        }
        session
    }

    /// Joins the session of the proxy around this server.
    pub(crate) fn behind_proxy(sink: Arc<Sink>, id: String) -> Arc<Self> {
        Self::new(sink, id, None)
    }

    fn new(sink: Arc<Sink>, id: String, bounds: Option<(Key, Key)>) -> Arc<Self> {
        let progress = Mutex::new(Progress {
            id,
            holders: 1,
            ..Progress::default()
        });
        Arc::new(Self {
            sink,
            bounds,
            progress,
            states: Mutex::default(),
        })
    }

    /// Becomes one more holder of the session with this id, opening it if nobody holds it.
    pub(crate) fn share(sink: &Arc<Sink>, id: &str, rule: &str) -> Arc<Self> {
        let mut sessions = lock(&sink.shared_sessions);
        if let Some(session) = sessions.get(id).and_then(std::sync::Weak::upgrade) {
            let mut progress = lock(&session.progress);
            if !progress.ended {
                progress.holders += 1;
                drop(progress);
                return session;
            }
        }
        if sessions.len() == sessions.capacity() {
            sessions.retain(|_, session| session.strong_count() > 0);
        }
        let session = Self::open(sink.clone(), id.into(), rule);
        session.announce(None);
        sessions.insert(id.into(), Arc::downgrade(&session));
        session
    }

    /// Finishes the `session.start` row, with the rule that turned out to apply if that is another.
    pub(crate) fn announce(&self, rule: Option<&str>) {
        let was_announced = std::mem::replace(&mut lock(&self.progress).announced, true);
        if let (Some((start, _)), false) = (self.bounds, was_announced) {
            let origin = rule.map(|rule| {
                Object::default()
                    .text("rule", rule)
                    .json("pid", std::process::id())
                    .finish()
            });
            self.write_essential(
                Entry::new(Op::End, start, system::now()).maybe(Field::Data, origin.as_deref()),
                Place::Aside,
            );
        }
    }

    /// Gives the session its final id. Rows that are still open follow when they end.
    #[cfg(feature = "http")]
    pub(crate) fn rename(&self, id: String) {
        lock(&self.progress).id = id;
        if let Some((_, end)) = self.bounds {
            self.write_essential(
                &mut Entry::new(Op::Update, end, system::now()),
                Place::Aside,
            );
        }
    }

    /// Lets go of the session, which ends when its last holder does.
    pub(crate) fn leave(&self, ending: Ending<'_>) {
        let mut progress = lock(&self.progress);
        progress.holders = progress.holders.saturating_sub(1);
        if progress.holders > 0 || std::mem::replace(&mut progress.ended, true) {
            return;
        }
        drop(progress);
        self.announce(None);
        if let Some((_, end)) = self.bounds {
            self.write_essential(
                Entry::new(Op::End, end, system::now()).text(Field::Data, &ending.data()),
                Place::Start,
            );
        }
    }

    pub(crate) fn id(&self) -> String {
        lock(&self.progress).id.clone()
    }

    pub(crate) fn is_sampled(&self) -> bool {
        self.sink.sampling == mcp_trace_exporter::otlp::Sampling::ALL
            || self.sink.sampling.keeps(&self.id())
    }

    /// Whether a proxy records the messages, leaving this process only what happens inside the calls.
    pub(crate) fn is_behind_proxy(&self) -> bool {
        self.bounds.is_none()
    }

    /// Successful pings are not exported, so a later row tells a back end's reader that their places are no loss.
    pub(crate) fn count_ping(&self) {
        lock(&self.progress).ping_steps.0 += 2;
    }

    /// Appends an entry in the session's order. Returns what had to be given up.
    pub(crate) fn write(&self, entry: &mut Entry<'_>, place: Place) -> Pressure {
        self.append(entry, place, false)
    }

    /// The same for an entry that closes a row.
    pub(crate) fn write_essential(&self, entry: &mut Entry<'_>, place: Place) -> Pressure {
        self.append(entry, place, true)
    }

    fn append(&self, entry: &mut Entry<'_>, place: Place, essential: bool) -> Pressure {
        let (pipeline, progress) = (&self.sink.pipeline, &mut *lock(&self.progress));
        self.own_up_to_loss(progress, essential);
        entry
            .text(Field::Session, &progress.id)
            .maybe(Field::User, progress.user.as_deref());
        if entry.opens_row() {
            entry.maybe(
                Field::Recording,
                progress
                    .recording
                    .as_ref()
                    .map(|recording| recording.id.as_str()),
            );
        }
        if place != Place::Aside {
            progress.seq += 1;
            entry.integer(
                if place == Place::End {
                    Field::EndSeq
                } else {
                    Field::Seq
                },
                progress.seq,
            );
        }
        if place == Place::Start && progress.ping_steps.0 > progress.ping_steps.1 {
            progress.ping_steps.1 = progress.ping_steps.0;
            entry.text(
                Field::MoreAttributes,
                &Object::default()
                    .json(names::PING_STEPS, progress.ping_steps.0)
                    .finish(),
            );
        }
        let given_up = if essential {
            pipeline.append_essential(entry)
        } else {
            pipeline.append(entry)
        };
        if given_up == Pressure::Rows {
            progress.loss.get_or_insert((0, system::now())).0 += 1;
        }
        given_up
    }

    /// Writes the `gap` row for what was lost, as soon as anything can be written.
    fn own_up_to_loss(&self, progress: &mut Progress, essential: bool) {
        let Some((lost, since)) = progress.loss else {
            return;
        };
        let data = Object::default()
            .json("lost", lost)
            .text("since", &units::rfc3339(since))
            .text("reason", "the journal could not be written")
            .finish();
        let mut gap = Entry::new(Op::Whole, Key::below(None), system::now());
        gap.kind(Kind::Event)
            .text(Field::Name, names::GAP)
            .text(Field::Session, &progress.id)
            .text(Field::Data, &data);
        if self
            .sink
            .pipeline
            .append_gap(gap.integer(Field::Seq, progress.seq + 1), essential)
        {
            (progress.seq, progress.loss) = (progress.seq + 1, None);
        }
    }
}
