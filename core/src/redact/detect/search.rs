//! Goes from anchor to anchor, and gives the stretch around each to the rule that it is for.

use super::anchors::{Anchor, AnchorKind, Anchors};
use super::finding::{Finding, MARGIN_BYTES};
use super::keys::{Key, KeyNames};
use super::stretch::Stretch;
use super::words::Spelling;
use super::{commands, notation, pairs, pem, schemes, shapes, urls, values};
use crate::names::MASK;
use crate::redact::edit::Edits;
use crate::redact::form::Form;

/// How much of the text behind an anchor a rule can see, at the least.
const LOOK_AHEAD_BYTES: usize = 320;
/// Anchors this close behind another are read in the same stretch.
const SHARED_BYTES: usize = 64;
/// A secret may lie ahead of later anchors, as a pair's value does. No more than these do at once.
const MAX_OPEN_FINDINGS: usize = 8;

/// One search through one text.
pub(super) struct Search<'a> {
    pub(super) anchors: &'a Anchors,
    pub(super) names: KeyNames<'a>,
    pub(super) exempt: &'a [Spelling],
    pub(super) form: Form,
}

impl Search<'_> {
    #[inline]
    pub(super) fn run(&self, text: &[u8], edits: &mut Edits) {
        let mut searched_to = 0;
        self.anchors.for_each(text, |anchor| {
            if anchor.end > searched_to && anchor.is_promising(text) {
                searched_to = self.search_from(text, anchor.start, edits);
            }
        });
    }

    /// Reads the stretch around an anchor. Returns the position up to which the text is done with.
    #[inline(never)]
    fn search_from(&self, text: &[u8], anchor: usize, edits: &mut Edits) -> usize {
        let mut ahead = SHARED_BYTES + LOOK_AHEAD_BYTES;
        loop {
            let stretch = Stretch::around(text, anchor, ahead, self.form);
            let findings = self.findings_in(&stretch);

            let may_go_on = |finding: &Finding| finding.end() + MARGIN_BYTES > stretch.len();
            if stretch.reaches_end() || !findings.iter().any(may_go_on) {
                let masked_to = add_edits(text, &stretch, findings, edits);
                return masked_to.max(stretch.original_start(last_anchor_in(&stretch)));
            }
            // Growing by a factor keeps the work of all the tries together linear.
            ahead = stretch.len().saturating_mul(4);
        }
    }

    fn findings_in(&self, stretch: &Stretch) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        let mut last_key_end = 0;

        let anchors = stretch.first_anchor()..last_anchor_in(stretch);
        self.anchors
            .for_each_in(stretch.bytes(), anchors, |anchor| {
                // A secret may itself contain something like `password=`. That is no key, and taking
                // it for one would mask the innocent text behind the secret.
                let mut latest = findings.iter().rev().take(MAX_OPEN_FINDINGS);
                if latest.any(|finding| finding.covers(anchor.start)) {
                    return;
                }
                let mut finding = self.find_by_value(stretch, anchor);
                // A name such as `SECRET_KEY` has several anchors, and is read once.
                if let Some(key) = self.key_at(stretch, anchor)
                    && key.end > last_key_end
                {
                    last_key_end = key.end;
                    finding = find_by_key(stretch, &key);
                }
                findings.extend(finding);
            });
        findings
    }

    fn find_by_value(&self, stretch: &Stretch, anchor: Anchor) -> Option<Finding> {
        let finding = match anchor.kind {
            AnchorKind::Shape => shapes::find(stretch, anchor.start),
            AnchorKind::Url => urls::find(stretch, anchor.start),
            AnchorKind::Pem => pem::find(stretch, anchor.start),
            AnchorKind::Scheme => schemes::find(stretch, anchor.start),
            AnchorKind::Command => commands::find(stretch, anchor.start),
            AnchorKind::Key | AnchorKind::AddedKey | AnchorKind::Escape => None,
        }?;
        let is_exempt = |name: &Spelling| name.is_all_of(finding.rule.as_bytes());
        if self.exempt.iter().any(is_exempt) {
            return None;
        }
        Some(finding)
    }

    fn key_at<'a>(&self, stretch: &'a Stretch, anchor: Anchor) -> Option<Key<'a>> {
        let is_of_key = matches!(anchor.kind, AnchorKind::Key | AnchorKind::AddedKey);
        // A tool's definition describes credentials, and has none behind its keys.
        if !is_of_key || self.form == Form::Schemas {
            return None;
        }
        let key = self.names.key_at(stretch, anchor.start..anchor.end)?;
        if key.is_among(self.exempt) {
            return None;
        }
        Some(key)
    }
}

fn find_by_key(stretch: &Stretch, key: &Key<'_>) -> Option<Finding> {
    let slot = pairs::slot_of_pair(stretch, key).or_else(|| notation::slot_behind(stretch, key))?;
    let secrets = values::secrets_in(stretch, key, slot);
    if secrets.is_empty() {
        return None;
    }
    Some(Finding {
        rule: key.rule_name(),
        secrets,
    })
}

/// An anchor behind this position has too little of the stretch behind it, and is left to the next.
fn last_anchor_in(stretch: &Stretch) -> usize {
    if stretch.reaches_end() {
        stretch.len()
    } else {
        stretch.len() - LOOK_AHEAD_BYTES
    }
}

/// Returns where in the original the last secret ends.
fn add_edits(text: &[u8], stretch: &Stretch, findings: Vec<Finding>, edits: &mut Edits) -> usize {
    let mut masked_to = 0;
    for finding in findings {
        for secret in finding.secrets {
            let range = stretch.original(secret.range);
            masked_to = masked_to.max(range.end);
            match secret.quote_to_copy {
                Some(at) => {
                    let quote = String::from_utf8_lossy(&text[stretch.original(at..at + 1)]);
                    edits.replace(range, format!("{quote}{MASK}{quote}"), &finding.rule);
                }
                None => edits.replace(range, MASK, &finding.rule),
            }
        }
    }
    masked_to
}
