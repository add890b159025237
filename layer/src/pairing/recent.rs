//! A map that forgets its older entries.

use std::collections::HashMap;
use std::hash::Hash;

const GENERATION_ENTRIES: usize = 1024;

/// Holds at least its latest [`GENERATION_ENTRIES`] entries, and at most twice as many.
pub(crate) struct RecentMap<K, V> {
    newer: HashMap<K, V>,
    older: HashMap<K, V>,
}

impl<K, V> Default for RecentMap<K, V> {
    fn default() -> Self {
        Self {
            newer: HashMap::new(),
            older: HashMap::new(),
        }
    }
}

impl<K: Hash + Eq, V> RecentMap<K, V> {
    pub(crate) fn insert(&mut self, key: K, value: V) {
        if self.newer.len() >= GENERATION_ENTRIES {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_entries_stay_and_the_oldest_go() {
        let count = 2 * GENERATION_ENTRIES + 1;
        let mut map = RecentMap::default();
        for key in 0..count {
            map.insert(key, ());
        }

        assert!(map.get(&0).is_none());
        for key in count - GENERATION_ENTRIES..count {
            assert!(map.get(&key).is_some());
        }
    }
}
