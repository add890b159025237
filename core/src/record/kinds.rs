//! The values of the columns that hold one of a few names.

use serde::{Deserialize, Serialize};

/// Defines an enum whose variants are stored by name in Parquet, and by position in a journal. So a
/// new variant goes at the end.
macro_rules! named_enum {
    (
        $(#[$doc:meta])*
        $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)+ }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
        pub enum $name {
            $(
                $(#[$variant_doc])*
                #[serde(rename = $text)]
                $variant,
            )+
        }

        impl $name {
            /// Every value, in the order of the numbers that journals store.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The stored name.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text),+
                }
            }

            /// Reads the stored name.
            pub fn parse(text: &str) -> Option<Self> {
                match text {
                    $($text => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}

named_enum!(
    /// What a row is about: the `type` column.
    Kind {
        /// A request, together with its response.
        Request = "request",
        /// A message that expects no response.
        Notification = "notification",
        /// A response that came late, or that matches no request.
        Response = "response",
        /// Bytes on the wire that are no JSON-RPC message.
        Invalid = "invalid",
        /// A new value of a named state.
        State = "state",
        /// A labelled point in the session, with the whole state.
        Marker = "marker",
        /// Something that the application or the recorder noted.
        Event = "event",
        /// Any other span, such as one of the application's own.
        #[default]
        Span = "span",
    }
);

named_enum!(
    /// How a row ended.
    Status {
        /// It went well.
        #[default]
        Ok = "ok",
        /// It failed.
        Error = "error",
        /// Its sender cancelled it.
        Cancelled = "cancelled",
        /// It never got an answer.
        Unfinished = "unfinished",
        /// It is still running.
        Pending = "pending",
    }
);

named_enum!(
    /// Which way a message went, seen from the server.
    Direction {
        /// From the client to the server.
        #[default]
        Inbound = "inbound",
        /// From the server to the client.
        Outbound = "outbound",
    }
);

named_enum!(
    /// A column that holds content.
    Part {
        /// The message that began the row.
        #[default]
        Request = "request",
        /// The answer to it.
        Response = "response",
        /// What a state, a marker or an event holds.
        Data = "data",
    }
);

named_enum!(
    /// How stored content differs from the original.
    Change {
        /// A secret was replaced.
        #[default]
        Masked = "masked",
        /// Only its beginning was kept.
        Cut = "cut",
        /// It was changed so that a JSON column can hold it.
        Repaired = "repaired",
        /// It was left out.
        Omitted = "omitted",
    }
);

impl Kind {
    /// Whether the row holds something that was on the wire.
    pub fn is_message(self) -> bool {
        matches!(
            self,
            Self::Request | Self::Notification | Self::Response | Self::Invalid
        )
    }
}

impl Direction {
    /// The way that an answer goes.
    pub fn opposite(self) -> Self {
        match self {
            Self::Inbound => Self::Outbound,
            Self::Outbound => Self::Inbound,
        }
    }
}
