//! Compares an inventory with a cluster. Nothing here does I/O.
//!
//! | Step | Module | Decides |
//! |---|---|---|
//! | 1 | [`pairing`] | Which node each row of the whole inventory stands for |
//! | 2 | [`scope`] | Which rows, and which nodes that have no row, the user has selected |
//! | 3 | [`compare`], [`listed`] | What differs, and what a sync does about it |
//!
//! Rows are paired before they are selected, so a node whose row is not selected never counts as
//! missing from the inventory. [`skipped`] does the same for the rows that could not be read.

mod compare;
mod listed;
mod pairing;
mod plan;
mod prune_limit;
mod scope;
mod skipped;

pub(crate) use compare::Comparison;
pub(crate) use pairing::{Inventory, Pairing};
pub(crate) use plan::{Action, Difference, HostToJoin, Kind, Plan, Reason};
pub(crate) use scope::{Scope, Selectors};

#[cfg(test)]
mod tests;
