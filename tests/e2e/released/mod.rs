//! Each release is a promise: a program written against it still compiles, and a script that
//! reads its JSON still works.
//!
//! These tests use documented items only, and pass against their release itself. Add to them, but
//! never change one to make it pass.

mod commands;
pub mod comparison;
mod features;
mod flags;
mod readers;
mod recorder;
mod recordings;
mod signatures;
mod taps;
mod traits;

use std::path::{Path, PathBuf};

use crate::support::{Sandbox, copy_files};

fn format_1_fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1")
}

/// A sandbox with its own copy of the format-1 fixtures, since reading a store recovers its
/// journals.
fn sandbox_with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_files(&format_1_fixtures(), &sandbox.path(""));
    sandbox
}
