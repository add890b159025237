//! Where the members and items of a large JSON text lie, found in one pass.
//!
//! Two such texts can be compared piece by piece, and only the pieces that differ need a closer look.

use std::ops::Range;

use super::read::offset_in;
use super::scan::Scanner;

/// An object or a list of up to this size is one piece.
const PIECE_BYTES: usize = 16 << 10;

/// A JSON text, and where its parts are.
pub struct Outline {
    text: String,
    root: Node,
    depth: usize,
}

struct Node {
    range: Range<usize>,
    /// `None` for one piece. It is boxed because a long list has many of those.
    children: Option<Box<Children>>,
}

#[derive(Default)]
struct Children {
    /// For an object, each child's key with its quotes.
    keys: Vec<Range<usize>>,
    nodes: Vec<Node>,
}

/// One value in an [`Outline`]. Two are equal if their texts are.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    whole: &'a str,
    node: &'a Node,
}

/// A member of a large object.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Member<'a> {
    /// As JSON, with its quotes.
    pub(crate) key: &'a str,
    pub(crate) value: Piece<'a>,
}

impl Outline {
    /// `None` if the text lacks the structure of JSON. Whatever is nested more deeply than `levels`
    /// is one piece.
    pub fn new(text: String, levels: usize) -> Option<Self> {
        Self::with_pieces_of(PIECE_BYTES, text, levels)
    }

    fn with_pieces_of(piece_bytes: usize, text: String, levels: usize) -> Option<Self> {
        let mut scanner = Scanner::new(text.as_bytes());
        let root = read_node(text.as_bytes(), &mut scanner, piece_bytes, levels)?;
        let depth = scanner.deepest();
        Some(Self { text, root, depth })
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How deeply its objects and lists are nested.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub(crate) fn root(&self) -> Piece<'_> {
        Piece {
            whole: &self.text,
            node: &self.root,
        }
    }
}

fn read_node<'a>(
    whole: &'a [u8],
    scanner: &mut Scanner<'a>,
    piece_bytes: usize,
    levels: usize,
) -> Option<Node> {
    let range_of = |part: &[u8]| {
        let start = offset_in(whole, part);
        start..start + part.len()
    };
    let max_bytes = if levels == 0 { usize::MAX } else { piece_bytes };
    if let Some(piece) = scanner.value_unless_larger(max_bytes) {
        return Some(Node {
            range: range_of(piece),
            children: None,
        });
    }

    let levels = levels.checked_sub(1)?;
    let mut children = Children::default();
    let container = if scanner.peek()? == b'{' {
        scanner.object(|key, scanner| {
            let inside_quotes = range_of(key);
            children
                .keys
                .push(inside_quotes.start - 1..inside_quotes.end + 1);
            children
                .nodes
                .push(read_node(whole, scanner, piece_bytes, levels)?);
            Some(())
        })?
    } else {
        scanner.array(|scanner| {
            children
                .nodes
                .push(read_node(whole, scanner, piece_bytes, levels)?);
            Some(())
        })?
    };
    Some(Node {
        range: range_of(container),
        children: Some(Box::new(children)),
    })
}

impl<'a> Piece<'a> {
    pub(crate) fn text(self) -> &'a str {
        &self.whole[self.node.range.clone()]
    }

    /// Whether the outline has its members or items.
    pub(crate) fn has_children(self) -> bool {
        self.node.children.is_some()
    }

    /// An outline of its own, with each of its members or items as one piece. `None` for a value
    /// that is no object or list.
    pub(crate) fn one_level(self) -> Option<Outline> {
        if !self.text().starts_with(['{', '[']) {
            return None;
        }
        Outline::with_pieces_of(0, self.text().to_owned(), 1)
    }

    /// The items of a large list.
    pub(crate) fn items(self) -> Option<Vec<Self>> {
        let children = self.children_within('[')?;
        let items = children.nodes.iter().map(|node| Self { node, ..self });
        Some(items.collect())
    }

    /// The members of a large object.
    pub(crate) fn members(self) -> Option<Vec<Member<'a>>> {
        let children = self.children_within('{')?;
        let mut members = Vec::with_capacity(children.nodes.len());
        for (key, node) in children.keys.iter().zip(&children.nodes) {
            members.push(Member {
                key: &self.whole[key.clone()],
                value: Self { node, ..self },
            });
        }
        Some(members)
    }

    fn children_within(self, bracket: char) -> Option<&'a Children> {
        if !self.text().starts_with(bracket) {
            return None;
        }
        self.node.children.as_deref()
    }
}

impl PartialEq for Piece<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Piece<'_> {}

impl std::hash::Hash for Piece<'_> {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        self.text().hash(hasher);
    }
}
