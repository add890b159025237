//! The SQL that defines DuckDB views over a store.

use std::path::Path;

/// The views that are built on `spans`.
const VIEWS: &str = include_str!("views.sql");

/// Views over whatever files the store has when they are queried.
pub fn views_of_store(dir: &Path) -> String {
    views(&format!("'{}/spans/*/*.parquet'", escape_path(dir)))
}

/// Views over exactly these files.
pub fn views_of_files(files: &[&Path]) -> String {
    let literals: Vec<String> = files
        .iter()
        .map(|path| format!("'{}'", escape_path(path)))
        .collect();
    views(&format!("[{}]", literals.join(",\n")))
}

/// `files` is an SQL expression: a glob, or a list of paths.
fn views(files: &str) -> String {
    // Hive partitioning makes a column of the `date=` in a file's path. It is the day of
    // `start_time`, and lets a query skip whole days.
    format!(
        "SET TimeZone = 'UTC';\n\n\
         CREATE OR REPLACE VIEW spans AS\n\
         SELECT * FROM read_parquet({files}, hive_partitioning = true);\n\n\
         {VIEWS}"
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
