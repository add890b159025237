//! The layout of an entry. Every number here is part of the stored format, and must not change.
//!
//! ```text
//! entry   length:u32 crc:u32 op:u8 trace:u128 span:u64 time:i64 field*
//! field   tag:u8 length:u32 value
//! ```
//!
//! Integers are little-endian. An entry's length and its CRC-32, called its frame, cover everything
//! behind them.
//!
//! In an encrypted journal, all of that behind the frame is sealed, and gets a frame of its own:
//!
//! ```text
//! entry   length:u32 crc:u32 SEALED:u8 nonce ciphertext tag
//! ```

/// The format of a new journal. To the first it adds sealed entries, checkpoints and the marks. A
/// release that does not know a format leaves the journal alone.
pub(crate) const JOURNAL_FORMAT: u32 = 2;
/// Stands in the place of the [`Op`] in a sealed entry.
pub(super) const SEALED: u8 = 6;

/// The length of an entry's frame.
pub(super) const FRAME_BYTES: usize = 4 + 4;
/// Where in the frame the CRC begins.
pub(super) const CRC_OFFSET: usize = 4;
/// The length of a field's tag and length.
pub(super) const FIELD_HEADER_BYTES: usize = 1 + 4;

/// What an entry does to the row with its key.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Op {
    /// Opens the row at the entry's time.
    Start = 1,
    /// Adds to an open row.
    Update = 2,
    /// Adds to an open row and finishes it at the entry's time.
    End = 3,
    /// Opens and finishes a row at once.
    Whole = 4,
    /// Sets the service name and the resource of the rows that finish from here on.
    Resource = 5,
}

impl Op {
    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        match byte {
            1 => Some(Self::Start),
            2 => Some(Self::Update),
            3 => Some(Self::End),
            4 => Some(Self::Whole),
            5 => Some(Self::Resource),
            _ => None,
        }
    }
}

/// Defines `Field` and `Field::from_tag` from one list.
macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident = $tag:literal,)+) => {
        /// What a value in an entry is. Most set the column of the same name.
        #[derive(Clone, Copy, PartialEq, Eq, Debug)]
        pub(super) enum Field {
            $($(#[$doc])* $name = $tag,)+
        }

        impl Field {
            pub(super) fn from_tag(tag: u8) -> Option<Self> {
                match tag {
                    $($tag => Some(Self::$name),)+
                    _ => None,
                }
            }
        }
    };
}

fields! {
    Parent = 1,
    Session = 2,
    Recording = 3,
    User = 4,
    Service = 5,
    Writer = 6,
    Seq = 7,
    EndSeq = 8,
    EndTime = 9,
    Duration = 10,
    Kind = 11,
    Name = 12,
    Direction = 13,
    Method = 14,
    Tool = 15,
    RequestId = 16,
    Status = 17,
    ErrorType = 18,
    ErrorMessage = 19,
    /// JSON whose structure and depth a `Scanner` has checked.
    Request = 20,
    /// JSON whose structure and depth a `Scanner` has checked.
    Response = 21,
    RequestBytes = 22,
    ResponseBytes = 23,
    RequestRaw = 24,
    ResponseRaw = 25,
    /// Adds to the row's flags.
    Flags = 26,
    Data = 27,
    /// Replaces the row's attributes.
    Attributes = 28,
    /// An object whose members join the row's attributes.
    MoreAttributes = 29,
    /// An array whose items join the row's events.
    Events = 30,
    Links = 31,
    Resource = 32,
}
