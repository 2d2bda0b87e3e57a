//! The service that a command talks to: the one at --nats, or else its own.

use muster_bus::Bus;
use muster_coordinator::Coordinator;

use crate::broker::{Broker, Listen};
use crate::client::Client;
use crate::error::Result;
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
                common.refuse_kubeconfig()?;
                Self { client: Client(Bus::connect(&endpoint, "muster").await?), embedded: None }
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
        let coordinator = start_coordinator(&bus, signer).await?;
        Ok(Self { client: Client(bus), embedded: Some((coordinator, broker)) })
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
            self.client.0.close().await;
            broker.leave().await;
        }
    }
}

pub(crate) async fn start_coordinator(bus: &Bus, signer: muster_bus::Signer) -> Result<Coordinator> {
    if let Some(warning) = bus.version_warning() {
        tracing::warn!("{warning}");
    }
    Ok(Coordinator::start(bus.clone(), signer).await?)
}
