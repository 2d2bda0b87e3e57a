//! Puts a file in the host's staging folder, going on from where an earlier try stopped.

use std::path::Path;

use muster_messages::failure::Failure;
use tokio::sync::watch;

use super::remote::Outage;
use super::{Remote, Script};
use crate::claim::Claim;

pub(crate) struct Payload<'a> {
    pub(crate) path: &'a Path,
    pub(crate) size: u64,
    /// Names the staged file, so that a part of one file is never continued with another.
    pub(crate) hash: &'a str,
}

impl Remote {
    /// Returns the file's path on the host. Whoever uses it verifies it and deletes it.
    pub(crate) async fn stage(&mut self, claim: &Claim, payload: &Payload<'_>) -> Result<String, Failure> {
        let (position, positions) = watch::channel(0);
        tokio::select! {
            staged = self.send(payload, &position) => staged,
            never = claim.show_progress(positions, payload.size) => match never {},
        }
    }

    async fn send(&mut self, payload: &Payload<'_>, position: &watch::Sender<u64>) -> Result<String, Failure> {
        let prepare = Script::new("prepare the upload", include_str!("stage.sh")).with("hash", payload.hash);
        let (mut outage, mut furthest) = (Outage::default(), 0);
        loop {
            let reply = self.run(&prepare).await?;
            let (path, offset) = (reply.text("path"), reply.text("size").parse().unwrap_or(0));
            if offset > furthest {
                (outage, furthest) = (Outage::default(), offset);
            }
            match self.session.upload(payload.path, &path, offset, &|sent| _ = position.send(sent)).await {
                Ok(()) => return Ok(path),
                Err(error) => self.recover(error, &mut outage).await?,
            }
        }
    }
}
