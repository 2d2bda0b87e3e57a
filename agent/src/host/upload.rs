//! Uploads a file to a host and installs it there. An interrupted upload resumes where it stopped.

use std::path::Path;

use muster_messages::failure::Failure;
use tokio::sync::watch;

use super::remote::{Outage, Remote, into_reply};
use super::script::{Reply, Script};
use super::ssh_failure::ssh_failure;
use crate::runtime::{Abort, Claim, fault};

const UPLOAD_DIRECTORY: &str = "/var/lib/muster/upload";
const REPORT_UPLOAD: &str = "[ ! -e \"$upload\" ] || say has_upload yes\n";
const DELETE_UPLOAD: &str = r#"rm -f "$upload"; rmdir "${upload%/*}" 2>/dev/null || true"#;

/// How many times a file is sent. The second try starts from nothing, in case the first resumed
/// from a damaged part.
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

impl Upload<'_> {
    fn path_on_host(&self) -> String {
        format!("{UPLOAD_DIRECTORY}/{}", self.sha256)
    }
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
            reply = self.check_installed(upload, installer, &is_done).await?;
        }

        for _ in 0..TRIES {
            if is_done(&reply) {
                break;
            }
            let message = format!("uploading {}", upload.title);
            claim.step(claim.transfer_step(), message).await?;

            let (sender, position) = watch::channel(0);
            reply = tokio::select! {
                reply = self.send_and_install(upload, installer, &is_done, &sender) => reply?,
                never = claim.show_progress(position, upload.size) => match never {},
            };
        }
        Ok(reply)
    }

    /// Runs the installer with no file, so that it only reports what is installed.
    ///
    /// An installer that was interrupted after its work has left its file behind. This deletes it.
    async fn check_installed(
        &mut self,
        upload: &Upload<'_>,
        installer: &Script,
        is_done: impl Fn(&Reply) -> bool,
    ) -> Result<Reply, Failure> {
        let path = upload.path_on_host();
        let check = installer
            .clone()
            .preceded_by(REPORT_UPLOAD)
            .with("upload", &path)
            .with("archive", "");
        let reply = self.run(&check).await?;

        if is_done(&reply) && reply.has("has_upload") {
            let delete = Script::new("delete an upload", DELETE_UPLOAD).with("upload", &path);
            self.run(&delete).await?;
        }
        Ok(reply)
    }

    /// Sends what the host lacks of the file, and runs the installer on it.
    async fn send_and_install(
        &mut self,
        upload: &Upload<'_>,
        installer: &Script,
        is_done: impl Fn(&Reply) -> bool,
        position: &watch::Sender<u64>,
    ) -> Result<Reply, Failure> {
        let path = upload.path_on_host();
        let script = installer.clone().with("archive", &path);
        let text = script.text();
        let on_progress = |sent| _ = position.send_replace(sent);
        let file = muster_ssh::Upload::new(upload.path, &path, &on_progress).await;
        let file = file.map_err(ssh_failure)?;

        let mut outage = Outage::default();
        let mut furthest = 0;
        loop {
            let send = || self.session.upload_and_run(&file, &text, script.time_limit);
            let error = match fault::step(send).await {
                Ok(output) => return into_reply(&script, output),
                Err(error) => error,
            };

            // A link that keeps breaking is not given up on while the upload advances.
            let reached = *position.borrow();
            if reached > furthest {
                furthest = reached;
                outage = Outage::default();
            }
            self.reconnect(error, &mut outage).await?;

            // The installer may have run, and has then deleted the file.
            if reached == upload.size {
                let reply = self.check_installed(upload, installer, &is_done).await?;
                if is_done(&reply) {
                    return Ok(reply);
                }
                furthest = 0;
                position.send_replace(0);
            }
        }
    }
}
