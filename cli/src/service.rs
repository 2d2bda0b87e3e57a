//! The service that a command talks to: the one at --nats, or else its own.

use muster_bus::{Bus, Signer, Storage};
use muster_coordinator::Coordinator;
use muster_messages::permission::Party;

use crate::broker::{Broker, Listen};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::flags::Common;
use crate::state::StateDir;

pub(crate) struct Service {
    pub(crate) client: Client,
    embedded: Option<(Coordinator, Broker)>,
}

impl Service {
    /// Runs `command` against the service, and shuts an embedded one down afterwards.
    pub(crate) async fn with<T>(common: &Common, command: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
        let service = match common.endpoint()? {
            Some(endpoint) => {
                common.place.refuse_kubeconfig()?;
                let parties = common.nats.enrolment()?.map(|enrolment| enrolment.parties).unwrap_or_default();
                if let Some(party) =
                    parties.iter().find(|party| !matches!(party, Party::Operator(_) | Party::Subscriber(_)))
                {
                    return Err(Error::bad_input(format!("these credentials are for {party}; use an operator's")));
                }
                let is_read_only = matches!(parties[..], [Party::Subscriber(_)]);
                Self { client: Client { bus: Bus::connect(&endpoint, "muster").await?, is_read_only }, embedded: None }
            }
            None => Self::embed(&StateDir::open(common)?, Listen::Prefer(0)).await?,
        };
        let result = command(&service.client).await;
        service.close().await;
        result
    }

    pub(crate) async fn embed(state: &StateDir, listen: Listen) -> Result<Self> {
        let signer = state.signer()?;
        let (broker, bus) = Broker::join(state, listen).await?;
        let coordinator = start_coordinator(&bus, signer, Storage::default()).await?;
        Ok(Self { client: Client { bus, is_read_only: false }, embedded: Some((coordinator, broker)) })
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

pub(crate) async fn start_coordinator(bus: &Bus, signer: Signer, storage: Storage) -> Result<Coordinator> {
    if let Some(warning) = bus.version_warning() {
        tracing::warn!("{warning}");
    }
    Ok(Coordinator::start(bus.clone(), signer, storage).await?)
}
