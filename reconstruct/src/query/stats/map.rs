//! A look-up by name that is cheap enough to be done for every call.

use std::collections::HashMap;

/// Like `map.entry(key).or_default()`, but it copies the key only when that is new.
pub(super) fn get_or_add<'a, V: Default>(map: &'a mut HashMap<String, V>, key: &str) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert(key.into(), V::default());
    }
    map.get_mut(key).expect("the key is in the map")
}
