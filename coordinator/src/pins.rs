//! SSH keys that `hostkeys` has pinned to a site, an address and a port.

use muster_bus::Error;
use muster_messages::failure::{Code, Failure};
use muster_messages::host::HostRecord;
use muster_messages::job::{Host, Job};
use muster_messages::value::{HostKey, SiteName};
use muster_messages::wire;

use crate::Shared;
use crate::jobs::JobView;

fn key(site: &SiteName, host: &Host) -> String {
    let (address, port) = host.place();
    format!(
        "pin.{site}.{}",
        &wire::sha256_hex(format!("{address} {port}").as_bytes())[..32]
    )
}

impl Shared {
    pub(crate) async fn pinned_key(
        &self,
        view: &JobView,
        index: usize,
        record: Option<&HostRecord>,
    ) -> Result<Option<HostKey>, Error> {
        let host = match &view.record().job {
            Job::Leave(leave) => leave
                .member(index)
                .and_then(|member| member.host(record.map(|record| &record.route), None)),
            job => job.host(index),
        };
        let Some(host) = host else { return Ok(None) };
        Ok(self
            .store
            .get(&key(&view.targets[index].site, &host))
            .await?
            .value)
    }

    pub(crate) async fn pin_key(
        &self,
        view: &JobView,
        index: usize,
        shown: &HostKey,
    ) -> Result<Result<(), Failure>, Error> {
        let record = view.record();
        let (Job::HostKeys(scan), Some(host)) = (&record.job, record.job.host(index)) else {
            return Ok(Ok(()));
        };
        let change = |known: Option<&HostKey>| {
            known
                .is_none_or(|known| scan.replace && known != shown)
                .then(|| shown.clone())
        };
        let kept = self
            .store
            .modify(&key(&view.targets[index].site, &host), change)
            .await?
            .value;
        let refusal = || {
            Failure::new(
                Code::SSH_HOST_KEY_MISMATCH,
                "another key has been pinned meanwhile",
                "scan the host again",
            )
        };
        Ok((kept.as_ref() == Some(shown))
            .then_some(())
            .ok_or_else(refusal))
    }
}
