//! Starts and stops an agent's roles.

use std::time::Duration;

use muster_agent::{Agent, AgentOptions, Config, NodeRole};
use muster_bus::Bus;
use muster_metrics::Page;
use tokio::task::JoinHandle;

use crate::error::Result;
use crate::process::interruption;

/// How long a stopping agent lets its tasks finish before it gives them back.
const STOP_GRACE: Duration = Duration::from_secs(20);

/// Roles that are ready to start.
pub(super) struct RolesConfig {
    /// The cluster and site roles, which take tasks.
    pub(super) agent: Option<Config>,
    pub(super) agent_options: AgentOptions,
    pub(super) node: Option<NodeRole>,
}

/// Roles that are running.
pub(super) struct Roles {
    agent: Option<Agent>,
    node: Option<JoinHandle<()>>,
}

impl Roles {
    pub(super) async fn start(bus: &Bus, config: RolesConfig) -> Result<Self> {
        let agent = match config.agent {
            Some(agent) => Some(Agent::start_with(bus.clone(), agent, config.agent_options).await?),
            None => None,
        };
        let node = config.node.map(|role| tokio::spawn(role.run(bus.clone())));

        Ok(Self { agent, node })
    }

    /// Returns a function that adds the roles' gauges to a page of metrics.
    pub(super) fn gauges(&self) -> impl Fn(&mut Page) + use<> {
        let agent_gauges = self.agent.as_ref().map(Agent::gauges);
        move |page| {
            if let Some(add_gauges) = &agent_gauges {
                add_gauges(page);
            }
        }
    }

    /// Resolves when a job has changed the agent, which must then exit.
    pub(super) async fn wants_restart(&self) {
        match &self.agent {
            Some(agent) => agent.wants_restart().await,
            None => std::future::pending().await,
        }
    }

    /// Lets running tasks finish. A second signal ends the wait, and their claims then expire.
    pub(super) async fn stop(self) {
        if let Some(node) = self.node {
            node.abort();
        }

        if let Some(agent) = self.agent {
            tokio::select! {
                () = agent.stop(STOP_GRACE) => {}
                () = interruption() => {}
            }
        }
    }
}
