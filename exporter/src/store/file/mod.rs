//! Writing and reading Parquet files, a row group at a time.

mod checksums;
mod day_files;
mod encrypted;
mod loose;
mod reader;
mod source;
#[cfg(test)]
pub(super) mod tests;
mod writer;

pub(crate) use day_files::DayFiles;
pub use loose::{is_parquet, read_rows};
pub(crate) use reader::ParquetFile;
pub(crate) use writer::{Effort, FileWriter};

/// The key in a file's footer that gives its format, and so marks it as ours.
const FORMAT_KEY: &str = "mcp_trace.format";
