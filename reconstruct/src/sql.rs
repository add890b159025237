//! The SQL that defines DuckDB views over a store.

use std::path::Path;

use mcp_trace_exporter::store::LIST_SEPARATOR;

/// The views that are built on `spans`.
const VIEWS: &str = include_str!("views.sql");

/// Some files that DuckDB reads in one way.
pub struct FileSource {
    /// An SQL expression: a glob, or a list of paths.
    files: String,
    /// Whether a folder above the days has a name like `key=value`.
    is_below_partition: bool,
    /// The name under which DuckDB has their key.
    key_name: Option<String>,
}

impl FileSource {
    /// Whatever files in the days below a folder have names like `pattern` when they are queried.
    pub fn matching(folder: &Path, pattern: &str, key_name: Option<String>) -> Self {
        Self {
            files: format!("'{}/date=*/{pattern}'", escape_path(folder)),
            is_below_partition: is_partitioned(folder),
            key_name,
        }
    }

    /// Exactly these files.
    pub fn listed(paths: &[&Path], key_name: Option<String>) -> Self {
        let literals: Vec<String> = paths
            .iter()
            .map(|path| format!("'{}'", escape_path(path)))
            .collect();
        Self {
            files: format!("[{}]", literals.join(",\n")),
            is_below_partition: paths
                .iter()
                .any(|path| is_partitioned(folder_of_days(path))),
            key_name,
        }
    }

    fn select(&self) -> String {
        // Hive partitioning makes a column of the `date=` in a file's path. It is the day of
        // `start_time`, and lets a query on plain files skip whole days. But it does the same for any
        // other folder with such a name, which may even take the place of a column of ours.
        let arguments = format!(
            "{}, hive_partitioning = {}",
            self.files, !self.is_below_partition
        );
        let select = match &self.key_name {
            None => format!("SELECT * FROM read_parquet({arguments})"),
            Some(key_name) => select_encrypted(&arguments, key_name),
        };
        if self.is_below_partition {
            return format!("SELECT *, start_time::DATE AS date FROM ({select})");
        }
        select
    }
}

/// The folder that holds the day of a Parquet file.
pub fn folder_of_days(file: &Path) -> &Path {
    file.ancestors().nth(2).unwrap_or(file)
}

fn is_partitioned(folder: &Path) -> bool {
    folder.to_string_lossy().contains('=')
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
