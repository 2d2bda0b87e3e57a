//! Inventories, sites and rollouts.

mod inventory;
mod rollout;
mod sites;
