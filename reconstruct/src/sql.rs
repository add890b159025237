//! The SQL that defines DuckDB views over a store.

use std::path::Path;

use mcp_trace_exporter::store::LIST_SEPARATOR;

/// The views that are built on `spans`.
const VIEWS: &str = include_str!("views.sql");

/// Some files that DuckDB reads in one way.
pub struct FileSource {
    /// An SQL expression: a glob, or a list of paths.
    files: String,
    /// The name under which DuckDB has their key.
    key_name: Option<String>,
}

impl FileSource {
    /// Whatever files of a store have names like `pattern` when they are queried.
    pub fn matching(dir: &Path, pattern: &str, key_name: Option<String>) -> Self {
        let files = format!("'{}/spans/*/{pattern}'", escape_path(dir));
        Self { files, key_name }
    }

    /// Exactly these files.
    pub fn listed(paths: &[&Path], key_name: Option<String>) -> Self {
        let literals: Vec<String> = paths
            .iter()
            .map(|path| format!("'{}'", escape_path(path)))
            .collect();
        let files = format!("[{}]", literals.join(",\n"));
        Self { files, key_name }
    }

    fn select(&self) -> String {
        // Hive partitioning makes a column of the `date=` in a file's path. It is the day of
        // `start_time`, and lets a query on plain files skip whole days.
        let arguments = format!("{}, hive_partitioning = true", self.files);
        match &self.key_name {
            None => format!("SELECT * FROM read_parquet({arguments})"),
            Some(key_name) => select_encrypted(&arguments, key_name),
        }
    }
}

fn select_encrypted(arguments: &str, key_name: &str) -> String {
    let encryption = format!("encryption_config = {{footer_key: '{key_name}'}}");
    let scan = format!("read_parquet({arguments}, {encryption})");

    // DuckDB fails to decrypt a column when it moves a condition into the scan. The offset stops
    // the query's own conditions. `coalesce` changes no value, and stops those that DuckDB makes
    // for a join or a `LIMIT`.
    let rows = format!("SELECT coalesce(COLUMNS(*), COLUMNS(*)) FROM {scan} OFFSET 0");

    let flags = format!("regexp_extract_all(flags, '[^{LIST_SEPARATOR}]+')");
    format!("SELECT * REPLACE ({flags} AS flags)\nFROM ({rows})")
}

/// The views over the files of all these sources together.
pub fn views(sources: &[FileSource]) -> String {
    let selects: Vec<String> = sources.iter().map(FileSource::select).collect();
    format!(
        "SET TimeZone = 'UTC';\n\n\
         CREATE OR REPLACE VIEW spans AS\n\
         {};\n\n\
         {VIEWS}",
        selects.join("\nUNION ALL\n")
    )
}

/// A path as the inside of a string literal, in which DuckDB finds no glob either.
fn escape_path(path: &Path) -> String {
    let mut escaped = String::new();
    for character in path.to_string_lossy().chars() {
        match character {
            '*' | '?' | '[' => escaped.extend(['[', character, ']']),
            '\'' => escaped.push_str("''"),
            _ => escaped.push(character),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_neither_sql_nor_a_glob() {
        assert_eq!(escape_path(Path::new("it's [a]*?")), "it''s [[]a][*][?]");
    }
}
