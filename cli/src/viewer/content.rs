//! The body of one of the viewer's answers.

use std::convert::Infallible;
use std::io::{self, BufWriter, Write};

use axum::body::Body;
use mcp_trace_core::error::{Context, Result};
use serde::Serialize;
use tokio::sync::mpsc::{self, Sender};
use tokio_stream::wrappers::ReceiverStream;

use super::page;

const JSON: &str = "application/json";
const CHUNK_BYTES: usize = 256 << 10;
/// How far writing may be ahead of the browser.
const WAITING_CHUNKS: usize = 16;

pub(super) struct Content {
    pub(super) media_type: &'static str,
    pub(super) body: Body,
}

impl Content {
    pub(super) fn json(value: &impl Serialize) -> Result<Self> {
        let bytes = serde_json::to_vec(value).context("cannot write the answer")?;
        Ok(Self {
            media_type: JSON,
            body: bytes.into(),
        })
    }

    /// JSON that may be too large to hold, and is sent while `write` makes it.
    pub(super) fn long_json(
        write: impl FnOnce(&mut dyn Write) -> serde_json::Result<()> + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(WAITING_CHUNKS);
        std::thread::spawn(move || {
            // This fails only if the browser has left.
            let _ = write(&mut BufWriter::with_capacity(CHUNK_BYTES, Chunks(sender)));
        });
        Self {
            media_type: JSON,
            body: Body::from_stream(ReceiverStream::new(receiver)),
        }
    }

    pub(super) fn page() -> Self {
        Self {
            media_type: "text/html; charset=utf-8",
            body: page::served().into(),
        }
    }
}

struct Chunks(Sender<Result<Vec<u8>, Infallible>>);

impl Write for Chunks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.0.blocking_send(Ok(bytes.to_vec()));
        sent.map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
