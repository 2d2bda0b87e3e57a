//! Approves kubelets' certificate signing requests (CSRs).
//!
//! A request that breaks one of the [`rules`] is left pending, and is never denied.

mod approve;
mod describe;
mod list;
mod renewal;
mod rules;

pub(crate) use self::approve::approve;
pub(crate) use self::describe::describe_csr;
pub(crate) use self::list::list_pending;
pub(super) use self::renewal::approve_renewals;
pub(crate) use self::rules::{Entitlement, Registration};
