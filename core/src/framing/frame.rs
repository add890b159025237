//! One message, gathered from the pieces in which it arrived.

/// The largest message that is kept whole.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// What is kept of the beginning of a larger one.
pub(super) const BEGINNING_BYTES: usize = 64 << 10;
/// What is kept of the end of a larger one, where some SDKs put the id.
const ENDING_BYTES: usize = 256;
/// The room that stays allocated between messages.
const SPARE_BYTES: usize = 128 << 10;

/// A message without its framing.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// The message, or its beginning.
    pub bytes: &'a [u8],
    /// Its whole length.
    pub length: u64,
    /// Its last bytes, if it was too large to keep.
    pub ending: &'a [u8],
    /// Whether its line ended in CRLF.
    pub crlf: bool,
}

impl<'a> Frame<'a> {
    /// A message that is at hand in one piece.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        let mut frame = Self {
            bytes,
            length: bytes.len() as u64,
            ending: &[],
            crlf: false,
        };
        if bytes.len() > MAX_MESSAGE_BYTES {
            frame.bytes = &bytes[..BEGINNING_BYTES];
            frame.ending = ending_of(bytes);
        }
        frame
    }

    /// Whether only the beginning is here.
    #[inline]
    pub fn is_cut(&self) -> bool {
        (self.bytes.len() as u64) < self.length
    }

    #[inline]
    pub(super) fn without_carriage_return(mut self) -> Self {
        if !self.is_cut()
            && let Some(bytes) = self.bytes.strip_suffix(b"\r")
        {
            self.bytes = bytes;
            self.length -= 1;
            self.crlf = true;
        }
        self
    }
}

/// Gathers one message from its pieces.
#[derive(Default)]
pub struct Gatherer {
    pub(super) bytes: Vec<u8>,
    length: u64,
    /// Empty unless the message has grown too large.
    ending: Vec<u8>,
}

impl Gatherer {
    /// Adds a piece.
    pub fn push(&mut self, piece: &[u8]) {
        self.length += piece.len() as u64;
        if self.length <= MAX_MESSAGE_BYTES as u64 {
            self.bytes.extend_from_slice(piece);
            return;
        }
        if self.ending.is_empty() {
            self.give_up_middle(piece);
        }
        self.ending.extend_from_slice(ending_of(piece));
        let surplus = self.ending.len().saturating_sub(ENDING_BYTES);
        self.ending.drain(..surplus);
    }

    /// Keeps only the two ends, once this piece has made the message too large.
    fn give_up_middle(&mut self, piece: &[u8]) {
        self.ending.extend_from_slice(ending_of(&self.bytes));
        let missing = BEGINNING_BYTES.saturating_sub(self.bytes.len());
        self.bytes.extend(piece.iter().take(missing));
        self.bytes.truncate(BEGINNING_BYTES);
        self.bytes.shrink_to_fit();
    }

    /// Whether there is no byte yet.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Hands over the message that ends with this piece, and starts the next. A message that came
    /// in one piece is not copied.
    #[inline]
    pub fn take<T>(&mut self, last: &[u8], visit: impl FnOnce(Frame<'_>) -> T) -> T {
        if self.is_empty() {
            return visit(Frame::of(last));
        }
        self.push(last);
        let result = visit(Frame {
            bytes: &self.bytes,
            length: self.length,
            ending: &self.ending,
            crlf: false,
        });

        self.length = 0;
        self.ending.clear();
        self.bytes.clear();
        self.bytes.shrink_to(SPARE_BYTES);
        result
    }
}

fn ending_of(bytes: &[u8]) -> &[u8] {
    &bytes[bytes.len().saturating_sub(ENDING_BYTES)..]
}
