//! The text of `scan`: a line for each place, and none of the values.

use std::collections::BTreeSet;

use mcp_trace_reconstruct::query::secrets::{FoundSecret, SecretPlace};
use mcp_trace_reconstruct::text::clean;

pub(crate) fn list(found: &BTreeSet<FoundSecret>) -> String {
    let mut text = String::new();
    let mut last_session = None;
    for secret in found {
        let rules = clean(&secret.rules.join(", ")).to_string();
        match &secret.place {
            SecretPlace::Row {
                session,
                step,
                name,
                column,
                ..
            } => {
                if last_session.replace(session) != Some(session) {
                    text += &format!("session {}\n", clean(session));
                }
                let step = step.map(|step| step.to_string()).unwrap_or_default();
                text += &format!("{step:>6}  {}, in {column}: {rules}\n", clean(name));
            }
            SecretPlace::Line { file, line } => {
                text += &format!("{}, line {line}: {rules}\n", clean(file));
            }
        }
    }
    text
}
