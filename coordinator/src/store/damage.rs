//! Remembers the records that could not be read, so that `doctor` can name them.
//!
//! An unreadable record is skipped, and fails only what needs it. It stays where it is, since a
//! newer coordinator may be able to read it.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Damage;

/// Bounds the memory, and the length of `doctor`'s reply.
pub(super) const MAX_REPORTED: usize = 100;

/// The unreadable records that this coordinator has found. Clones share one log.
#[derive(Clone, Default)]
pub(super) struct DamageLog {
    by_key: Arc<Mutex<BTreeMap<String, DamagedRevision>>>,
}

/// One revision of a key that can't be read.
#[derive(Clone)]
pub(super) struct DamagedRevision {
    pub(super) damage: Damage,
    pub(super) revision: u64,
}

impl DamageLog {
    /// Adds a record, and logs a warning the first time.
    pub(super) fn add(&self, damage: &Damage, revision: u64) {
        let mut by_key = self.by_key.lock();
        if by_key.len() >= MAX_REPORTED && !by_key.contains_key(&damage.key) {
            return;
        }

        let entry = DamagedRevision {
            damage: damage.clone(),
            revision,
        };
        if by_key.insert(damage.key.clone(), entry).is_none() {
            tracing::warn!("{damage}");
        }
    }

    pub(super) fn remove(&self, key: &str) {
        self.by_key.lock().remove(key);
    }

    pub(super) fn list(&self) -> Vec<DamagedRevision> {
        self.by_key.lock().values().cloned().collect()
    }
}
