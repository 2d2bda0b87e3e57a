//! What the agents that a command starts for itself have in common.

use muster_agent::{Config, Sources};
use muster_messages::task::QueueScope;

use crate::error::Result;
use crate::process;
use crate::state::StateDir;

/// Returns a queue scope that no other agent has.
pub(crate) fn unique_scope() -> QueueScope {
    QueueScope::numbered(uuid::Uuid::now_v7().as_u128())
}

/// Returns the configuration of an agent in `scope`, with the keys in `state` and no roles yet.
pub(crate) fn base_config(state: &StateDir, scope: &QueueScope) -> Result<Config> {
    Ok(Config {
        name: process::unique_name(),
        lane: scope.clone(),
        coordinator: state.signer()?.verifier(),
        sealing_key: state.sealing_key()?,
        clusters: Vec::new(),
        site: None,
        sources: Sources::default(),
    })
}
