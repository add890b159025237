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
/// A vector search tells eight beginnings apart. Further ones share a place with an earlier one, and
/// make it stop more often, so there are two lists. `tests/bench masking` shows what a change costs.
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
            ("akia", Shape),
            ("asia", Shape),
            ("co|okie", Key),
            ("credential", Key),
            ("private |key----", Pem),
            ("private |key block----", Pem),
        ],
        &[
            (" -p", Command),
            ("ba|sic ", Scheme),
            (" -a", Command),
            ("://", Url),
            // PHP escapes slashes.
            (r"\/\", Url),
            (ESCAPE, Escape),
            ("bea|rer ", Scheme),
            ("identifie|d by", Key),
            (" -u", Command),
            ("sig=", Key),
            (" --user ", Command),
            ("signature=", Key),
            ("@tcp(", Url),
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
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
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

/// Puts a letter into lower case, in one instruction. It also makes some other bytes alike, which
/// costs at most a needless look.
fn fold_case(byte: &u8) -> u8 {
    byte | 0x20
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
            sought: text.iter().map(fold_case).collect(),
            skipped: 0,
            kind,
        }
    }

    fn found_at(&self, at: usize) -> Anchor {
        Anchor {
            kind: self.kind,
            start: at.saturating_sub(self.skipped),
            end: at + self.sought.len(),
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
    /// For each byte, the numbers of the patterns that begin with it, the longest first.
    #[cfg(target_arch = "x86_64")]
    by_first_byte: Vec<Vec<usize>>,
}

impl PatternSet {
    fn new(patterns: Vec<Pattern>, searcher: Searcher) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            by_first_byte: by_first_byte(&patterns),
            patterns,
            searcher,
        }
    }

    fn for_whole_texts(patterns: Vec<Pattern>) -> Self {
        let mut config = packed::Config::new();
        let mut builder = config
            .match_kind(packed::MatchKind::LeftmostLongest)
            .builder();
        builder.extend(patterns.iter().map(|pattern| &pattern.sought));
        match builder.build() {
            Some(searcher) => Self::new(patterns, Searcher::Vector(searcher)),
            None => Self::for_short_texts(patterns),
        }
    }

    fn for_short_texts(patterns: Vec<Pattern>) -> Self {
        let automaton = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .kind(Some(AhoCorasickKind::DFA))
            .prefilter(false)
            .build(patterns.iter().map(|pattern| &pattern.sought));
        Self::new(patterns, Searcher::Automaton(automaton.ok()))
    }

    fn find(&self, text: &[u8]) -> Option<Match> {
        match &self.searcher {
            Searcher::Vector(searcher) => searcher.find(text),
            Searcher::Automaton(automaton) => automaton.as_ref()?.find(text),
        }
    }

    /// The anchor of the longest pattern that stands at a position.
    #[inline(never)]
    #[cfg(target_arch = "x86_64")]
    fn anchor_at(&self, text: &[u8], at: usize) -> Option<Anchor> {
        let rest = &text[at..];
        let candidates = &self.by_first_byte[usize::from(fold_case(&rest[0]))];
        let mut candidates = candidates.iter().map(|&number| &self.patterns[number]);
        let pattern = candidates.find(|pattern| {
            let found = rest.iter().take(pattern.sought.len()).map(fold_case);
            found.eq(pattern.sought.iter().copied())
        })?;
        Some(pattern.found_at(at))
    }

    /// Adds the anchors that are found within the first `length` bytes. They may overlap.
    fn collect(&self, lower_case: &[u8], length: usize, offset: usize, hits: &mut Vec<Hit>) {
        let mut from = 0;
        while let Some(hit) = self.find(&lower_case[from..])
            && from + hit.start() < length
        {
            let pattern = &self.patterns[hit.pattern().as_usize()];
            let at = offset + from + hit.start();
            let anchor = pattern.found_at(at);
            hits.push(Hit { at, anchor });
            from += hit.start() + 1;
        }
    }
}

/// A search for some anchors, whatever their case.
pub(super) struct Anchors {
    sets: Vec<PatternSet>,
    /// Whether the rest of a text need not be searched.
    are_at_long_words: bool,
    #[cfg(target_arch = "x86_64")]
    beginnings: super::avx2::Beginnings,
}

impl Anchors {
    fn new(sets: Vec<PatternSet>) -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            beginnings: beginnings_of(&sets),
            sets,
            are_at_long_words: false,
        }
    }

    /// Those of the default rules that may stand anywhere.
    #[inline]
    pub(super) fn everywhere() -> &'static Self {
        static ANCHORS: LazyLock<Anchors> = LazyLock::new(|| {
            let mut sets = Vec::new();
            for list in EVERYWHERE {
                let patterns = list.iter().map(|&(text, kind)| Pattern::parse(text, kind));
                sets.push(PatternSet::for_whole_texts(patterns.collect()));
            }
            Anchors::new(sets)
        });
        &ANCHORS
    }

    /// The others of the default rules.
    #[inline]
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
                are_at_long_words: true,
                ..Anchors::new(vec![PatternSet::for_short_texts(patterns)])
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
        Self::new(vec![PatternSet::for_whole_texts(patterns)])
    }

    /// Gives `visit` each anchor, in the order of the bytes that were sought.
    #[inline]
    pub(super) fn for_each(&self, text: &[u8], mut visit: impl FnMut(Anchor)) {
        let mut buffers = Buffers::default();
        if self.are_at_long_words {
            long_words::for_each_beginning(text, |range| {
                self.search(text, range, &mut buffers, &mut visit);
            });
        } else {
            self.for_each_in(text, 0..text.len(), visit);
        }
    }

    /// The same for the anchors within a range.
    #[inline]
    pub(super) fn for_each_in(
        &self,
        text: &[u8],
        range: Range<usize>,
        mut visit: impl FnMut(Anchor),
    ) {
        #[cfg(target_arch = "x86_64")]
        if !self.are_at_long_words {
            let confirm = |offset| {
                for set in &self.sets {
                    if range.start + offset < range.end
                        && let Some(anchor) = set.anchor_at(text, range.start + offset)
                    {
                        visit(anchor);
                    }
                }
            };
            let with_overlap = &text[range.start..text.len().min(range.end + OVERLAP_BYTES)];
            if self.beginnings.for_each(with_overlap, confirm) {
                return;
            }
        }
        self.search(text, range, &mut Buffers::default(), &mut visit);
    }

    #[inline(never)]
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
            buffers.lower_case.extend(piece.iter().map(fold_case));

            for set in &self.sets {
                set.collect(&buffers.lower_case, length, offset, &mut buffers.hits);
            }
            buffers.hits.sort_by_key(|hit| hit.at);
            for hit in buffers.hits.drain(..) {
                visit(hit.anchor);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
fn by_first_byte(patterns: &[Pattern]) -> Vec<Vec<usize>> {
    let mut numbers: Vec<usize> = (0..patterns.len()).collect();
    numbers.sort_by_key(|&number| std::cmp::Reverse(patterns[number].sought.len()));
    let mut lists = vec![Vec::new(); 256];
    for number in numbers {
        lists[usize::from(patterns[number].sought[0])].push(number);
    }
    lists
}

#[cfg(target_arch = "x86_64")]
fn beginnings_of(sets: &[PatternSet]) -> super::avx2::Beginnings {
    let mut beginnings = super::avx2::Beginnings::default();
    for (number, set) in sets.iter().enumerate() {
        beginnings.add_list(
            number,
            set.patterns.iter().map(|pattern| &pattern.sought[..]),
        );
    }
    beginnings
}

/// What is kept from one piece to the next, to spare allocations.
#[derive(Default)]
struct Buffers {
    lower_case: Vec<u8>,
    hits: Vec<Hit>,
}

struct Hit {
    /// Where the sought bytes begin.
    at: usize,
    anchor: Anchor,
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_portable_search_finds_the_same_anchors() {
        let added = Anchors::of_keys(&["q", "pin2", "clé"].map(|key| Spelling::of(key.as_bytes())));
        let pieces = [
            "Token",
            "PRIVATE KEY-----",
            "sig=",
            "://",
            r"\u0041",
            "Q",
            "i-n2",
            "é",
            " -p",
            "so ",
            "cre",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for round in 0..500 {
            let count = if round == 0 {
                PIECE_BYTES
            } else {
                random.usize(..30)
            };
            let text: String = (0..count).filter_map(|_| random.choice(pieces)).collect();
            for anchors in [Anchors::everywhere(), &added] {
                let mut usual = Vec::new();
                anchors.for_each(text.as_bytes(), |anchor| usual.push(anchor));
                let mut portable = Vec::new();
                let mut visit = |anchor| portable.push(anchor);
                anchors.search(
                    text.as_bytes(),
                    0..text.len(),
                    &mut Buffers::default(),
                    &mut visit,
                );
                assert_eq!(usual, portable, "{text}");
            }
        }
    }
}
