//! Named state: the first value whole, then patches, and now and then a whole value again.

use mcp_trace_core::capture::Capture;
use mcp_trace_core::json::{MAX_DEPTH, Object};
use mcp_trace_core::record::Kind;
use mcp_trace_core::{names, units};
use mcp_trace_exporter::journal::Pressure;
use mcp_trace_exporter::system::lock;
use serde_json::Value;

use super::notes::{Note, Scope};
use mcp_trace_core::state::patch;

/// The most patches in a row, which bounds what one lost patch costs a reader.
const MAX_PATCHES: u32 = 200;
/// The most names whose last value a session remembers. Others are stored whole each time.
const MAX_NAMES: usize = 256;
/// A patch or a checkpoint wraps a value in up to this many more levels.
const WRAPPING: usize = 4;

#[derive(Default)]
pub(super) struct Tracked {
    value: Option<Value>,
    masked: bool,
    /// The level of the call that set the value, which a later checkpoint must respect.
    capture: Capture,
    /// Counts the rows for this name, so that a reader can tell when one is missing.
    version: u64,
    /// The number of patches since the last whole value. `None` if a reader cannot know the current value.
    patches: Option<u32>,
}

/// Replaces what is nested too deeply for the store by `null`. Returns whether there was any.
fn prune(value: &mut Value, levels: usize) -> bool {
    match value {
        Value::Object(_) | Value::Array(_) if levels == 0 => value.take() != Value::Null,
        Value::Object(members) => members
            .values_mut()
            .fold(false, |pruned, member| prune(member, levels - 1) | pruned),
        Value::Array(items) => items
            .iter_mut()
            .fold(false, |pruned, item| prune(item, levels - 1) | pruned),
        _ => false,
    }
}

impl Scope {
    pub(crate) fn state(&self, name: &str, mut value: Value) {
        self.session.sink.policy.remove_ignored_state(&mut value);
        let repaired = prune(&mut value, MAX_DEPTH - WRAPPING);
        let (name, whole) = (self.label(name), value.to_string());
        // The name goes first in the place of each value, so that a path can begin with it and a key can be it.
        let named = Object::default().json(&name, &whole).finish();
        let masked = self.mask(&named).and_then(|text| {
            serde_json::from_str::<serde_json::Map<_, _>>(&text)
                .ok()?
                .into_values()
                .next()
        });
        let (is_masked, whole) = masked
            .as_ref()
            .map_or((false, whole), |masked| (true, masked.to_string()));
        let value = masked.unwrap_or(value);

        let mut states = lock(&self.session.states);
        let mut unremembered = Tracked::default();
        let has_room = states.len() < MAX_NAMES || states.contains_key(&*name);
        let tracked = if has_room {
            states.entry(name.to_string()).or_default()
        } else {
            &mut unremembered
        };
        let kept = self.keeps_results();
        if tracked.value.as_ref() == Some(&value) && (tracked.patches.is_some() || !kept) {
            return;
        }
        let base = tracked
            .value
            .as_ref()
            .filter(|_| kept && tracked.patches.is_some_and(|count| count < MAX_PATCHES));
        let delta = base.map(|base| Value::from(patch::diff(base, &value)).to_string());
        // Where a patch is not shorter the whole value is better, unless both are small: a patch shows what changed.
        let delta = delta.filter(|delta| delta.len() < whole.len().max(1024));
        let data = match &delta {
            Some(delta) => Object::default().json("patch", delta).finish(),
            None => Object::default().json("value", whole).finish(),
        };
        tracked.version += 1;
        let given_up = self.note(Note {
            kind: Kind::State,
            name: &format!("state {}", units::prefix(&name, 256)),
            data: kept.then_some(&data),
            masked: is_masked,
            repaired,
            attributes: Some(
                &Object::default()
                    .json(names::STATE_VERSION, tracked.version)
                    .finish(),
            ),
        });
        let stored = kept && given_up == Pressure::None;
        tracked.patches = stored.then(|| delta.and(tracked.patches).map_or(0, |count| count + 1));
        (tracked.value, tracked.masked, tracked.capture) =
            (Some(value), is_masked, self.allowance.capture);
    }

    /// Writes a row that also holds the whole state.
    pub(super) fn checkpoint(&self, kind: Kind, name: &str, mut data: Object, mut masked: bool) {
        let mut states = lock(&self.session.states);
        let (kept, is_recording) = (self.keeps_results(), self.session.is_recording());
        let is_shown = |tracked: &Tracked| tracked.capture.keeps_results(is_recording);
        if kept {
            let (mut values, mut versions) = (Object::default(), Object::default());
            for (name, tracked, value) in states.iter().filter_map(|(name, tracked)| {
                Some((
                    name,
                    tracked,
                    tracked.value.as_ref().filter(|_| is_shown(tracked))?,
                ))
            }) {
                values.json(name, value);
                versions.json(name, tracked.version);
                masked |= tracked.masked;
            }
            data.json("state", values.finish())
                .json("versions", versions.finish());
        }
        let data = data.finish();
        let data = self.allowance.keeps_content().then_some(data.as_str());
        if self.note(Note {
            kind,
            name,
            data,
            masked,
            ..Note::default()
        }) == Pressure::None
            && kept
        {
            states
                .values_mut()
                .filter(|tracked| is_shown(tracked))
                .for_each(|tracked| tracked.patches = Some(0));
        }
    }
}
