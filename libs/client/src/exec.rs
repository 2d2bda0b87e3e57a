//! Keeps the command of an `Exec` job and its output encrypted on their way through NATS.

use muster_bus::SealingKey;
use muster_messages::api::RequestKind;
use muster_messages::api::output::{OutputPage, RECIPIENT_HEADER, SealKey};
use muster_messages::job::Job;
use muster_messages::value::{JobId, Period};

use crate::client::Client;
use crate::error::Result;
use crate::jobs::job_request;
use crate::request::Request;

impl Client {
    /// Encrypts the command of an `Exec` job to the coordinator. Other jobs are unchanged.
    pub async fn seal_command(&self, job: &mut Job) -> Result<()> {
        let Job::Exec(exec) = job else {
            return Ok(());
        };
        let request = Request::with_bytes(RequestKind::Sealkey, Vec::new());
        let coordinator: SealKey = self.call(request).await?;

        if let Some(command) = exec.take_command() {
            exec.sealed_command = Some(muster_bus::seal(&coordinator.key, &command)?);
        }
        Ok(())
    }

    /// Returns an `Exec` job's output from the position `from`, after waiting up to `wait` for some.
    pub async fn output(&self, job: &JobId, from: u64, wait: Option<Period>) -> Result<OutputPage> {
        let key = SealingKey::ephemeral();
        let request = job_request(RequestKind::Output, job, wait, from)
            .header(RECIPIENT_HEADER, &key.public());

        let mut page: OutputPage = self.call(request).await?;
        if let Some(sealed) = page.sealed.take() {
            page.items = key.open(&sealed)?;
        }
        Ok(page)
    }
}
