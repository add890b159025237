//! A look-up by name that is cheap enough to be done for every call.

use std::collections::HashMap;

/// Values by their names. A file has a session's calls together, so a name is mostly the one that was
/// asked for last, and that takes no hash.
#[derive(Default)]
pub(super) struct ByName<V> {
    entries: Vec<(String, V)>,
    positions: HashMap<String, usize>,
    latest: usize,
}

impl<V: Default> ByName<V> {
    pub(super) fn get_or_add(&mut self, name: &str) -> &mut V {
        let latest = self.entries.get(self.latest);
        if latest.is_none_or(|(latest_name, _)| latest_name != name) {
            self.latest = self.position_of(name);
        }
        let (_, value) = &mut self.entries[self.latest];
        value
    }

    fn position_of(&mut self, name: &str) -> usize {
        if let Some(&position) = self.positions.get(name) {
            return position;
        }
        let position = self.entries.len();
        self.positions.insert(name.into(), position);
        self.entries.push((name.into(), V::default()));
        position
    }

    /// Each name with its value.
    pub(super) fn entries(&mut self) -> &mut [(String, V)] {
        &mut self.entries
    }
}
