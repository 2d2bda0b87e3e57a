//! Inventories, sites and rollouts.

mod ansible;
mod inventory;
mod oversized;
mod rollout;
mod sites;
mod workbooks;
