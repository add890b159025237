//! The transport of `OTEL_TRACES_EXPORTER=console`. It writes to stderr, since stdout may be the
//! server's connection to its client.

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

fn print_line(batch: Vec<ResourceSpans>) -> io::Result<()> {
    // One write for the whole line keeps the application's logs out of it.
    let mut line = mapping::batch_to_json(batch)?;
    line.push(b'\n');
    io::stderr().write_all(&line)
}
