//! Stores the encrypted output of commands, and reads it back.
//!
//! All output of a job is one transfer, so a client follows any number of hosts with one cursor.

use muster_bus::{SealingKey, Signer};
use muster_messages::api::output::OutputChunk;
use muster_messages::exec::{OutputPart, OutputProgress};
use muster_messages::failure::{Code, Failure};
use muster_messages::transfer::PartId;
use muster_messages::value::TransferId;
use muster_messages::wire;

use super::coordinator_key;
use crate::decide::{JobRecord, TaskRecord};
use crate::error::Error;
use crate::store::Transfers;

/// It is more than the targets of any job.
const MAX_TARGETS: u64 = 1 << 24;
/// The room that a part needs beside its text.
const PART_OVERHEAD: usize = 1024;

/// A handle on the output of commands.
#[derive(Clone)]
pub(crate) struct CommandOutputs {
    transfers: Transfers,
    key: SealingKey,
    /// A secret that goes into each transfer's id, so that no user can upload a part of an output.
    salt: String,
}

/// One run of a task's command. It is part of each part's number, so no agent can choose it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Run {
    index: usize,
    number: u32,
}

impl Run {
    fn of(task: &TaskRecord) -> Self {
        Self {
            index: task.status.index,
            number: task.retried_after(),
        }
    }

    fn from_part_number(part: u64) -> Self {
        let run = part / OutputPart::MAX_COUNT;
        Self {
            index: (run % MAX_TARGETS) as usize,
            number: (run / MAX_TARGETS) as u32,
        }
    }

    fn part_number(self, position: u64) -> u64 {
        let run = u64::from(self.number) * MAX_TARGETS + self.index as u64;
        run * OutputPart::MAX_COUNT + position
    }
}

impl CommandOutputs {
    pub(crate) fn new(signer: &Signer, transfers: Transfers) -> Self {
        Self {
            transfers,
            key: coordinator_key(signer),
            salt: signer.derive_key(b"muster output id\0").private(),
        }
    }

    /// Returns the id under which a task's part is stored, unless the part is past the limits.
    pub(crate) fn id_for(
        &self,
        job: &JobRecord,
        task: &TaskRecord,
        position: u64,
        bytes: usize,
    ) -> Result<PartId, Failure> {
        if position >= OutputPart::MAX_COUNT || bytes > OutputPart::MAX_BYTES + PART_OVERHEAD {
            return Err(Failure::new(
                Code::TRANSFER_LOST,
                "the output exceeds the job's size limit",
                "have the command write its output to a file",
            ));
        }
        Ok(self.part_id(job, task, position))
    }

    /// Returns how much output the attempts of a task have stored.
    pub(crate) async fn progress(
        &self,
        job: &JobRecord,
        task: &TaskRecord,
    ) -> Result<OutputProgress, Error> {
        let mut progress = OutputProgress::default();

        // The parts have no gaps, so a binary search finds the last one.
        let mut absent = OutputPart::MAX_COUNT;
        while progress.parts < absent {
            let position = progress.parts.midpoint(absent);
            let id = self.part_id(job, task, position);
            match self.transfers.get(&id).await? {
                Some(bytes) => {
                    progress = self.open(&bytes).map_or(progress, |part| part.progress);
                    progress.parts = position + 1;
                }
                None => absent = position,
            }
        }
        Ok(progress)
    }

    /// Returns the job's first output at or after the stream's position `from`, with the position
    /// after it. The chunk does not have its target's name yet.
    pub(crate) async fn next(
        &self,
        job: &JobRecord,
        from: u64,
    ) -> Result<Option<(OutputChunk, u64)>, Error> {
        let found = self.transfers.next(&self.transfer_of(job), from).await?;
        let Some((position, (id, bytes))) = found else {
            return Ok(None);
        };
        let run = Run::from_part_number(id.part);

        let mut chunk = OutputChunk::default();
        chunk.index = run.index;
        chunk.run = run.number;
        // What can't be decrypted gives an empty chunk, so that one site can't block the others.
        let part = self.open(&bytes).unwrap_or_default();
        chunk.stdout = part.stdout;
        chunk.stderr = part.stderr;
        chunk.exit_status = part.progress.exit_status;
        chunk.truncated = part.progress.is_truncated;
        Ok(Some((chunk, position + 1)))
    }

    /// Returns the job's transfer. The job's id is not enough, since an idempotency key repeats it.
    fn transfer_of(&self, job: &JobRecord) -> TransferId {
        let created = job.created.as_millisecond();
        TransferId::of(format!("{}-{created}-{}", job.id, self.salt))
    }

    fn part_id(&self, job: &JobRecord, task: &TaskRecord, position: u64) -> PartId {
        PartId {
            transfer: self.transfer_of(job),
            part: Run::of(task).part_number(position),
        }
    }

    fn open(&self, bytes: &[u8]) -> Option<OutputPart> {
        wire::decode(&self.key.open_bytes(bytes).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parts_number_says_which_run_of_which_target_it_is_from() {
        for (index, number) in [(0, 0), (1, 0), (0, 1), (199_999, 2_500)] {
            let run = Run { index, number };
            for position in [0, OutputPart::MAX_COUNT - 1] {
                assert_eq!(Run::from_part_number(run.part_number(position)), run);
            }
        }
    }
}
