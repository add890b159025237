//! Undoes a reply's compression for the record. The client gets the bytes as they came.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use mcp_trace_exporter::system::lock;

use super::body::{BodyFault, BodyWatcher};

/// A watcher that a decoder writes to, and that is told of the end apart from that.
#[derive(Clone)]
struct SharedWatcher(Arc<Mutex<Box<dyn BodyWatcher>>>);

impl Write for SharedWatcher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).data(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

const COMPRESSIONS: [&str; 5] = ["gzip", "x-gzip", "deflate", "zstd", "br"];

type Decoder = Box<dyn Write + Send>;

fn decoder_for(encoding: &[u8], output: SharedWatcher) -> Option<Decoder> {
    match encoding.to_ascii_lowercase().as_slice() {
        b"gzip" | b"x-gzip" => Some(Box::new(flate2::write::MultiGzDecoder::new(output))),
        b"deflate" => Some(Box::new(flate2::write::ZlibDecoder::new(output))),
        b"zstd" => Some(Box::new(zstd::stream::write::Decoder::new(output).ok()?)),
        #[cfg(feature = "_proxy")]
        b"br" => {
            const BUFFER_BYTES: usize = 16 << 10;
            let decoder = brotli_decompressor::DecompressorWriter::new(output, BUFFER_BYTES);
            Some(Box::new(decoder))
        }
        _ => None,
    }
}

/// Shows a watcher the body that has this `Content-Encoding` as it was before.
pub(super) fn decoded(encoding: &[u8], watcher: Box<dyn BodyWatcher>) -> Box<dyn BodyWatcher> {
    // Like a client, we take any other name, such as `identity` or `utf-8`, for no compression.
    let is_named = |name: &&str| encoding.eq_ignore_ascii_case(name.as_bytes());
    if !COMPRESSIONS.iter().any(is_named) {
        return watcher;
    }
    let watcher = SharedWatcher(Arc::new(Mutex::new(watcher)));
    Box::new(Decoding {
        decoder: Mutex::new(decoder_for(encoding, watcher.clone())),
        watcher,
    })
}

struct Decoding {
    /// `None` for Brotli outside the command, and after damage. The mutex only makes it `Sync`.
    decoder: Mutex<Option<Decoder>>,
    watcher: SharedWatcher,
}

impl BodyWatcher for Decoding {
    fn data(&mut self, bytes: &[u8]) {
        let mut decoder = lock(&self.decoder);
        // The flush has a message recorded before the client can read it.
        if let Some(working) = decoder.as_mut()
            && working
                .write_all(bytes)
                .and_then(|()| working.flush())
                .is_err()
        {
            *decoder = None;
        }
    }

    fn end(&mut self, last_bytes: &[u8]) {
        self.data(last_bytes);
        let is_readable = lock(&self.decoder).take().is_some();
        let mut watcher = lock(&self.watcher.0);
        if is_readable {
            watcher.end(&[]);
        } else {
            watcher.fail(BodyFault::Unreadable);
        }
    }

    fn fail(&mut self, fault: BodyFault) {
        lock(&self.watcher.0).fail(fault);
    }
}
