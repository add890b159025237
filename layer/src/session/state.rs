//! Named state: the first value whole, then patches, and now and then a whole value again.

use std::collections::BTreeMap;
use std::time::Instant;

use mcp_trace_core::capture::{Capture, ContentKind};
use mcp_trace_core::json::{self, MAX_DEPTH, Object, Outline};
use mcp_trace_core::path::Segment;
use mcp_trace_core::record::Kind;
use mcp_trace_core::redact::RuleNames;
use mcp_trace_core::state::{patch, stored};
use mcp_trace_core::{names, units};
use mcp_trace_exporter::system::lock;
use serde::Serialize;

use super::scope::{DataRow, SessionScope};

/// The most patches in a row, which bounds what one lost patch costs a reader.
const MAX_PATCHES: u32 = 200;
/// The most names whose last value a session remembers. Others are stored whole each time.
const MAX_NAMES: usize = 256;
/// The most of a state's name that goes into the name of its row.
const MAX_NAME_BYTES_IN_ROW: usize = 256;
/// A patch or a checkpoint wraps a value in up to this many more levels.
const WRAPPING_LEVELS: usize = 4;
const MAX_LEVELS: usize = MAX_DEPTH - WRAPPING_LEVELS;
/// A patch below this size is stored even if the whole value is shorter: it shows what changed.
const SMALL_PATCH_BYTES: usize = 1024;

/// Records a value of the state with this name, unless it is the value that was recorded last.
/// It is looked at only if it may be stored, now or when a recording starts. Returns false if it then
/// has no JSON form.
pub(crate) fn record(scope: &SessionScope, name: &str, value: &(impl Serialize + ?Sized)) -> bool {
    let name = scope.mask_label(name).content;
    if !scope.allowance.capture.keeps(ContentKind::State, || true) {
        with_tracked(scope, &name, |tracked| tracked.forget(scope, &name));
        return true;
    }
    let Some(json) = scope.context().policy.state_as_json(value) else {
        return false;
    };
    if let Some(new) = StorableValue::new(scope, &name, json) {
        with_tracked(scope, &name, |tracked| tracked.update(scope, &name, new));
    }
    true
}

fn with_tracked(scope: &SessionScope, name: &str, work: impl FnOnce(&mut TrackedState)) {
    let mut states = lock(&scope.session.states);
    let mut untracked = TrackedState::default();
    work(states.find_or_add(name).unwrap_or(&mut untracked));
}

/// A value without its ignored parts, its secrets, and what is nested too deeply.
struct StorableValue {
    json: Outline,
    masked_by: RuleNames,
    is_repaired: bool,
}

impl StorableValue {
    fn new(scope: &SessionScope, name: &str, mut json: String) -> Option<Self> {
        let mut masked_by = RuleNames::default();
        // The name counts as a key, so that a rule's path can begin with it, and a state that is
        // itself called `password` is masked.
        let place = [Segment::Key(name.to_owned())];
        if let Some(masked) = scope.context().redactor.mask_json_at(&place, &json) {
            json = masked.content;
            masked_by = masked.rules;
        }

        let mut json = Outline::new(json, MAX_LEVELS)?;
        let is_repaired = json.depth() > MAX_LEVELS;
        if is_repaired {
            let cut = json::repair_to_depth(json.text().as_bytes(), MAX_LEVELS)?;
            json = Outline::new(cut, MAX_LEVELS)?;
        }
        Some(Self {
            json,
            masked_by,
            is_repaired,
        })
    }
}

/// What a session remembers of one name.
#[derive(Default)]
struct TrackedState {
    value: Option<Outline>,
    masked_by: RuleNames,
    /// The level of the call that set the value, which a later checkpoint must respect.
    capture: Capture,
    /// Counts the rows for this name, so that a reader can tell when one is missing.
    version: u64,
    /// The number of patches since the last whole value. `None` if the current value is not in the
    /// store, so that a reader could not apply a patch to it.
    patches_since_whole: Option<u32>,
}

impl TrackedState {
    /// Writes the row for a new value, and remembers the value.
    fn update(&mut self, scope: &SessionScope, name: &str, new: StorableValue) {
        let is_kept = scope.keeps(ContentKind::State);
        let old = self.value.as_ref();
        let operations = old.map(|old| patch::make(old, &new.json, Instant::now));
        let is_unchanged = operations.as_ref().is_some_and(Vec::is_empty);
        // An unchanged value is news if it was left out last time and can be stored now.
        let is_missing_from_store = is_kept && self.patches_since_whole.is_none();
        if is_unchanged && !is_missing_from_store {
            return;
        }

        let whole = new.json.text();
        let patch = operations.and_then(|operations| self.patch_to_store(operations, whole));
        let data = is_kept.then(|| match &patch {
            Some(patch) => Object::default().json(stored::PATCH, patch).finish(),
            None => Object::default().json(stored::VALUE, whole).finish(),
        });
        self.masked_by = new.masked_by;
        let is_written = self.write_row(scope, name, data.as_deref(), new.is_repaired);

        self.patches_since_whole = if !is_kept || !is_written {
            None
        } else if patch.is_some() {
            self.patches_since_whole.map(|count| count + 1)
        } else {
            Some(0)
        };
        self.value = Some(new.json);
        self.capture = scope.allowance.capture;
    }

    /// Writes the row for a value that nobody has looked at, and which may be another.
    fn forget(&mut self, scope: &SessionScope, name: &str) {
        *self = Self {
            version: self.version,
            ..Self::default()
        };
        self.write_row(scope, name, None, false);
    }

    /// Returns whether the journal took it whole.
    fn write_row(
        &mut self,
        scope: &SessionScope,
        name: &str,
        data: Option<&str>,
        is_repaired: bool,
    ) -> bool {
        self.version += 1;
        let mut attributes = Object::default();
        attributes.json(names::STATE_VERSION, self.version);
        scope.write_data_row(DataRow {
            kind: Kind::State,
            name: &stored::row_name(units::prefix(name, MAX_NAME_BYTES_IN_ROW)),
            attributes,
            json: data,
            masked_by: &self.masked_by,
            is_repaired,
        })
    }

    /// The patch as JSON. `None` where the whole value should be stored.
    fn patch_to_store(&self, operations: Vec<String>, whole: &str) -> Option<String> {
        if self.patches_since_whole? >= MAX_PATCHES {
            return None;
        }
        let patch = format!("[{}]", operations.join(","));
        let is_worthwhile = patch.len() < whole.len() || patch.len() < SMALL_PATCH_BYTES;
        is_worthwhile.then_some(patch)
    }

    fn may_be_in_checkpoint(&self, is_recording: bool) -> bool {
        self.capture.keeps(ContentKind::State, || is_recording)
    }
}

/// The latest value of each of a session's states.
#[derive(Default)]
pub(super) struct TrackedStates {
    by_name: BTreeMap<String, TrackedState>,
}

/// All states at once, for a checkpoint.
pub(super) struct WholeState {
    /// A JSON object with the value of each name.
    pub(super) values: String,
    /// A JSON object with the version of each name.
    pub(super) versions: String,
    pub(super) masked_by: RuleNames,
}

impl TrackedStates {
    /// `None` for a new name that there is no room for.
    fn find_or_add(&mut self, name: &str) -> Option<&mut TrackedState> {
        if self.by_name.len() >= MAX_NAMES {
            return self.by_name.get_mut(name);
        }
        Some(self.by_name.entry(name.to_owned()).or_default())
    }

    pub(super) fn whole(&self, is_recording: bool) -> WholeState {
        let mut values = Object::default();
        let mut versions = Object::default();
        let mut masked_by = RuleNames::default();

        for (name, tracked) in &self.by_name {
            if tracked.may_be_in_checkpoint(is_recording)
                && let Some(value) = &tracked.value
            {
                values.json(name, value.text());
                versions.json(name, tracked.version);
                masked_by.extend(&tracked.masked_by);
            }
        }

        WholeState {
            values: values.finish(),
            versions: versions.finish(),
            masked_by,
        }
    }

    /// Notes that what [`Self::whole`] gave is in the store, so that patches can build on it.
    pub(super) fn note_stored_whole(&mut self, is_recording: bool) {
        for tracked in self.by_name.values_mut() {
            if tracked.may_be_in_checkpoint(is_recording) {
                tracked.patches_since_whole = Some(0);
            }
        }
    }
}
