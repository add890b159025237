//! How a row's stored content differs from the original.

use super::kinds::{Change, Part};

/// One bit for each [`Change`].
const BITS_PER_PART: u16 = 4;

/// The set of changes made to a row's content.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Flags(pub u16);

impl Flags {
    /// The set of one flag.
    pub fn of(part: Part, change: Change) -> Self {
        let bit = part as u16 * BITS_PER_PART + change as u16;
        Self(1 << bit)
    }

    /// Adds a flag.
    pub fn set(&mut self, part: Part, change: Change) {
        self.0 |= Self::of(part, change).0;
    }

    /// Takes a flag away.
    pub fn unset(&mut self, part: Part, change: Change) {
        self.0 &= !Self::of(part, change).0;
    }

    /// Whether the flag is in the set.
    pub fn has(self, part: Part, change: Change) -> bool {
        self.0 & Self::of(part, change).0 != 0
    }

    /// Whether any part was changed in this way.
    pub fn has_any(self, change: Change) -> bool {
        Part::ALL.iter().any(|&part| self.has(part, change))
    }

    /// The changes made to one part.
    pub fn changes(self, part: Part) -> impl Iterator<Item = Change> {
        Change::ALL
            .iter()
            .copied()
            .filter(move |&change| self.has(part, change))
    }

    /// The stored names, such as `request.masked`.
    pub fn names(self) -> Vec<String> {
        let mut names = Vec::new();
        for &part in Part::ALL {
            for change in self.changes(part) {
                names.push(format!("{}.{}", part.as_str(), change.as_str()));
            }
        }
        names
    }

    /// Adds a flag by its stored name. An unknown one is ignored.
    pub fn set_named(&mut self, name: &str) {
        if let Some((part, change)) = name.split_once('.')
            && let Some(part) = Part::parse(part)
            && let Some(change) = Change::parse(change)
        {
            self.set(part, change);
        }
    }
}
