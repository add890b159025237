//! Reads one of our Parquet files that lies outside any store.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use mcp_trace_core::bail;
use mcp_trace_core::error::Result;
use mcp_trace_core::record::Record;
use mcp_trace_core::units::size_text;

use super::ParquetFile;
use crate::encryption::StoreKeys;
use crate::store::columns::Projection;
use crate::store::day::{key_id_in, stem_of};

const PLAIN_MARK: [u8; 4] = *b"PAR1";
const ENCRYPTED_MARK: [u8; 4] = *b"PARE";

/// A pipe is not looked into, since that would take its first bytes.
fn mark_of(path: &Path) -> Option<[u8; 4]> {
    if !path.is_file() {
        return None;
    }
    let mut mark = [0; 4];
    File::open(path).ok()?.read_exact(&mut mark).ok()?;
    Some(mark)
}

/// Whether a file begins as Parquet does.
pub fn is_parquet(path: &Path) -> bool {
    matches!(mark_of(path), Some(PLAIN_MARK | ENCRYPTED_MARK))
}

/// All rows of the file. Fails if any cannot be read, or if they would take more than `max_bytes`.
pub fn read_rows(path: &Path, max_bytes: u64) -> Result<Vec<Record>> {
    let keys = StoreKeys::from_env();
    let mut key = None;
    if mark_of(path) == Some(ENCRYPTED_MARK) {
        // Its name says which key it has, unless it has been renamed.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let named_key = keys.for_id(stem_of(&name).and_then(key_id_in));
        key = named_key.map_err(|missing| keys.explain(&missing))?;
        key = key.or_else(|| keys.current().cloned());
        if key.is_none() {
            bail!(
                "{} is encrypted; give its key in MCP_TRACE_KEY",
                path.display()
            );
        }
    }

    let file = ParquetFile::open(path, key.as_ref())?;
    if file.uncompressed_bytes() > max_bytes {
        bail!(
            "{} holds more than {}, the most that is read; put it into a store's folder for its day",
            path.display(),
            size_text(max_bytes)
        );
    }
    let mut rows = Vec::new();
    file.scan(Projection::All, |_, row| rows.push(row))?;
    Ok(rows)
}
