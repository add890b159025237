//! The shape of the source: which part may import which.
//!
//! A *part* is a folder or a file directly in a crate's `src`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const CRATES: [&str; 5] = ["core", "exporter", "layer", "reconstruct", "cli"];

/// The parts that each part imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_crate_has_a_circle_of_imports() {
    for name in CRATES {
        let imports = imports_of(name);
        assert!(imports.values().any(|used| !used.is_empty()));
        assert_eq!(find_circle(&imports), None, "in {name}/src");
    }
}

#[test]
fn only_the_pipeline_knows_both_outputs() {
    let imports = imports_of("exporter");

    for output in ["store", "otlp"] {
        assert!(imports["pipeline"].contains(output));
        assert!(!imports["journal"].contains(output));
    }
    assert!(!imports["store"].contains("otlp"));
    assert!(!imports["otlp"].contains("store"));
}

#[test]
fn the_pure_parts_use_no_file_socket_clock_or_thread() {
    let effects = [
        "std::env",
        "std::fs",
        "std::net",
        "std::process",
        "std::thread",
        "std::time::SystemTime",
        "Instant::now",
        "system::now",
    ];
    let pure_folders = ["core/src", "layer/src/pairing", "reconstruct/src/session"];

    for folder in pure_folders {
        for file in source_files(&workspace().join(folder)) {
            for path in paths_in_file(&file) {
                let is_effect = effects.iter().any(|effect| path.starts_with(effect));
                assert!(!is_effect, "{} uses {path}", file.display());
            }
        }
    }
}

#[test]
fn every_file_that_the_architecture_page_names_exists() {
    let page = fs::read_to_string(workspace().join("docs/architecture.md")).unwrap();
    let code_spans = page.split('`').skip(1).step_by(2);
    let files: Vec<_> = code_spans.filter(|span| span.contains("/src/")).collect();

    assert!(!files.is_empty());
    for file in files {
        assert!(workspace().join(file).exists(), "{file}");
    }
}

/// That SDK is not among the layer's dependencies, so rustdoc cannot compile the example itself.
#[test]
fn the_example_for_rust_mcp_sdk_is_that_of_a_server_which_is_compiled() {
    let read = |file| fs::read_to_string(workspace().join(file)).unwrap();
    let source = read("layer/src/rust_mcp_sdk.rs");
    let example = source.split("```").nth(1).unwrap();
    let example = example.strip_prefix("ignore").unwrap();

    let in_a_function = example.trim_end_matches("/// ").replace("/// ", "    ");
    assert!(read("tests/servers/rust-mcp-sdk/main.rs").contains(&in_a_function));
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let paths = paths_in_text(
        "// crate::comment
        use crate::{a::{One, Two}, b};
        fn f() { println!(\"crate::text {}\", crate::c::three()); }
        mod tests { use crate::d; }",
    );
    let own_paths: Vec<_> = paths
        .iter()
        .filter_map(|path| path.strip_prefix("crate::"))
        .collect();
    assert_eq!(own_paths, ["a::One", "a::Two", "b", "c::three"]);

    let mut imports = Imports::new();
    for (part, used) in [("a", "b"), ("b", "c"), ("c", "b")] {
        imports.entry(part.into()).or_default().insert(used.into());
    }
    assert_eq!(find_circle(&imports).unwrap(), "b -> c -> b");
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn imports_of(crate_name: &str) -> Imports {
    let mut files_of_part = BTreeMap::new();
    for entry in fs::read_dir(workspace().join(crate_name).join("src")).unwrap() {
        let path = entry.unwrap().path();
        let part = path.file_stem().unwrap().to_str().unwrap().to_owned();
        files_of_part.insert(part, source_files(&path));
    }

    let mut imports = Imports::new();
    for (part, files) in &files_of_part {
        let used_parts = imports.entry(part.clone()).or_default();
        for file in files {
            for used in names_taken_from_root(file) {
                // A name that the root re-exports would hide which part is meant.
                assert!(
                    files_of_part.contains_key(&used),
                    "{} takes {used} from the crate's root; name its module",
                    file.display()
                );
                used_parts.insert(used);
            }
        }
        used_parts.remove(part);
    }
    imports
}

/// Whatever follows `crate::` in a file.
fn names_taken_from_root(file: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for path in paths_in_file(file) {
        let mut segments = path.split("::");
        if segments.next() == Some("crate")
            && let Some(name) = segments.next()
        {
            names.insert(name.to_owned());
        }
    }
    // Rust puts an exported macro at the root, wherever it is written.
    names.remove("bail");
    names
}

/// One circle, such as `a -> b -> a`, if there is any.
fn find_circle(imports: &Imports) -> Option<String> {
    imports
        .keys()
        .find_map(|part| follow_imports(imports, part, &mut Vec::new()))
}

fn follow_imports<'a>(
    imports: &'a Imports,
    part: &'a str,
    trail: &mut Vec<&'a str>,
) -> Option<String> {
    if let Some(first) = trail.iter().position(|earlier| *earlier == part) {
        return Some(format!("{} -> {part}", trail[first..].join(" -> ")));
    }

    trail.push(part);
    for used in &imports[part] {
        if let Some(circle) = follow_imports(imports, used, trail) {
            return Some(circle);
        }
    }
    trail.pop();
    None
}

/// The Rust files at or beneath a path, without those that hold only tests.
fn source_files(path: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            files.extend(source_files(&entry.unwrap().path()));
        }
    } else if path.extension() == Some("rs".as_ref()) && !path.ends_with("tests.rs") {
        files.push(path.to_owned());
    }
    files
}

fn paths_in_file(file: &Path) -> Vec<String> {
    paths_in_text(&fs::read_to_string(file).unwrap())
}

/// Every path in the code outside `mod tests`, with `a::{b, c}` spelled out as `a::b` and `a::c`.
fn paths_in_text(source: &str) -> Vec<String> {
    let mut paths = Vec::new();
    collect_paths(source.parse().unwrap(), "", &mut paths);
    paths
}

fn collect_paths(tokens: TokenStream, prefix: &str, paths: &mut Vec<String>) {
    // The path that is being read, which may end in its separator.
    let mut path = String::new();

    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => path.push(':'),
            TokenTree::Ident(name) if path.ends_with("::") => path += &name.to_string(),
            TokenTree::Ident(name) => {
                finish_path(&mut path, paths);
                path = format!("{prefix}{name}");
            }
            TokenTree::Group(group) if path.ends_with("::") => {
                collect_paths(group.stream(), &path, paths);
                path.clear();
            }
            TokenTree::Group(group) => {
                let is_test_module = path == "tests" && group.delimiter() == Delimiter::Brace;
                finish_path(&mut path, paths);
                if !is_test_module {
                    collect_paths(group.stream(), "", paths);
                }
            }
            _ => finish_path(&mut path, paths),
        }
    }
    finish_path(&mut path, paths);
}

fn finish_path(path: &mut String, paths: &mut Vec<String>) {
    if path.contains("::") {
        paths.push(path.clone());
    }
    path.clear();
}
