//! DuckDB views over a store.

use std::path::Path;

const VIEWS: &str = include_str!("views.sql");

/// A path as DuckDB's string literal, with what it would take for a glob made literal too.
fn literal(path: &Path) -> String {
    let escape = |c: char| {
        if "*?[".contains(c) {
            format!("[{c}]")
        } else if c == '\'' {
            "''".into()
        } else {
            c.into()
        }
    };
    path.to_string_lossy().chars().map(escape).collect()
}

fn views(files: &str) -> String {
    // The date in the path is that of `start_time`, and lets a query skip whole days.
    format!(
        "SET TimeZone = 'UTC';\n\nCREATE OR REPLACE VIEW spans AS\nSELECT * FROM read_parquet({files}, hive_partitioning = true);\n\n{VIEWS}"
    )
}

/// Views over whatever files the store has when they are queried.
pub fn views_of_store(dir: &Path) -> String {
    views(&format!("'{}/spans/*/*.parquet'", literal(dir)))
}

/// Views over exactly these files.
pub fn views_of_files<'a>(files: impl Iterator<Item = &'a Path>) -> String {
    views(&format!(
        "[{}]",
        files
            .map(|path| format!("'{}'", literal(path)))
            .collect::<Vec<_>>()
            .join(",\n")
    ))
}
