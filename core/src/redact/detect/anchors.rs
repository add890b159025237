//! The fast pass: where a text has a word or a prefix near which a secret may stand.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Match, MatchKind, packed};

use super::words::Spelling;
use super::{commands, keys, long_words, shapes, urls};
use crate::json::code_unit;

/// A text is put into lower case in pieces of this size, which stay in the processor's cache.
const PIECE_BYTES: usize = 16 << 10;
/// Pieces overlap by this much, which is more than any anchor's length.
const OVERLAP_BYTES: usize = 32;
/// An added key is looked for by this many of its last letters.
const ADDED_KEY_LETTERS: usize = 3;

const ESCAPE: &str = r"\u00";

/// The anchors that are sought in all of a text. What stands before a `|` is only skipped, because
/// the letters behind it are rarer.
///
/// The vector search tells eight beginnings of three bytes apart. Further ones share a place with
/// the one that stands eight before them, and make it stop more often. So there are two lists, in
/// which like stands eight behind like. `tests/bench masking` shows what a change costs.
const EVERYWHERE: [&[(&str, AnchorKind)]; 2] = {
    use AnchorKind::{Command, Escape, Key, Pem, Scheme, Shape, Url};
    [
        &[
            ("pass", Key),
            ("pwd", Key),
            ("_pw", Key),
            ("se|cret", Key),
            ("t|oken", Key),
            ("key", Key),
            ("auth", Key),
            ("co|okie", Key),
            ("credential", Key),
            ("private |key----", Pem),
            ("private |key block----", Pem),
        ],
        &[
            (" -p", Command),
            ("ba|sic ", Scheme),
            ("a|kia", Shape),
            ("://", Url),
            // PHP escapes slashes.
            (r"\/\", Url),
            (ESCAPE, Escape),
            ("bea|rer ", Scheme),
            ("identifie|d by", Key),
            (" -u", Command),
            ("sig=", Key),
            ("a|sia", Shape),
            (" -a", Command),
            (" |--user ", Command),
            ("signature=", Key),
        ],
    ]
};

/// These keys count only with a value that looks random, so they are sought beside long words.
const KEYS_OF_LONG_WORDS: [&str; 2] = ["_pat", "code"];

/// Which rule an anchor is for.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum AnchorKind {
    Key,
    AddedKey,
    Shape,
    Url,
    Pem,
    Scheme,
    Command,
    /// An escape such as `\u0077`, which may hide a part of any other anchor.
    Escape,
}

/// An anchor in a text.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub(super) kind: AnchorKind,
    pub(super) start: usize,
    pub(super) end: usize,
}

impl Anchor {
    /// Whether the anchor is worth a closer look, as far as the text tells with its escapes still in
    /// it. This only saves time, and is never wrong when it says no.
    pub(super) fn is_promising(self, text: &[u8]) -> bool {
        let rest = &text[self.start..];
        match self.kind {
            AnchorKind::Key => keys::may_be_key(text, self.start..self.end),
            AnchorKind::Shape => shapes::may_begin(rest),
            AnchorKind::Url => urls::may_have_user(rest),
            AnchorKind::Escape => may_hide_anchor(rest),
            AnchorKind::AddedKey => {
                let goes_on = text.get(self.end).is_some_and(u8::is_ascii_alphanumeric);
                !goes_on || rest.starts_with(b"\\")
            }
            AnchorKind::Command => commands::may_follow_program(text, self.start),
            AnchorKind::Pem | AnchorKind::Scheme => true,
        }
    }
}

fn may_hide_anchor(escape: &[u8]) -> bool {
    let Some(byte) = code_unit(escape).and_then(|unit| u8::try_from(unit).ok()) else {
        return false;
    };
    byte.is_ascii_alphanumeric() || b"-_./:=@ ".contains(&byte)
}

struct Pattern {
    /// In lower case.
    sought: Vec<u8>,
    /// How far before that the anchor starts.
    skipped: usize,
    kind: AnchorKind,
}

impl Pattern {
    fn new(text: &[u8], kind: AnchorKind) -> Self {
        Self {
            sought: text.to_ascii_lowercase(),
            skipped: 0,
            kind,
        }
    }

    fn parse(text: &str, kind: AnchorKind) -> Self {
        let (skipped, sought) = text.split_once('|').unwrap_or(("", text));
        Self {
            skipped: skipped.len(),
            ..Self::new(sought.as_bytes(), kind)
        }
    }
}

enum Searcher {
    /// Compares many bytes at once.
    Vector(packed::Searcher),
    /// For many patterns, and for a processor that cannot do that. `None` only if there are more
    /// patterns than memory can address.
    Automaton(Option<AhoCorasick>),
}

/// Patterns that are sought in one pass.
struct PatternSet {
    patterns: Vec<Pattern>,
    searcher: Searcher,
}

impl PatternSet {
    fn for_whole_texts(patterns: Vec<Pattern>) -> Self {
        let mut config = packed::Config::new();
        let mut builder = config
            .match_kind(packed::MatchKind::LeftmostLongest)
            .builder();
        builder.extend(patterns.iter().map(|pattern| &pattern.sought));
        match builder.build() {
            Some(searcher) => Self {
                patterns,
                searcher: Searcher::Vector(searcher),
            },
            None => Self::for_short_texts(patterns),
        }
    }

    fn for_short_texts(patterns: Vec<Pattern>) -> Self {
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::DFA))
            .prefilter(false)
            .build(patterns.iter().map(|pattern| &pattern.sought));
        Self {
            patterns,
            searcher: Searcher::Automaton(automaton.ok()),
        }
    }

    fn find(&self, text: &[u8]) -> Option<Match> {
        match &self.searcher {
            Searcher::Vector(searcher) => searcher.find(text),
            Searcher::Automaton(automaton) => automaton.as_ref()?.find(text),
        }
    }

    /// Adds the anchors that are found within the first `length` bytes. They may overlap.
    fn collect(&self, lower_case: &[u8], length: usize, offset: usize, anchors: &mut Vec<Anchor>) {
        let mut from = 0;
        while let Some(hit) = self.find(&lower_case[from..])
            && from + hit.start() < length
        {
            let pattern = &self.patterns[hit.pattern().as_usize()];
            anchors.push(Anchor {
                kind: pattern.kind,
                start: (offset + from + hit.start()).saturating_sub(pattern.skipped),
                end: offset + from + hit.end(),
            });
            from += hit.start() + 1;
        }
    }
}

/// A search for some anchors, whatever their case.
pub(super) struct Anchors {
    sets: Vec<PatternSet>,
    /// Whether the rest of a text need not be searched.
    are_at_long_words: bool,
}

impl Anchors {
    /// Those of the default rules that may stand anywhere.
    pub(super) fn everywhere() -> &'static Self {
        static ANCHORS: LazyLock<Anchors> = LazyLock::new(|| {
            let mut sets = Vec::new();
            for list in EVERYWHERE {
                let patterns = list.iter().map(|&(text, kind)| Pattern::parse(text, kind));
                sets.push(PatternSet::for_whole_texts(patterns.collect()));
            }
            Anchors {
                sets,
                are_at_long_words: false,
            }
        });
        &ANCHORS
    }

    /// The others of the default rules.
    pub(super) fn at_long_words() -> &'static Self {
        static ANCHORS: LazyLock<Anchors> = LazyLock::new(|| {
            let mut patterns = Vec::new();
            for prefix in shapes::prefixes_of_long_words() {
                patterns.push(Pattern::parse(prefix, AnchorKind::Shape));
            }
            for key in KEYS_OF_LONG_WORDS {
                patterns.push(Pattern::parse(key, AnchorKind::Key));
            }
            Anchors {
                sets: vec![PatternSet::for_short_texts(patterns)],
                are_at_long_words: true,
            }
        });
        &ANCHORS
    }

    pub(super) fn of_keys(keys: &[Spelling]) -> Self {
        let mut patterns = vec![Pattern::parse(ESCAPE, AnchorKind::Escape)];
        for ending in keys.iter().flat_map(endings_of) {
            patterns.push(Pattern::new(&ending, AnchorKind::AddedKey));
        }
        // Python writes what is not ASCII as an escape, which may then hide any of the letters.
        if !keys.iter().all(Spelling::is_ascii) {
            patterns[0] = Pattern::parse(r"\u", AnchorKind::AddedKey);
        }
        Self {
            sets: vec![PatternSet::for_whole_texts(patterns)],
            are_at_long_words: false,
        }
    }

    /// Gives `visit` each anchor, in order.
    pub(super) fn for_each(&self, text: &[u8], mut visit: impl FnMut(Anchor)) {
        let mut buffers = Buffers::default();
        if self.are_at_long_words {
            long_words::for_each_beginning(text, |range| {
                self.search(text, range, &mut buffers, &mut visit);
            });
        } else {
            self.search(text, 0..text.len(), &mut buffers, &mut visit);
        }
    }

    /// The same for the anchors within a range.
    pub(super) fn for_each_in(
        &self,
        text: &[u8],
        range: Range<usize>,
        mut visit: impl FnMut(Anchor),
    ) {
        self.search(text, range, &mut Buffers::default(), &mut visit);
    }

    fn search(
        &self,
        text: &[u8],
        range: Range<usize>,
        buffers: &mut Buffers,
        visit: &mut impl FnMut(Anchor),
    ) {
        for offset in range.clone().step_by(PIECE_BYTES) {
            let length = PIECE_BYTES.min(range.end - offset);
            let piece = &text[offset..text.len().min(offset + length + OVERLAP_BYTES)];
            buffers.lower_case.clear();
            buffers
                .lower_case
                .extend(piece.iter().map(u8::to_ascii_lowercase));

            for set in &self.sets {
                set.collect(&buffers.lower_case, length, offset, &mut buffers.anchors);
            }
            buffers.anchors.sort_by_key(|anchor| anchor.start);
            for anchor in buffers.anchors.drain(..) {
                visit(anchor);
            }
        }
    }
}

/// What is kept from one piece to the next, to spare allocations.
#[derive(Default)]
struct Buffers {
    lower_case: Vec<u8>,
    anchors: Vec<Anchor>,
}

/// The ways to write a key's last letters, with or without punctuation between two of them.
fn endings_of(key: &Spelling) -> Vec<Vec<u8>> {
    let letters = key.last_letters(ADDED_KEY_LETTERS);
    let mut endings = vec![letters.to_vec()];
    for gap in 1..letters.len() {
        for punctuation in [b"_", b"-", b".", b" "] {
            endings.push([&letters[..gap], punctuation, &letters[gap..]].concat());
        }
    }
    endings
}
