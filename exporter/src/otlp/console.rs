//! The transport of `OTEL_TRACES_EXPORTER=console`. It writes to stderr, since stdout may be the
//! server's connection to its client.

use std::collections::HashSet;
use std::io::{self, Write};

use opentelemetry_proto::tonic::trace::v1::ResourceSpans;

use super::mapping;
use super::transport::{Receipt, Refusal, Transport};

/// Prints each batch as a line of OTLP/JSON.
pub(super) struct Console;

impl Transport for Console {
    fn send(&mut self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        match print_line(batch) {
            Ok(()) => Ok(Receipt::default()),
            Err(error) => Err(Refusal::Final(error.to_string())),
        }
    }
}

/// Prints spans when they are first given to another transport, whether or not that takes them.
pub(super) struct ConsoleAnd {
    other: Box<dyn Transport>,
    /// The ids of the spans that are printed, and that will come again.
    waiting: HashSet<Vec<u8>>,
}

impl ConsoleAnd {
    pub(super) fn new(other: Box<dyn Transport>) -> Self {
        Self {
            other,
            waiting: HashSet::new(),
        }
    }
}

impl Transport for ConsoleAnd {
    fn send(&mut self, batch: Vec<ResourceSpans>) -> Result<Receipt, Refusal> {
        let mut ids = Vec::new();
        let mut has_new_span = false;
        let mut unprinted = batch.clone();
        for scope in unprinted
            .iter_mut()
            .flat_map(|group| &mut group.scope_spans)
        {
            ids.extend(scope.spans.iter().map(|span| span.span_id.clone()));
            scope
                .spans
                .retain(|span| !self.waiting.contains(&span.span_id));
            has_new_span |= !scope.spans.is_empty();
        }
        if has_new_span {
            // A closed stderr must not cost the receiver its spans.
            let _ = print_line(unprinted);
        }

        let outcome = self.other.send(batch);
        for id in ids {
            match outcome {
                Ok(_) | Err(Refusal::Final(_)) => self.waiting.remove(&id),
                Err(_) => self.waiting.insert(id),
            };
        }
        outcome
    }
}

fn print_line(batch: Vec<ResourceSpans>) -> io::Result<()> {
    // One write for the whole line keeps the application's logs out of it.
    let mut line = mapping::batch_to_json(batch)?;
    line.push(b'\n');
    io::stderr().write_all(&line)
}
