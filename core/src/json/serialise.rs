//! Writes an application's value as a `serde_json::Value` of it would be written, without making one.
//!
//! So keys are sorted. The text of a hash map is then the same each time, and masking finds the `value`
//! of a pair behind its `name`. An `f32` has all the digits of an `f64`, as in every recording.

use std::cell::RefCell;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// `None` for a value that has no JSON form.
pub fn serialise(value: &(impl Serialize + ?Sized)) -> Option<String> {
    let text = RefCell::new(Vec::new());
    let formatter = LikeValue {
        text: &text,
        members: Vec::new(),
        first_members: Vec::new(),
        unsorted: Vec::new(),
    };
    let mut serializer = Serializer::with_formatter(SharedText(&text), formatter);
    value.serialize(&mut serializer).ok()?;
    String::from_utf8(text.take()).ok()
}

/// The text so far, which the formatter has too.
struct SharedText<'a>(&'a RefCell<Vec<u8>>);

impl Write for SharedText<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.borrow_mut().write_all(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Positions in the text.
struct Member {
    start: usize,
    /// That of the key's closing quote.
    key_end: usize,
    end: usize,
}

struct LikeValue<'a> {
    text: &'a RefCell<Vec<u8>>,
    /// Those of all the objects that are open.
    members: Vec<Member>,
    /// For each open object, where its own begin among those.
    first_members: Vec<usize>,
    /// Room for a copy of the object that is being sorted.
    unsorted: Vec<u8>,
}

impl LikeValue<'_> {
    #[inline]
    fn position(&self) -> usize {
        self.text.borrow().len()
    }

    /// Sorts the members of the innermost object, with which the text ends, and forgets them.
    fn sort_members(&mut self) {
        let first = self.first_members.pop().unwrap_or(0);
        let members = &mut self.members[first..];
        let mut text = self.text.borrow_mut();
        let order =
            |a: &Member, b: &Member| text[a.start..a.key_end].cmp(&text[b.start..b.key_end]);

        if !members.is_sorted_by(|a, b| order(a, b).is_le()) {
            let start = members[0].start;
            members.sort_by(order);
            self.unsorted.clear();
            self.unsorted.extend_from_slice(&text[start..]);
            text.truncate(start);
            for member in members {
                text.extend_from_slice(&self.unsorted[member.start - start..member.end - start]);
                text.push(b',');
            }
            text.pop();
        }
        self.members.truncate(first);
    }
}

impl Formatter for LikeValue<'_> {
    fn write_f32<W: Write + ?Sized>(&mut self, writer: &mut W, value: f32) -> io::Result<()> {
        self.write_f64(writer, value.into())
    }

    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.first_members.push(self.members.len());
        writer.write_all(b"{")
    }

    fn begin_object_key<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        first: bool,
    ) -> io::Result<()> {
        if !first {
            writer.write_all(b",")?;
        }
        let start = self.position();
        self.members.push(Member {
            start,
            key_end: start,
            end: start,
        });
        Ok(())
    }

    fn end_object_key<W: Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        let position = self.position();
        if let Some(member) = self.members.last_mut() {
            member.key_end = position - 1;
        }
        Ok(())
    }

    fn end_object_value<W: Write + ?Sized>(&mut self, _: &mut W) -> io::Result<()> {
        let position = self.position();
        if let Some(member) = self.members.last_mut() {
            member.end = position;
        }
        Ok(())
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.sort_members();
        writer.write_all(b"}")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[derive(Serialize)]
    enum Shape {
        Point,
        Circle(f32),
        Line(u8, u8),
        Frame { width: f64, inner: Vec<Shape> },
        Group(HashMap<i32, Shape>),
        Named(HashMap<String, Shape>),
    }

    fn shape(random: &mut fastrand::Rng, depth: usize) -> Shape {
        let some = 0..random.usize(..5);
        match random.u8(..if depth == 0 { 3 } else { 6 }) {
            0 => Shape::Point,
            1 => Shape::Circle(random.f32()),
            2 => Shape::Line(1, 2),
            3 => Shape::Frame {
                width: random.f64(),
                inner: some.map(|_| shape(random, depth - 1)).collect(),
            },
            4 => Shape::Group(
                some.map(|_| (random.i32(-20..20), shape(random, depth - 1)))
                    .collect(),
            ),
            _ => Shape::Named(
                some.map(|n| (" é".repeat(n), shape(random, depth - 1)))
                    .collect(),
            ),
        }
    }

    #[test]
    fn the_text_is_that_of_a_value_with_sorted_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let shape = shape(&mut random, 4);
            let mut value = serde_json::to_value(&shape).unwrap();
            value.sort_all_objects();
            assert_eq!(serialise(&shape), Some(value.to_string()));
        }
    }
}
