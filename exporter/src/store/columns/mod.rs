//! A [`Record`](mcp_trace_core::record::Record) as a row of Parquet or Arrow.
//!
//! `table` lists the columns once. The schemas, the writer and both readers are loops over that
//! list, and name no column themselves.

#[cfg(feature = "arrow")]
pub(super) mod from_arrow;
pub(super) mod from_parquet;
pub(super) mod schema;
pub(super) mod table;
#[cfg(feature = "arrow")]
pub(super) mod to_arrow;
pub(super) mod to_parquet;

use table::COLUMNS;

/// The columns to read. The fields of the others keep their defaults.
#[derive(Clone, Copy)]
pub enum Projection {
    /// Whole rows.
    All,
    /// These columns.
    Only(&'static [&'static str]),
    /// All but these columns.
    Without(&'static [&'static str]),
}

impl Projection {
    fn includes(self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&name),
            Self::Without(names) => !names.contains(&name),
        }
    }

    /// Where the columns stand in the table, which is also where they stand in a file.
    pub(super) fn positions(self) -> Vec<usize> {
        (0..COLUMNS.len())
            .filter(|&position| self.includes(COLUMNS[position].name))
            .collect()
    }
}
