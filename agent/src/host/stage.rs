//! Puts a file in the host's staging folder, going on from where an earlier try stopped.

use std::path::Path;

use muster_messages::event::Step;
use muster_messages::failure::Failure;
use tokio::sync::watch;

use super::remote::Outage;
use super::script::Reply;
use super::{Remote, Script};
use crate::runtime::{Abort, Claim};

pub(crate) struct Payload<'a> {
    pub(crate) title: &'a str,
    pub(crate) path: &'a Path,
    pub(crate) size: u64,
    /// Names the staged file, so that a part of one file is never continued with another.
    pub(crate) hash: &'a str,
    /// False where the host's facts show that it is not, which saves asking.
    pub(crate) may_be_there: bool,
}

impl Remote {
    /// Runs `script` with no `archive`, and then with the uploaded payload unless it is done. It verifies and deletes that.
    pub(crate) async fn deliver(
        &mut self,
        claim: &Claim,
        payload: &Payload<'_>,
        script: &Script,
        is_done: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, Abort> {
        let mut reply = Reply::default();
        if payload.may_be_there {
            reply = self.run(&script.clone().with("archive", "")).await?;
        }
        // A second try starts from nothing, in case the first went on from a damaged part.
        for _ in 0..2 {
            if is_done(&reply) {
                break;
            }
            claim
                .step(Step::Upload, format!("uploading {}", payload.title))
                .await?;
            let staged = self.stage(claim, payload).await?;
            reply = self.run(&script.clone().with("archive", &staged)).await?;
        }
        Ok(reply)
    }

    /// Returns the file's path on the host.
    async fn stage(&mut self, claim: &Claim, payload: &Payload<'_>) -> Result<String, Failure> {
        let (position, positions) = watch::channel(0);
        tokio::select! {
            staged = self.send(payload, &position) => staged,
            never = claim.show_progress(positions, payload.size) => match never {},
        }
    }

    async fn send(
        &mut self,
        payload: &Payload<'_>,
        position: &watch::Sender<u64>,
    ) -> Result<String, Failure> {
        let prepare =
            Script::new("prepare the upload", include_str!("stage.sh")).with("hash", payload.hash);
        let (mut outage, mut furthest) = (Outage::default(), 0);
        loop {
            let reply = self.run(&prepare).await?;
            let (path, offset) = (reply.text("path"), reply.text("size").parse().unwrap_or(0));
            if offset > furthest {
                (outage, furthest) = (Outage::default(), offset);
            }
            match self
                .session
                .upload(payload.path, &path, offset, &|sent| _ = position.send(sent))
                .await
            {
                Ok(()) => return Ok(path),
                Err(error) => self.recover(error, &mut outage).await?,
            }
        }
    }
}
