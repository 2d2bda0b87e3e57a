//! Gives a coordinator the list of sites that `muster enroll` keeps beside its credentials.
//!
//! That is how it learns of the sites that were enrolled while it could not be reached.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use muster_coordinator::Coordinator;
use muster_messages::api::sites::EnrolledSites;
use muster_messages::failure::Code;

use crate::error::Result;
use crate::flags::GlobalFlags;
use crate::input::read_enrolled_sites;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The file with the list, which need not exist.
pub(super) struct SitesFile {
    path: Option<PathBuf>,
    /// When the version that was last dealt with was written.
    handled: Option<SystemTime>,
}

impl SitesFile {
    pub(super) fn beside_credentials(global: &GlobalFlags) -> Self {
        let creds = global.nats.creds.as_ref();
        Self {
            path: creds.map(|creds| creds.with_file_name(EnrolledSites::FILE_NAME)),
            handled: None,
        }
    }

    /// Registers each new version of the file. It never returns.
    pub(super) async fn follow(mut self, coordinator: &Coordinator) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.register_if_changed(coordinator).await;
        }
    }

    /// Registers the file's sites, unless it is as it was. Only a store's failure is tried again.
    pub(super) async fn register_if_changed(&mut self, coordinator: &Coordinator) {
        let Some(path) = &self.path else {
            return;
        };
        let written = path.metadata().and_then(|file| file.modified()).ok();
        if written.is_none() || written == self.handled {
            return;
        }

        let register = async || -> Result<()> {
            let sites = read_enrolled_sites(path)?;
            Ok(coordinator.register_sites(&sites).await?)
        };
        if let Err(error) = register().await {
            let path = path.display();
            tracing::warn!(
                "could not register the sites in {path}: {}",
                error.message()
            );
            if error.has_code(&Code::STORE_UNAVAILABLE) {
                return;
            }
        }
        self.handled = written;
    }
}
