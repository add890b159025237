//! Cuts byte streams into messages, in bounded memory: lines, server-sent events and whole bodies.

/// The largest message that is kept whole.
pub const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// What is kept of a larger one.
const BEGINNING_BYTES: usize = 64 << 10;
/// The end of a larger one, where some SDKs put the id.
const ENDING_BYTES: usize = 256;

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
    pub fn of(bytes: &'a [u8]) -> Self {
        let whole = Self {
            bytes,
            length: bytes.len() as u64,
            ending: &[],
            crlf: false,
        };
        if bytes.len() <= MAX_MESSAGE_BYTES {
            return whole;
        }
        Self {
            bytes: &bytes[..BEGINNING_BYTES],
            ending: &bytes[bytes.len() - ENDING_BYTES..],
            ..whole
        }
    }

    /// Whether only the beginning is here.
    pub fn is_cut(&self) -> bool {
        (self.bytes.len() as u64) < self.length
    }

    fn without_carriage_return(self) -> Self {
        match self.bytes.strip_suffix(b"\r") {
            Some(bytes) if !self.is_cut() => Self {
                bytes,
                length: self.length - 1,
                crlf: true,
                ..self
            },
            _ => self,
        }
    }
}

/// Gathers one message from its pieces.
#[derive(Default)]
pub struct Gatherer {
    bytes: Vec<u8>,
    length: u64,
    ending: Vec<u8>,
}

impl Gatherer {
    /// Adds a piece.
    pub fn push(&mut self, piece: &[u8]) {
        self.length += piece.len() as u64;
        if self.length <= MAX_MESSAGE_BYTES as u64 {
            return self.bytes.extend_from_slice(piece);
        }
        let last = |bytes: &[u8]| bytes.len().saturating_sub(ENDING_BYTES);
        if self.ending.is_empty() {
            self.ending
                .extend_from_slice(&self.bytes[last(&self.bytes)..]);
            self.bytes.extend(
                piece
                    .iter()
                    .take(BEGINNING_BYTES.saturating_sub(self.bytes.len())),
            );
            self.bytes.truncate(BEGINNING_BYTES);
            self.bytes.shrink_to_fit();
        }
        self.ending.extend_from_slice(&piece[last(piece)..]);
        self.ending.drain(..last(&self.ending));
    }

    /// Whether there is no byte yet.
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Hands the message that ends with this piece over, and starts the next. One that came in one piece is not copied.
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
        self.bytes.shrink_to(128 << 10);
        result
    }
}

/// Cuts a stream at each newline.
#[derive(Default)]
pub struct Lines(Gatherer);

impl Lines {
    /// Gives `visit` each line that these bytes complete.
    pub fn feed(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Frame<'_>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.0
                .take(&bytes[..end], |line| visit(line.without_carriage_return()));
            bytes = &bytes[end + 1..];
            if bytes.is_empty() {
                return;
            }
        }
        self.0.push(bytes);
    }

    /// Whether the stream stands at the start of a line.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Gives `visit` the line that the stream broke off in, if any.
    pub fn finish(&mut self, visit: impl FnOnce(Frame<'_>)) {
        if !self.0.is_empty() {
            self.0.take(&[], visit);
        }
    }
}

/// Takes the data out of a stream of server-sent events.
#[derive(Default)]
pub struct Events {
    /// The beginning of the current line, until its colon; then the value of an `id` or `event` field.
    name: Vec<u8>,
    place: Place,
    after_carriage_return: bool,
    has_data: bool,
    data: Gatherer,
    is_message: Option<bool>,
    id: Option<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Name,
    /// Before the one space that may begin a value.
    ValueStart(EventField),
    Value(EventField),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EventField {
    Data,
    Id,
    Event,
    Other,
}

impl Events {
    /// Gives `visit` the data of each event that these bytes complete, and the event's id. Events without data, and
    /// those of a type other than `message`, are no MCP messages.
    pub fn feed(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Frame<'_>, Option<&str>)) {
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                return self.continue_line(bytes);
            };
            self.continue_line(&bytes[..end]);
            self.end_line(&mut visit);
            self.after_carriage_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    fn keep_short(&mut self, piece: &[u8]) {
        self.name
            .extend(piece.iter().take(256usize.saturating_sub(self.name.len())));
    }

    fn begin_value(&mut self) {
        let field = match self
            .name
            .strip_prefix(b"\xEF\xBB\xBF")
            .unwrap_or(&self.name)
        {
            b"data" => EventField::Data,
            b"id" => EventField::Id,
            b"event" => EventField::Event,
            _ => EventField::Other,
        };
        if field == EventField::Data && std::mem::replace(&mut self.has_data, true) {
            self.data.push(b"\n");
        }
        self.name.clear();
        self.place = Place::ValueStart(field);
    }

    fn continue_line(&mut self, mut piece: &[u8]) {
        if self.place == Place::Name {
            let colon = memchr::memchr(b':', piece);
            self.keep_short(&piece[..colon.unwrap_or(piece.len())]);
            let Some(colon) = colon else { return };
            self.begin_value();
            piece = &piece[colon + 1..];
        }
        if let (Place::ValueStart(field), false) = (self.place, piece.is_empty()) {
            (self.place, piece) = (
                Place::Value(field),
                piece.strip_prefix(b" ").unwrap_or(piece),
            );
        }
        match self.place {
            Place::Value(EventField::Data) => self.data.push(piece),
            _ => self.keep_short(piece),
        }
    }

    fn end_line(&mut self, visit: &mut impl FnMut(Frame<'_>, Option<&str>)) {
        match self.place {
            Place::Name if self.name.is_empty() => {
                let (id, is_message) = (self.id.take(), self.is_message.take().unwrap_or(true));
                self.has_data = false;
                self.data.take(&[], |frame| {
                    (is_message && frame.length > 0).then(|| visit(frame, id.as_deref()))
                });
            }
            Place::Name => self.begin_value(),
            Place::Value(EventField::Id) => {
                self.id = Some(String::from_utf8_lossy(&self.name).into())
            }
            Place::Value(EventField::Event) => {
                self.is_message = Some(self.name.is_empty() || self.name == b"message")
            }
            _ => {}
        }
        self.name.clear();
        self.place = Place::Name;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_wherever_the_stream_is_split() {
        let stream = b"\xEF\xBB\xBFdata: one\n\n: ping\n\nid: 0\ndata:\n\nevent: endpoint\ndata: /x\n\n\
            id:7\r\nevent: message\r\ndata:two\r\ndata\r\ndata:  three\r\n\r\ndata: four\r\rdata: torn";
        for split in 0..stream.len() {
            let (mut events, mut seen) = (Events::default(), Vec::new());
            for piece in [&stream[..split], &stream[split..]] {
                events.feed(piece, |frame, id| {
                    seen.push((frame.bytes.to_vec(), id.map(String::from)))
                });
            }
            let expected = [
                (b"one".to_vec(), None),
                (b"two\n\n three".to_vec(), Some("7".into())),
                (b"four".to_vec(), None),
            ];
            assert_eq!(seen, expected, "split at {split}");
        }
    }

    #[test]
    fn a_line_without_end_keeps_only_its_two_ends() {
        let (mut lines, piece) = (Lines::default(), vec![b'x'; 1 << 20]);
        (0..200).for_each(|_| lines.feed(&piece, |_| panic!("no line has ended")));
        assert!(lines.0.bytes.capacity() <= BEGINNING_BYTES);
        let mut seen = Vec::new();
        lines.feed(b"end\nnext\r\n", |line| {
            seen.push((
                line.bytes.len(),
                line.length,
                line.ending.ends_with(b"xend"),
                line.crlf,
            ))
        });
        assert_eq!(
            seen,
            [
                (BEGINNING_BYTES, (200 << 20) + 3, true, false),
                (4, 4, false, true)
            ]
        );
    }
}
