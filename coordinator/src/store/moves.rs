//! The former addresses of nodes' machines. A host record can't hold them, since released clients
//! read it.

use muster_messages::host::HostRecord;
use muster_messages::task::TaskId;
use muster_messages::value::Address;

use super::kv::Kv;
use crate::decide::relocation::Moves;
use crate::error::Error;

/// A handle on the stored moves.
#[derive(Clone)]
pub(crate) struct MoveRecords {
    kv: Kv,
}

fn key(record: &HostRecord) -> String {
    format!("moved.{}.{}", record.cluster_uid, record.machine.name)
}

impl MoveRecords {
    pub(crate) fn new(kv: Kv) -> Self {
        Self { kv }
    }

    pub(crate) async fn of(&self, record: &HostRecord) -> Result<Moves, Error> {
        Ok(self.kv.get(&key(record)).await?.value.unwrap_or_default())
    }

    /// Notes that `task` has followed the record's machine away from `from`.
    pub(crate) async fn add(
        &self,
        record: &HostRecord,
        from: &Address,
        task: &TaskId,
    ) -> Result<(), Error> {
        let change = |moves: Option<&Moves>| {
            let moves = moves.cloned().unwrap_or_default();
            Some(moves.after(from, task.clone()))
        };
        self.kv.modify(&key(record), change).await?;
        Ok(())
    }

    pub(crate) async fn delete(&self, record: &HostRecord) -> Result<(), Error> {
        self.kv.remove(&key(record)).await
    }
}
