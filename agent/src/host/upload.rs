//! Uploads a file to a host and installs it there. An interrupted upload resumes where it stopped.

use std::path::Path;

use muster_messages::failure::Failure;
use tokio::sync::watch;

use super::remote::{Outage, Remote};
use super::script::{Reply, Script};
use crate::runtime::{Abort, Claim};

/// How often a file is sent. The second try starts from nothing, in case the first resumed from a
/// damaged part.
const TRIES: usize = 2;

/// A file on the agent's machine that a host needs.
pub(crate) struct Upload<'a> {
    /// Its name in progress messages.
    pub(crate) title: &'a str,
    pub(crate) path: &'a Path,
    pub(crate) size: u64,
    /// Its name on the host, so that a part of one file is never continued with another.
    pub(crate) sha256: &'a str,
    /// False if the host's facts show that it is not installed, which saves a round trip.
    pub(crate) may_be_installed: bool,
}

impl Remote {
    /// Uploads a file and runs its `installer`, unless the host already has what it installs.
    ///
    /// The installer gets the input `archive`. If that is empty, it only reports what is
    /// installed. Otherwise it verifies, installs and deletes that file. `is_done` tells from its
    /// reply that no upload is needed. Returns the installer's last reply.
    pub(crate) async fn upload_and_install(
        &mut self,
        claim: &Claim,
        upload: &Upload<'_>,
        installer: &Script,
        is_done: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, Abort> {
        let mut reply = Reply::default();
        if upload.may_be_installed {
            reply = self.run(&installer.clone().with("archive", "")).await?;
        }

        for _ in 0..TRIES {
            if is_done(&reply) {
                break;
            }
            let message = format!("uploading {}", upload.title);
            claim.step(claim.transfer_step(), message).await?;

            let path = self.send_with_progress(claim, upload).await?;
            reply = self.run(&installer.clone().with("archive", &path)).await?;
        }
        Ok(reply)
    }

    async fn send_with_progress(
        &mut self,
        claim: &Claim,
        upload: &Upload<'_>,
    ) -> Result<String, Failure> {
        let (sender, receiver) = watch::channel(0);
        tokio::select! {
            path = self.send(upload, &sender) => path,
            never = claim.show_progress(receiver, upload.size) => match never {},
        }
    }

    /// Sends what the host lacks of the file, and returns the file's path on the host.
    async fn send(
        &mut self,
        upload: &Upload<'_>,
        progress: &watch::Sender<u64>,
    ) -> Result<String, Failure> {
        let prepare = Script::new("prepare the upload", include_str!("upload.sh"))
            .with("sha256", upload.sha256);
        let on_progress = |sent| _ = progress.send(sent);
        let mut outage = Outage::default();
        let mut furthest = 0;

        loop {
            let reply = self.run(&prepare).await?;
            let path = reply.text("path");
            let offset = reply.text("size").parse().unwrap_or(0);

            // A link that keeps breaking is not given up on while the upload advances.
            if offset > furthest {
                furthest = offset;
                outage = Outage::default();
            }

            let sent = self
                .session
                .upload(upload.path, &path, offset, &on_progress);
            match sent.await {
                Ok(()) => return Ok(path),
                Err(error) => self.reconnect(error, &mut outage).await?,
            }
        }
    }
}
