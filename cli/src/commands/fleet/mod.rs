//! Commands that list and check clusters, agents and hosts. None of them submits a job.

pub(super) mod agents;
pub(super) mod audit;
pub(super) mod clusters;
pub(super) mod csrs;
pub(super) mod diff;
pub(super) mod doctor;
pub(super) mod hosts;
pub(super) mod inventory;
mod pin_host;
pub(super) mod pins;
pub(super) mod refused;
pub(super) mod sites;
