//! Keeps the released API working. Muster itself uses [`Session::upload_and_run`].

use std::path::Path;
use std::pin::pin;

use crate::upload::{Upload, unless_stalled};
use crate::{Error, Output, Session, quote};

impl Session {
    /// Sends `local`, from `offset` on, to the same position in `remote`, as the user who logged
    /// in.
    ///
    /// `progress` is called with each position reached. The caller verifies the file and moves it
    /// into place.
    pub async fn upload(
        &self,
        local: &Path,
        remote: &str,
        offset: u64,
        progress: &(dyn Fn(u64) + Sync),
    ) -> Result<(), Error> {
        let upload = Upload::new(local, remote, progress).await?;
        let command = format!(
            "dd of={} bs=65536 seek={offset} oflag=seek_bytes conv=notrunc status=none",
            quote(remote),
        );
        let (mut reader, writer) = unless_stalled(self.start(&command)).await??.split();

        let mut exit = pin!(Output::collect(&mut reader));
        let output = tokio::select! {
            early_exit = &mut exit => early_exit?,
            sent = upload.send(offset, &writer) => {
                sent?;
                let _ = unless_stalled(writer.eof()).await?;
                unless_stalled(exit).await??
            }
        };
        match output.status {
            0 => Ok(()),
            _ => Err(upload.error(output.last_line())),
        }
    }
}
