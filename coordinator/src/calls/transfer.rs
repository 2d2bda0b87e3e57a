//! The calls that fetch a job's uploads and store a task's output.

use muster_messages::call::{Answer, AttemptStatus};
use muster_messages::failure::{Code, Failure, describe};
use muster_messages::job::Job;
use muster_messages::task::Attempt;
use muster_messages::transfer::{PART_BYTES, PartId};
use muster_messages::value::TransferId;

use super::context::{CallContext, empty_answer, superseded};
use crate::error::Error;
use crate::kinds;
use crate::store::Owner;

impl CallContext<'_> {
    /// Returns a part of one of the job's own uploads.
    pub(super) async fn fetch_upload(&self, id: &PartId) -> Result<Answer, Error> {
        let is_own = kinds::has_upload(&self.view.record().job, self.index, &id.transfer);
        if !is_own || !self.is_working().await? {
            return Ok(superseded());
        }
        Ok(Answer {
            part: self.handler.transfers.get(id).await?,
            ..empty_answer(AttemptStatus::Working)
        })
    }

    /// Stores a part of the attempt's output. The answer has an objection if that fails.
    pub(super) async fn store_output(&self, part: u64, bytes: Vec<u8>) -> Result<Answer, Error> {
        if !self.is_working().await? {
            return Ok(superseded());
        }
        let mut answer = empty_answer(AttemptStatus::Working);
        if let Err(failure) = self.store_output_part(part, bytes).await {
            answer.objections.push(failure);
        }
        Ok(answer)
    }

    async fn store_output_part(&self, part: u64, bytes: Vec<u8>) -> Result<(), Failure> {
        let id = self.output_part_id(part, bytes.len())?;
        let owner = Owner::Task(self.view.record().task_id(self.index));
        let stored = self.handler.transfers.put_owned(&id, bytes, &owner).await;
        stored.map_err(|error| {
            let fix = "check that NATS JetStream has free storage, then run the job again";
            Failure::new(Code::STORE_UNAVAILABLE, describe(&error), fix)
        })
    }

    /// Returns the id under which a part of this size is stored, unless it is past the limits.
    fn output_part_id(&self, part: u64, bytes: usize) -> Result<PartId, Failure> {
        let job = self.view.record();
        if let Job::Exec(_) = *job.job {
            let task = self.view.task(self.index);
            return self.handler.kinds.outputs.id_for(&job, &task, part, bytes);
        }
        if kinds::output_limit(&job.job).is_none_or(|limit| part > last_part_within(limit)) {
            return Err(Failure::new(
                Code::TRANSFER_LOST,
                "the output exceeds the job's size limit",
                "run the job again with a smaller selection",
            ));
        }

        let attempt = Attempt {
            task: job.task_id(self.index),
            number: self.caller.attempt,
        };
        let transfer = TransferId::of(attempt);
        Ok(PartId { transfer, part })
    }
}

/// Returns the highest part number that `bytes` of output can need.
fn last_part_within(bytes: u64) -> u64 {
    /// JSON writes a control character as `\u0000`.
    const WORST_JSON_GROWTH: u64 = 6;
    const SPARE_PARTS: u64 = 16;

    bytes * WORST_JSON_GROWTH / PART_BYTES as u64 + SPARE_PARTS
}
