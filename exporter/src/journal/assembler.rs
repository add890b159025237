//! Puts entries together into rows. Every output runs its own assembler and, since this is pure, gets the same rows.

use std::collections::{BTreeMap, HashMap};

use super::entry::{Entry, Field, Op, Stored};
use mcp_trace_core::ids::Key;
use mcp_trace_core::names;
use mcp_trace_core::record::{Kind, Record, Status, Text};
use mcp_trace_core::units::Micros;

#[derive(Default)]
pub(crate) struct Assembler {
    writer_id: Text,
    service_name: Option<Text>,
    resource: Option<Text>,
    open: BTreeMap<Key, Box<Record>>,
    /// Each session opens its `session.end` row when it starts, so that a death cannot leave it without an end. That row
    /// follows the session's latest time and place from here.
    latest: HashMap<Text, (Micros, i64)>,
}

impl Assembler {
    pub(crate) fn new(writer_id: &str, service_name: &str, resource: &str) -> Self {
        let (service_name, resource) = (Some(service_name.into()), Some(resource.into()));
        Self {
            writer_id: writer_id.into(),
            service_name,
            resource,
            ..Self::default()
        }
    }

    /// Returns the row that the entry finishes, if any.
    pub(crate) fn apply(&mut self, entry: &Stored) -> Option<Record> {
        let mut record = match entry.op {
            Op::Resource => {
                Record {
                    service_name: self.service_name,
                    resource: self.resource,
                    ..
                } = entry.record();
                return None;
            }
            Op::Start => {
                let record = entry.record();
                if record.is_event(names::SESSION_END) {
                    self.latest.insert(
                        record.session().into(),
                        (entry.time, record.end_seq.unwrap_or(0)),
                    );
                }
                note_activity(&mut self.latest, &record, entry.time);
                self.open.insert(entry.key, Box::new(record));
                return None;
            }
            Op::Update => {
                let record = self.open.get_mut(&entry.key)?;
                let session = record.session_id.clone().unwrap_or_default();
                entry.apply_to(record);
                // An HTTP session learns its id only from the reply to `initialize`.
                if let Some(latest) = record
                    .is_event(names::SESSION_END)
                    .then(|| self.latest.remove(&session))
                    .flatten()
                {
                    self.latest.insert(record.session().into(), latest);
                }
                note_activity(&mut self.latest, record, entry.time);
                return None;
            }
            Op::End => {
                let mut record = *self.open.remove(&entry.key)?;
                entry.apply_to(&mut record);
                record
            }
            Op::Whole => entry.record(),
        };
        note_activity(&mut self.latest, &record, entry.time);
        if record.is_event(names::SESSION_END) && entry.op == Op::End {
            self.latest.remove(record.session());
            (record.start_time, record.end_seq) = (entry.time, None);
        }
        if record.status != Status::Unfinished {
            let time = if record.kind == Kind::Event {
                record.start_time
            } else {
                entry.time.max(record.start_time)
            };
            record.end_time.get_or_insert(time);
            record.duration_ms.get_or_insert(0.0);
        }
        Some(self.complete(record))
    }

    fn complete(&self, mut record: Record) -> Record {
        record
            .writer_id
            .get_or_insert_with(|| self.writer_id.clone());
        if record.resource.is_none() {
            (record.service_name, record.resource) =
                (self.service_name.clone(), self.resource.clone());
        }
        record.repair_content();
        record
    }

    pub(crate) fn open_rows(&self) -> impl Iterator<Item = &Record> {
        self.open.values().map(|record| &**record)
    }

    /// Takes the open rows: as `pending` while the writer lives, and as its death left them otherwise.
    pub(crate) fn take_open(&mut self, writer_lives: bool) -> Vec<Record> {
        let open = std::mem::take(&mut self.open).into_values();
        let settle = |mut record: Record| {
            if record.is_event(names::SESSION_END) {
                let (time, seq) = self
                    .latest
                    .get(record.session())
                    .filter(|_| !writer_lives)?;
                (record.start_time, record.seq, record.end_seq) = (*time, Some(seq + 1), None);
            }
            if record.kind == Kind::Event {
                (record.end_time, record.duration_ms) = (Some(record.start_time), Some(0.0));
            } else {
                record.status = if writer_lives {
                    Status::Pending
                } else {
                    Status::Unfinished
                };
            }
            Some(self.complete(record))
        };
        open.filter_map(|record| settle(*record)).collect()
    }

    /// Writes the entries that bring a new assembler to this one's state.
    pub(crate) fn save(&self, out: &mut Vec<u8>) {
        let mut resource = Entry::new(Op::Resource, Key::default(), 0);
        resource
            .maybe(Field::Service, self.service_name.as_deref())
            .maybe(Field::Resource, self.resource.as_deref());
        resource.write_to(out);
        for record in self.open.values() {
            match self
                .latest
                .get(record.session())
                .filter(|_| record.is_event(names::SESSION_END))
            {
                Some(&(start_time, seq)) => Entry::of(
                    Op::Start,
                    &Record {
                        start_time,
                        end_seq: Some(seq),
                        ..Record::clone(record)
                    },
                ),
                None => Entry::of(Op::Start, record),
            }
            .write_to(out);
        }
    }
}

fn note_activity(latest: &mut HashMap<Text, (Micros, i64)>, record: &Record, time: Micros) {
    if let Some((last_time, last_seq)) = latest.get_mut(record.session()) {
        *last_time = time.max(*last_time);
        *last_seq = record.seq.max(record.end_seq).unwrap_or(0).max(*last_seq);
    }
}
