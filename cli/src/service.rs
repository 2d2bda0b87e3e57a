//! The service that a command talks to: the one at --nats, or else its own.

use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};

use muster_bus::{Bus, Signer, Storage};
use muster_coordinator::Coordinator;
use muster_messages::api::JobSummary;
use muster_messages::permission::Party;
use muster_messages::task::Lane;

use crate::broker::{Broker, Listen};
use crate::client::Client;
use crate::display;
use crate::error::{Error, Result};
use crate::flags::Common;
use crate::state::StateDir;

pub(crate) struct Service {
    pub(crate) client: Client,
    embedded: Option<(Coordinator, Broker)>,
}

impl Service {
    /// Runs `command` against the service, and shuts an embedded one down afterwards.
    pub(crate) async fn with<T>(
        common: &Common,
        command: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let service = Self::open(common).await?;
        let result = command(&service.client).await;
        if service.embedded.is_some() {
            service.offer_to_resume(&StateDir::open(common)?).await;
        }
        service.close().await;
        result
    }

    /// The same, with no word of jobs that are unfinished.
    pub(crate) async fn quietly<T>(
        common: &Common,
        command: impl AsyncFnOnce(&Client) -> Result<T>,
    ) -> Result<T> {
        let service = Self::open(common).await?;
        let result = command(&service.client).await;
        service.close().await;
        result
    }

    /// Names each embedded job whose command has gone, once.
    pub(crate) async fn offer_to_resume(&self, state: &StateDir) {
        static HAS_OFFERED: AtomicBool = AtomicBool::new(false);
        let Some(coordinator) = self
            .coordinator()
            .filter(|_| !HAS_OFFERED.swap(true, Ordering::Relaxed))
        else {
            return;
        };
        let is_left = |lane: &Lane| {
            state
                .lane(lane)
                .ok()
                .and_then(|path| File::open(path).ok())
                .is_some_and(|file| file.try_lock_shared().is_ok())
        };
        for JobSummary {
            job, kind, targets, ..
        } in coordinator
            .unfinished()
            .iter()
            .filter(|job| job.lane.as_ref().is_some_and(is_left))
        {
            let targets = display::count(*targets, "target");
            display::note(&format!(
                "note: a {kind} of {targets} is unfinished; `muster resume {job}` goes on with it, and `muster cancel {job}` drops it"
            ));
        }
    }

    async fn open(common: &Common) -> Result<Self> {
        Ok(match common.endpoint()? {
            Some(endpoint) => {
                common.place.refuse_kubeconfig()?;
                let parties = common
                    .nats
                    .enrolment()?
                    .map(|enrolment| enrolment.parties)
                    .unwrap_or_default();
                if let Some(party) = parties
                    .iter()
                    .find(|party| !matches!(party, Party::Operator(_) | Party::Subscriber(_)))
                {
                    return Err(Error::bad_input(format!(
                        "these credentials are for {party}; use an operator's"
                    )));
                }
                let is_read_only = matches!(parties[..], [Party::Subscriber(_)]);
                Self {
                    client: Client {
                        bus: Bus::connect(&endpoint, "muster").await?,
                        is_read_only,
                    },
                    embedded: None,
                }
            }
            None => Self::embed(&StateDir::open(common)?, Listen::Prefer(0)).await?,
        })
    }

    pub(crate) async fn embed(state: &StateDir, listen: Listen) -> Result<Self> {
        let signer = state.signer()?;
        let (broker, bus) = Broker::join(state, listen).await?;
        let coordinator = start_coordinator(&bus, signer, Storage::default()).await?;
        Ok(Self {
            client: Client {
                bus,
                is_read_only: false,
            },
            embedded: Some((coordinator, broker)),
        })
    }

    pub(crate) fn coordinator(&self) -> Option<&Coordinator> {
        self.embedded.as_ref().map(|(coordinator, _)| coordinator)
    }

    pub(crate) fn broker(&self) -> Option<&Broker> {
        self.embedded.as_ref().map(|(_, broker)| broker)
    }

    pub(crate) async fn close(self) {
        if let Some((coordinator, broker)) = self.embedded {
            coordinator.stop().await;
            self.client.bus.close().await;
            broker.leave().await;
        }
    }
}

pub(crate) async fn start_coordinator(
    bus: &Bus,
    signer: Signer,
    storage: Storage,
) -> Result<Coordinator> {
    if let Some(warning) = bus.version_warning() {
        tracing::warn!("{warning}");
    }
    Ok(Coordinator::start(bus.clone(), signer, storage).await?)
}
