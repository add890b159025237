//! The framing of stdio: one message to a line.

use super::frame::{Frame, Gatherer};

/// Cuts a stream at each newline.
#[derive(Default)]
pub struct Lines {
    line: Gatherer,
}

impl Lines {
    /// Gives `visit` each line that these bytes complete.
    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], mut visit: impl FnMut(Frame<'_>)) {
        while !bytes.is_empty() {
            let Some(end) = memchr::memchr(b'\n', bytes) else {
                self.line.push(bytes);
                return;
            };
            let visit_line = |line: Frame<'_>| visit(line.without_carriage_return());
            self.line.take(&bytes[..end], visit_line);
            bytes = &bytes[end + 1..];
        }
    }

    /// Whether the stream stands at the start of a line.
    pub fn is_empty(&self) -> bool {
        self.line.is_empty()
    }

    /// Gives `visit` the line that the stream broke off in, if any.
    pub fn finish(&mut self, visit: impl FnOnce(Frame<'_>)) {
        if !self.line.is_empty() {
            self.line.take(&[], visit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::framing::frame::BEGINNING_BYTES;

    #[test]
    fn a_line_without_end_keeps_only_its_two_ends() {
        let mut lines = Lines::default();
        let piece = vec![b'x'; 1 << 20];
        for _ in 0..200 {
            lines.feed(&piece, |_| panic!("no line has ended"));
        }
        assert!(lines.line.bytes.capacity() <= BEGINNING_BYTES);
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
