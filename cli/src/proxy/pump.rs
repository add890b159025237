//! A thread that copies one stream to another, and shows each piece to the recorder first.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const BUFFER_BYTES: usize = 256 << 10;

/// Something that the server started may keep its output open. Once the server has gone, this much
/// silence ends the wait for more.
const SILENCE: Duration = Duration::from_millis(200);

const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// What one read gave.
pub(super) enum Piece<'a> {
    Bytes(&'a [u8]),
    End,
}

pub(super) struct Pump {
    thread: JoinHandle<()>,
    /// Goes up after each read and after each write. So it is odd while bytes are being passed on,
    /// and even while the thread waits for more.
    phase: Arc<AtomicU64>,
}

impl Pump {
    /// If `to` is closed, `from` is closed too, so that whoever writes to it notices.
    pub(super) fn start(
        from: impl Read + Send + 'static,
        to: impl Write + Send + 'static,
        record: impl FnMut(Piece<'_>) + Send + 'static,
    ) -> Self {
        let phase = Arc::new(AtomicU64::new(0));
        let thread = std::thread::spawn({
            let phase = phase.clone();
            move || copy(from, to, record, &phase)
        });
        Self { thread, phase }
    }

    /// Waits until the stream has ended or has fallen silent.
    pub(super) fn drain(&self) {
        let mut last_phase = self.phase.load(SeqCst);
        let mut last_activity = Instant::now();

        while !self.thread.is_finished() && last_activity.elapsed() < SILENCE {
            std::thread::sleep(POLL_INTERVAL);
            let phase = self.phase.load(SeqCst);
            let is_passing_on = phase % 2 == 1;
            if phase != last_phase || is_passing_on {
                last_phase = phase;
                last_activity = Instant::now();
            }
        }
    }
}

fn copy(
    mut from: impl Read,
    mut to: impl Write,
    mut record: impl FnMut(Piece<'_>),
    phase: &AtomicU64,
) {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = match from.read(&mut buffer) {
            Ok(length) => length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // A stream that cannot be read has ended.
            Err(_) => 0,
        };
        phase.fetch_add(1, SeqCst);
        if length == 0 {
            record(Piece::End);
            return;
        }

        // Recording comes first, so that a message is safe before the other side can act on it.
        let bytes = &buffer[..length];
        record(Piece::Bytes(bytes));
        if to.write_all(bytes).is_err() || to.flush().is_err() {
            return;
        }
        phase.fetch_add(1, SeqCst);
    }
}
